"""The reductions that skip NaN. Each leaves those elements out with the `where` of its plain form."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.numpy import reductions
from polyad.numpy.arguments import refuse
from polyad.numpy.reductions import mask_for, reduced
from polyad.numpy.statistics import mean, std, var
from polyad.primitives.elementwise import eq, select


def _present(a: Any, where: Any) -> Array:
    """Which elements are selected and are not NaN."""
    x = as_value(a)
    return Array(eq(x, x) if where is None else eq(x, x) & mask_for(x, where))


def _total(name: str, plain: Callable[..., Array], doc: str) -> Callable[..., Array]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        return plain(a, axis, dtype, out, keepdims, initial, _present(a, where))

    return named_boundary(function, name, doc)


nansum = _total("nansum", reductions.sum, "The sum of the elements that are not NaN.")
nanprod = _total("nanprod", reductions.prod, "The product of the elements that are not NaN.")


@boundary
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False, where: Any = None
) -> Array:
    """The mean of the elements that are not NaN."""
    return mean(a, axis, dtype, out, keepdims, where=_present(a, where))


def _spread(name: str, plain: Callable[..., Array], doc: str) -> Callable[..., Array]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = None,
        mean: Any = None,
    ) -> Array:
        return plain(a, axis, dtype, out, ddof, keepdims, where=_present(a, where), mean=mean)

    return named_boundary(function, name, doc)


nanvar = _spread("nanvar", var, "The variance of the elements that are not NaN.")
nanstd = _spread("nanstd", std, "The standard deviation of the elements that are not NaN.")


def _extreme(name: str, combine: str, doc: str) -> Callable[..., Array]:
    def function(
        a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = None
    ) -> Array:
        refuse(name, out=out)
        x, present = as_value(a), _present(a, where)
        reductions.require_candidates(combine, x, axis, initial, where)
        result = reduced(combine, x, axis, keepdims, initial, present)
        if initial is None and dtypes.is_inexact(x.dtype):
            result = select(reduced("or", present._value, axis, keepdims), result, math.nan)
        return Array(result)

    return named_boundary(function, name, doc)


nanmax = _extreme("nanmax", "max", "The largest element that is not NaN, or NaN if there is none.")
nanmin = _extreme("nanmin", "min", "The smallest element that is not NaN, or NaN if there is none.")


def _position(name: str, extreme: Callable[..., Array], doc: str) -> Callable[..., Array]:
    def function(a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None) -> Array:
        refuse(name, out=out)
        is_best = Array(eq(as_value(a), extreme(a, axis, keepdims=True)._value))
        found = reductions.any(is_best, axis, keepdims=bool(keepdims))._value
        return Array(select(found, reductions.argmax(is_best, axis, keepdims=keepdims)._value, -1))

    return named_boundary(function, name, doc)


nanargmax = _position(
    "nanargmax", nanmax, "The first position of the largest element that is not NaN, or -1 if there is none."
)
nanargmin = _position(
    "nanargmin", nanmin, "The first position of the smallest element that is not NaN, or -1 if there is none."
)
