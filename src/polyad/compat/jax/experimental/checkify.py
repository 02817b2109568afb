"""`jax.experimental.checkify`: polyad's, with JAX's names for the classes of errors."""

from polyad.checkify import CheckError as JaxRuntimeError

__all__ = ["ErrorCategory", "JaxRuntimeError"]

ErrorCategory = type[JaxRuntimeError]
