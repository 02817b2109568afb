"""`jax._src.dtypes`."""

__all__ = ["TypePromotionError"]


class TypePromotionError(ValueError):
    """Libraries catch it. Polyad has no strict promotion, and so never raises it."""
