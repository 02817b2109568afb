"""Reductions over axes: totals, extremes and truth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Literal, Value
from polyad.diagnostics.tracebacks import named_boundary
from polyad.lax.operands import many_axes
from polyad.lax.over_rows import on_axes
from polyad.lax.reductions import complex_extreme
from polyad.numpy.arguments import along, refuse, require_at_least, strong, truth
from polyad.numpy.creation import asarray
from polyad.primitives.checks import narrowed
from polyad.primitives.combiners import ON_BOOLEANS, numpy_identity
from polyad.primitives.elementwise import Scalar, convert, eq, ne, select
from polyad.primitives.reductions import ArgReduce, keep_axes, reduce_axes
from polyad.primitives.views import broadcast_to
from polyad.shapes.errors import ShapeError

# Complex numbers are ordered by real and then imaginary part. These are the identities of their extremes.
_OF_COMPLEX = {"max": complex(-np.inf, -np.inf), "min": complex(np.inf, np.inf)}


def mask_for(x: Value, where: Any) -> Value:
    mask = as_value(where)
    if mask.dtype != dtypes.BOOL:
        raise TypeError(f"where= takes a boolean array, but got {mask.type}")
    return broadcast_to(mask, x.shape)


def reduced(combine: str, x: Value, axis: Any, keepdims: bool, initial: Any = None, where: Any = None) -> Value:
    axes = many_axes(axis, x.ndim)
    if x.dtype == dtypes.BOOL:
        combine = ON_BOOLEANS.get(combine, combine)
    by_parts = x.type.kind == "c" and combine in _OF_COMPLEX
    if where is not None:
        identity = np.array(_OF_COMPLEX[combine], x.dtype) if by_parts else numpy_identity(combine, x.dtype)
        x = select(mask_for(x, where), x, Literal(identity))
    result = strong((complex_extreme if by_parts else reduce_axes)(combine, x, axes))
    if initial is not None:
        start = asarray(initial, x.dtype)._value
        if start.ndim:
            raise ShapeError(f"initial= takes a scalar, but got {start.type}")
        result = Scalar(combine)(result, start)
    return keep_axes(result, axes) if keepdims else result


def _terms(a: Any, dtype: Any, promote_integers: bool) -> Value:
    x = as_value(a)
    if dtype is not None:
        return convert(x, dtypes.canonical(dtype))
    kind = x.type.kind
    if kind in "fc":
        return x
    widest = dtypes.default(kind.replace("b", "i"))
    return convert(x, widest if promote_integers else dtypes.INT32 if kind == "b" else x.dtype)


def _total(name: str, combine: str, doc: str) -> Callable[..., Array]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
        promote_integers: bool = True,
    ) -> Array:
        refuse(name, out=out)
        return Array(reduced(combine, _terms(a, dtype, promote_integers), axis, keepdims, initial, where))

    return on_axes(named_boundary(function, name, doc))


sum = _total("sum", "add", "The sum over some axes, by default all. Narrow integers are widened first.")
prod = _total("prod", "mul", "The product over some axes, by default all. Narrow integers are widened first.")


def _require_elements(function: str, x: Value, axis: Any, advice: str = "") -> None:
    for k in many_axes(axis, x.ndim):
        if not (isinstance(size := x.shape[k], int) and size):
            require_at_least(size, 1, f"{function} of an empty axis: axis {k} of shape {x.shape}{advice}")


def require_candidates(combine: str, x: Value, axis: Any, initial: Any, where: Any) -> None:
    """Nothing has no maximum or minimum."""
    if initial is None:
        if where is not None:
            raise ValueError(f"{combine} with where= needs initial=, the result if nothing is selected")
        _require_elements(combine, x, axis, "; give initial=")


def _extreme(combine: str, doc: str) -> Callable[..., Array]:
    def function(
        a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = None
    ) -> Array:
        refuse(combine, out=out)
        x = as_value(a)
        require_candidates(combine, x, axis, initial, where)
        return Array(reduced(combine, x, axis, keepdims, initial, where))

    return on_axes(named_boundary(function, combine, doc))


max = amax = _extreme("max", "The largest element, or NaN if there is one. Ties share the derivative equally.")
min = amin = _extreme("min", "The smallest element, or NaN if there is one. Ties share the derivative equally.")


@on_axes
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    """The largest element less the smallest."""
    return max(a, axis, out, keepdims) - min(a, axis, out, keepdims)


@on_axes
def all(a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None) -> Array:
    """Whether every element is non-zero."""
    refuse("all", out=out)
    return Array(reduced("and", truth(a), axis, keepdims, where=where))


@on_axes
def any(a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None) -> Array:
    """Whether some element is non-zero."""
    refuse("any", out=out)
    return Array(reduced("or", truth(a), axis, keepdims, where=where))


@on_axes
def count_nonzero(a: Any, axis: Any = None, keepdims: bool = False) -> Array:
    """The number of non-zero elements."""
    return Array(reduced("add", convert(truth(a), dtypes.default("i")), axis, keepdims))


def _position(name: str, extreme: str, doc: str) -> Callable[..., Array]:
    def function(a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None) -> Array:
        refuse(name, out=out)
        x, combine = as_value(a), extreme
        _require_elements(name, x, axis)
        if x.type.kind == "c":
            x, combine = eq(x, reduced(extreme, x, axis, True)) | ne(x, x), "max"
        searched, own_axis = along(x, axis)
        found = narrowed(name, ArgReduce(combine, own_axis)(searched), searched.shape[own_axis], dtypes.default("i"))
        return Array(keep_axes(found, many_axes(axis, x.ndim)) if keepdims else found)

    return named_boundary(function, name, doc)


argmax = _position(
    "argmax", "max", "The first position of the largest element, or of a NaN. Without `axis`, in the flattened array."
)
argmin = _position(
    "argmin", "min", "The first position of the smallest element, or of a NaN. Without `axis`, in the flattened array."
)
