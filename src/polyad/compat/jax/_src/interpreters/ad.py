"""`jax._src.interpreters.ad`."""

from polyad.core.errors import UnexpectedTracerError as CustomVJPException

__all__ = ["CustomVJPException"]
