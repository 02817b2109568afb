"""`jax.lib`."""

from polyad.compat.jax import __version__

__all__ = ["__version__"]
