"""`jax.version`."""

from polyad.compat.jax import __version__, __version_info__

__all__ = ["__version__", "__version_info__"]
