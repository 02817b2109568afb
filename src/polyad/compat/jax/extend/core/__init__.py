"""`jax.extend.core`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from polyad.compat.arrays import ShapedArray
from polyad.compat.equations import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from polyad.compat.primitives import Primitive
from polyad.compat.programs import eval_jaxpr
from polyad.core.early import EarlyTrace
from polyad.core.trace import Trace, context

__all__ = [
    "ClosedJaxpr", "Effect", "Jaxpr", "JaxprEqn", "Literal", "Primitive", "Var", "find_top_trace",
    "get_opaque_trace_state", "jaxpr_as_fun", "mapped_aval", "unmapped_aval",
]  # fmt: skip


def jaxpr_as_fun(closed_jaxpr: ClosedJaxpr) -> Callable[..., Any]:
    return functools.partial(eval_jaxpr, closed_jaxpr.jaxpr, closed_jaxpr.consts)


def find_top_trace(_: object = ()) -> Trace:
    return context.trace


def get_opaque_trace_state(convention: str | None = None) -> object:
    """Equal for two calls only if both are made directly inside the same run of a transformation."""
    trace = context.trace
    while isinstance(trace, EarlyTrace):
        trace = trace.parent
    return weakref.ref(trace)


class Effect:
    """Libraries subclass it, to describe what only hijax does."""


def mapped_aval(size: int, axis: int | None, aval: ShapedArray) -> ShapedArray:
    return aval if axis is None else aval.update(shape=aval.shape[:axis] + aval.shape[axis + 1 :])


def unmapped_aval(size: int, axis: int | None, aval: ShapedArray) -> ShapedArray:
    return aval if axis is None else aval.update(shape=(*aval.shape[:axis], size, *aval.shape[axis:]))
