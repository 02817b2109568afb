"""`jax.core`."""

from __future__ import annotations

from polyad.compat.arrays import ShapedArray, Tracer
from polyad.compat.arrays import typeof as get_aval
from polyad.compat.equations import Literal, Var
from polyad.compat.programs import eval_jaxpr

__all__ = ["AbstractValue", "Atom", "ShapedArray", "Tracer", "eval_jaxpr", "get_aval"]

AbstractValue, Atom = ShapedArray, Var | Literal
