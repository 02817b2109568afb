"""`jax.errors`. Polyad has one error for every way of asking a traced array for its contents."""

from polyad.compat.callbacks import JaxRuntimeError
from polyad.core.errors import ConcretizationTypeError, UnexpectedTracerError

__all__ = [
    "ConcretizationTypeError", "JaxRuntimeError", "TracerArrayConversionError", "TracerBoolConversionError",
    "TracerIntegerConversionError", "UnexpectedTracerError",
]  # fmt: skip

TracerArrayConversionError = TracerBoolConversionError = TracerIntegerConversionError = ConcretizationTypeError
