"""`jax._src.dtypes`."""

from polyad.dtypes import extended, finfo
from polyad.ir.expressions import DType

__all__ = ["DType", "ExtendedDType", "TypePromotionError", "extended", "finfo"]


class ExtendedDType:
    """Libraries define dtypes of their own on this. No array can have one."""


class TypePromotionError(ValueError):
    """Libraries catch it. Polyad has no strict promotion, and so never raises it."""
