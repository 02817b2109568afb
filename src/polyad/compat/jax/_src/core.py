"""`jax._src.core`."""

from polyad.compat.arrays import ShapedArray

__all__ = ["ShapedArray"]
