"""`jax.lax`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from polyad import lax
from polyad.compat import primitives
from polyad.compat.arrays import typeof
from polyad.compat.sharding import check_unsharded
from polyad.core import dtypes
from polyad.ir.expressions import DType

__all__ = ["cond", "dtype", "pswapaxes", "scan", "stop_gradient_p", "with_sharding_constraint"]


def cond(*args: Any, **kwargs: Any) -> Any:
    """`lax.cond`, or its older form `cond(pred, true_operand, true_fun, false_operand, false_fun)`."""
    if len(args) == 5 and not kwargs and callable(args[2]) and callable(args[4]) and not callable(args[1]):
        pred, true_operand, true_fun, false_operand, false_fun = args
        return lax.cond(pred, lambda x, _: true_fun(x), lambda _, y: false_fun(y), true_operand, false_operand)
    return lax.cond(*args, **kwargs)


def scan(*args: Any, _split_transpose: bool = False, **kwargs: Any) -> Any:
    """`lax.scan`. The last argument says how XLA should arrange the backward pass."""
    return lax.scan(*args, **kwargs)


def dtype(x: Any) -> DType:
    """The dtype of an array or a number, or the one that a type stands for."""
    return dtypes.canonical(x) if isinstance(x, np.dtype | type) else typeof(x).dtype


def pswapaxes(x: Any, axis_name: Hashable, axis: int, *, axis_index_groups: None = None) -> Any:
    """Swap an axis of `x` with that of the replicas."""
    return lax.all_to_all(x, axis_name, axis, axis, axis_index_groups=axis_index_groups)


def with_sharding_constraint(x: Any, shardings: Any) -> Any:
    check_unsharded("shardings", shardings)
    return x


stop_gradient_p = primitives.Primitive("stop_gradient")
primitives.lowerings[stop_gradient_p] = stop_gradient_p.def_impl(lax.stop_gradient)
primitives.jvps[stop_gradient_p] = lambda primals, _: (lax.stop_gradient(*primals), None)
primitives.batchers[stop_gradient_p] = lambda operands, axes: (lax.stop_gradient(*operands), *axes)
