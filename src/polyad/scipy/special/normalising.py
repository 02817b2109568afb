"""Sums of exponentials. The largest exponent is taken out first, as a constant, so nothing overflows.

That leaves a term of exactly 1, to which a small one would add nothing. So a logarithm is `log1p` of the others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.lax.operands import many_axes, promoted
from polyad.numpy.arguments import truth
from polyad.primitives.arithmetic import StopGradient, is_finite, magnitude, sign
from polyad.primitives.complex import real_part
from polyad.primitives.elementwise import convert, eq, ne, select
from polyad.primitives.formulas import Formula, is_complex, number
from polyad.primitives.peaks import PinPeak, count_peaks, ones_at_peaks, share
from polyad.primitives.reductions import keep_axes, reduce_axes, reduce_sum
from polyad.primitives.transcendental import exp, log, log1p
from polyad.primitives.vanishing import times_or_zero
from polyad.primitives.views import broadcast_to


def _peak(x: Value, axes: Sequence[int]) -> Value:
    """The largest real part, or zero if that is not finite."""
    largest = reduce_axes("max", real_part(StopGradient()(x)), axes)
    return convert(select(is_finite(largest), largest, 0), x.dtype)


def widened(x: Value) -> Value:
    """Half precision can neither count nor hold a sum of many terms."""
    return convert(x, dtypes.FLOAT32) if x.type.kind == "f" and x.dtype.itemsize < 4 else x


def _excess(centred: Value, axes: Sequence[int]) -> Value:
    """The sum of the exponentials, less 1."""
    return reduce_sum(exp(centred) - ones_at_peaks(centred), axes) + (count_peaks(centred, axes) - 1)


def _unless_empty(logarithm: Formula, total: Value, empty: Value) -> Value:
    """The logarithm of a sum. If every exponent is minus infinity so is this, with slopes of 0 and not 0 / 0."""
    return logarithm(total + select(empty, number(1, total), 0)) + select(empty, number(-math.inf, total), 0)


def _weighted_total(centred: Value, weights: Value, axes: Sequence[int], of_size: bool) -> tuple[Value, Value]:
    """The sum, and its logarithm or that of its size."""
    held = StopGradient()(weights)
    head = select(eq(centred, 0) & is_finite(magnitude(held)), held, 0)
    first, others = reduce_sum(head, axes), reduce_sum(times_or_zero(weights, exp(centred)) - head, axes)
    total = first + others
    if of_size and is_complex(total):
        return total, log(magnitude(total))
    if of_size:
        first, others = (select(total < 0, -part, part) for part in (first, others))
    excess, empty = (first - 1) + others, reduce_axes("and", eq(centred, -math.inf), axes)
    near = magnitude(excess) < 0.5
    return total, select(near, log1p(select(near, excess, 0)), _unless_empty(log, first + others, empty))


@overload
def logsumexp(
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
    where: Any = None,
) -> Array: ...
@overload
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False, where: Any = None
) -> Array | tuple[Array, Array]: ...
@boundary
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False, where: Any = None
) -> Array | tuple[Array, Array]:
    """`log(sum(b * exp(a), axis, where=where))`. With `return_sign`, the log of the sum's magnitude, and its sign."""
    x, *weights = promoted(*([a] if b is None else [a, b]), inexact=True)
    dtype = x.dtype
    x, *weights = map(widened, (x, *weights))
    if where is not None:
        x, weights = select(truth(where), x, -math.inf), [select(truth(where), w, 0) for w in weights]
    counted = select(ne(weights[0], 0), x, -math.inf) if weights else x
    axes = many_axes(axis, counted.ndim)
    peak = _peak(counted, axes)
    centred = broadcast_to(x, counted.shape) - keep_axes(peak, axes)
    if weights or is_complex(x):
        total, logarithm = _weighted_total(centred, weights[0] if weights else number(1, x), axes, return_sign)
    else:
        excess = _excess(centred, axes)
        total = 1 + excess
        logarithm = _unless_empty(log1p, excess, eq(total, 0))

    def finished(value: Value, dtype: DType) -> Array:
        return Array(convert(keep_axes(value, axes) if keepdims else value, dtype))

    if not return_sign:
        return finished(logarithm + peak, dtype)
    return finished(logarithm + real_part(peak), dtypes.real_part(dtype)), finished(sign(total), dtype)


def _normalised(formula: Callable[[Value, tuple[int, ...]], Value], x: Any, axis: Any) -> Array:
    (value,) = promoted(x, inexact=True)
    axes = many_axes(axis, value.ndim)
    wide = widened(value)
    result = formula(PinPeak(axes)(wide - keep_axes(_peak(wide, axes), axes)), axes)
    return Array(convert(result, value.dtype, result.type.weak))


def _shares(centred: Value, axes: tuple[int, ...]) -> Value:
    terms = exp(centred)
    return share(centred, terms, keep_axes(reduce_sum(terms, axes), axes))


@boundary
def softmax(x: Any, /, axis: Any = None) -> Array:
    """`exp(x) / sum(exp(x), axis)`, by default over all axes."""
    return _normalised(_shares, x, axis)


@boundary
def log_softmax(x: Any, /, axis: Any = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows, and keeps its digits near zero."""
    return _normalised(lambda centred, axes: centred - keep_axes(log1p(_excess(centred, axes)), axes), x, axis)
