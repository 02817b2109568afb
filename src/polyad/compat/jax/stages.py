"""`jax.stages`."""

from polyad.compat.stages import Compiled, Lowered, Traced

__all__ = ["Compiled", "Lowered", "Traced"]
