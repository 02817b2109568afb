"""Sums of exponentials. The largest exponent is taken out first, as a constant, so nothing overflows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.lax.operands import many_axes, promoted
from polyad.numpy.arguments import strong, truth
from polyad.primitives.arithmetic import StopGradient, absolute, is_finite, sign
from polyad.primitives.complex import complex_abs, real
from polyad.primitives.elementwise import convert, ne, select
from polyad.primitives.formulas import is_complex
from polyad.primitives.reductions import keep_axes, reduce_axes, reduce_sum
from polyad.primitives.transcendental import exp, log
from polyad.primitives.vanishing import times_or_zero
from polyad.primitives.views import broadcast_to


def _peak(x: Value, axes: Sequence[int]) -> Value:
    """The largest real part, or zero if that is not finite."""
    held = StopGradient()(x)
    largest = reduce_axes("max", real(held) if is_complex(x) else held, axes)
    return convert(select(is_finite(largest), largest, 0), x.dtype)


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
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False, where: Any = None
) -> Array | tuple[Array, Array]:
    """`log(sum(b * exp(a), axis, where=where))`. With `return_sign`, the log of the sum's magnitude, and its sign."""
    x, *weights = promoted(*([a] if b is None else [a, b]), inexact=True)
    if where is not None:
        x = select(truth(where), x, -math.inf)
    counted = select(ne(weights[0], 0), x, -math.inf) if weights else x
    axes = many_axes(axis, counted.ndim)
    peak = _peak(counted, axes)
    terms = exp(broadcast_to(x, counted.shape) - keep_axes(peak, axes))
    if weights:
        terms = times_or_zero(weights[0] if where is None else select(truth(where), weights[0], 0), terms)
    total = strong(reduce_sum(terms, axes))
    if keepdims:
        total, peak = keep_axes(total, axes), keep_axes(peak, axes)
    if not return_sign:
        return Array(log(total) + peak)
    if is_complex(total):
        return Array(log(complex_abs(total)) + real(peak)), Array(sign(total))
    return Array(log(absolute(total)) + peak), Array(sign(total))


def _centred(x: Any, axis: Any) -> tuple[Value, Value]:
    """`x` less its peak, and the sum of the exponentials of that."""
    (value,) = promoted(x, inexact=True)
    axes = many_axes(axis, value.ndim)
    centred = value - keep_axes(_peak(value, axes), axes)
    return centred, keep_axes(reduce_sum(exp(centred), axes), axes)


def softmax(x: Any, /, axis: Any = None) -> Array:
    """`exp(x) / sum(exp(x), axis)`, by default over all axes."""
    centred, total = _centred(x, axis)
    return Array(exp(centred) / total)


def log_softmax(x: Any, /, axis: Any = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    centred, total = _centred(x, axis)
    return Array(centred - log(total))
