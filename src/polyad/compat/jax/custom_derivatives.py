"""`jax.custom_derivatives`."""

from __future__ import annotations

from typing import Any

from polyad import tree
from polyad.api.custom_rules import custom_jvp, custom_vjp
from polyad.api.symbolic_zeros import CustomVJPPrimal, SymbolicZero
from polyad.compat.arrays import typeof
from polyad.compat.closures import closure_convert, custom_gradient
from polyad.compat.primitives import instantiate_zeros
from polyad.compat.sharding import refusing

__all__ = [
    "CustomVJPPrimal", "SymbolicZero", "closure_convert", "custom_gradient", "custom_jvp", "custom_jvp_call_p",
    "custom_vjp", "custom_vjp_primal_tree_values", "zero_from_primal",
]  # fmt: skip

custom_jvp_call_p = refusing("custom_jvp_call_p")


def custom_vjp_primal_tree_values(primals: Any) -> Any:
    return tree.map(lambda primal: primal.value, primals)


def zero_from_primal(val: Any, symbolic_zeros: bool = False) -> Any:
    zeros = tree.map(lambda x: SymbolicZero(typeof(x).to_tangent_aval()), val)
    return zeros if symbolic_zeros else tree.map(instantiate_zeros, zeros)
