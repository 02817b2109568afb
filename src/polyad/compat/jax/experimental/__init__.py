"""`jax.experimental`."""

from polyad.compat.callbacks import io_callback

__all__ = ["io_callback"]
