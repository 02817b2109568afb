"""Geometry in space."""

from polyad.scipy.spatial import transform

__all__ = ["transform"]
