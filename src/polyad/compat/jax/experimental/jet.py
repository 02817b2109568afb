"""`jax.experimental.jet`."""

from polyad.api.jet import jet

__all__ = ["jet"]
