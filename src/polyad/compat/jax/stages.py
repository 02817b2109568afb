"""`jax.stages`."""

from polyad.api.lowered import Compiled, Lowered

__all__ = ["Compiled", "Lowered"]
