"""`jet`: the derivatives of every order up to some n, along a curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from polyad.absence.eager import differentiating
from polyad.api.derivatives import Differentiated, tangents_for
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable, of_chosen
from polyad.primitives.markers import Seed, Settle, marked
from polyad.primitives.views import zeros
from polyad.taylor import trace
from polyad.taylor.series import Series, scaled
from polyad.trees import PARAMETERS, from_values, to_values


@boundary
def jet(
    fun: Callable[..., Any], primals: Sequence[Any], series: Sequence[Sequence[Any]], factorial_scaled: bool = True
) -> tuple[Any, Any]:
    """`fun(*primals)`, and the same tree with a list of its first n derivatives along a curve in place of each array.

    `series` has, for each argument, its own first n derivatives along that curve. Without `factorial_scaled`, both
    hold the coefficients of the Taylor series instead: the k-th derivative over k!.
    """
    check_callable("jet", fun)
    if not all(isinstance(x, tuple | list) for x in (primals, series)) or len(primals) != len(series):
        raise TypeError("jet takes its primals and series as tuples, with an entry for each argument")
    if not all(isinstance(terms, tuple | list) or getattr(terms, "ndim", 0) for terms in series):
        raise TypeError("jet: each entry of series is a list of derivatives, such as [1.0, 0.0, 0.0]")
    if len(lengths := set(map(len, series))) != 1:
        raise ValueError(f"jet: the series must have one length, but have {[len(terms) for terms in series]}")
    factors = [math.factorial(k) if factorial_scaled else 1 for k in range(1, lengths.pop() + 1)]
    values, structure = to_values(tuple(primals), "primals", PARAMETERS, tied=True)
    types = [x.type for x in values]
    given = [tangents_for(terms, structure, types, "series", "primals") for terms in zip(*series, strict=True)]
    function = Differentiated(of_chosen(fun, range(len(primals)), primals, {}), structure, False)

    def rescaled(marker: Seed | Settle, terms: Sequence[Value | None], primal: Value, power: int) -> list[Value]:
        pairs = zip(terms, factors, strict=True)
        is_inexact = dtypes.is_inexact(primal.dtype)
        return marked(marker, [(is_inexact and scaled(x, factor**power)) or zeros(primal.type) for x, factor in pairs])

    with differentiating():
        inputs = [Series([x, *rescaled(Seed(), terms, x, -1)]) for x, *terms in zip(values, *given, strict=True)]
        outputs = trace.jet(function, inputs, len(factors))[: function.result.num_leaves]
        lists = [list(map(Array, rescaled(Settle(), y.terms(len(factors)), y.primal, 1))) for y in outputs]
    return from_values(function.result, (y.primal for y in outputs)), function.result.unflatten(lists)
