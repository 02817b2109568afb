"""`jax._src.state.types`."""

from polyad.compat.jax.experimental.hijax import AbstractRef

__all__ = ["AbstractRef"]
