"""`jax.interpreters.ad`."""

from polyad.compat.arrays import class_of_arrays
from polyad.compat.primitives import UndefinedPrimal, Zero, instantiate_zeros
from polyad.compat.primitives import jvps as primitive_jvps
from polyad.compat.primitives import transposes as primitive_transposes
from polyad.transforms import jvp

__all__ = [
    "JVPTracer", "UndefinedPrimal", "Zero", "instantiate_zeros", "is_undefined_primal", "primitive_jvps",
    "primitive_transposes",
]  # fmt: skip

JVPTracer = class_of_arrays("JVPTracer", lambda value: isinstance(value, jvp.JVPTracer))


def is_undefined_primal(x: object) -> bool:
    return type(x) is UndefinedPrimal
