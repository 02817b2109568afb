"""`jax.interpreters.batching`."""

from polyad.compat.primitives import axis_batchers as axis_primitive_batchers
from polyad.compat.primitives import batchers as primitive_batchers

__all__ = ["axis_primitive_batchers", "not_mapped", "primitive_batchers"]

not_mapped = None
