"""Resampling of images, or of any array, along several axes."""

from polyad.image.kernels import ResizeMethod
from polyad.image.resampling import resize, scale_and_translate

__all__ = ["ResizeMethod", "resize", "scale_and_translate"]
