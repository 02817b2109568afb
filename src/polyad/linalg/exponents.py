"""Products that leave the range of floats only if their result does.

Each factor is split into a power of two and what is left. The exponents add as integers, so the rounding is that of
the plain product. Bits have no derivative, so this is for formulas and for constants.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polyad.core.size import size_value
from polyad.core.values import Value
from polyad.linalg.base import unless
from polyad.linalg.matrices import as_column, like
from polyad.primitives.arithmetic import StopGradient, absolute, is_finite, magnitude, maximum, minimum, round_to_even
from polyad.primitives.bits import bitcast, shift_left, shift_right_logical, signed
from polyad.primitives.complex import by_parts, imag, real
from polyad.primitives.cumulative import Cumulative, previous
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import is_complex, number
from polyad.primitives.reductions import reduce_axes, reduce_sum
from polyad.primitives.transcendental import log
from polyad.primitives.views import iota

# A mantissa is less than 6, so the product of this many is in range in single precision too.
_MOST_PLAIN_FACTORS = 32


class Split(NamedTuple):
    """`mantissa * 2**exponent`"""

    mantissa: Value
    exponent: Value

    def joined(self) -> Value:
        x, left = self
        for _ in range(3):  # Three normal powers of two span the whole range.
            step = _normal(left, x)
            x, left = _shifted(x, step), left - step
        return x


def _normal(exponent: Value, x: Value) -> Value:
    """The nearest exponent for which a power of two and its reciprocal are both normal."""
    least = int(np.finfo(x.dtype).minexp)
    return minimum(maximum(exponent, least), -least)


def _shifted(x: Value, exponent: Value) -> Value:
    limits = np.finfo(x.dtype)
    power = bitcast(shift_left(exponent + (int(limits.maxexp) - 1), int(limits.nmant)), limits.dtype)
    return by_parts(lambda part: part * power, x)


def split(x: Value) -> Split:
    limits = np.finfo(x.dtype)
    size = maximum(absolute(real(x)), absolute(imag(x))) if is_complex(x) else absolute(x)
    biased = shift_right_logical(bitcast(size, signed(size.dtype)), int(limits.nmant))
    exponent = _normal(biased - (int(limits.maxexp) - 1), x)
    return Split(_shifted(x, -exponent), exponent)


def moderating(a: Value) -> Value:
    """For each matrix, the power of two nearest 1 that brings its largest entry within the fourth root of the range."""
    size = reduce_axes("max", magnitude(StopGradient()(a)), [a.ndim - 2, a.ndim - 1])
    exponent, most = split(size).exponent, int(np.finfo(a.dtype).maxexp) // 4
    shift = minimum(maximum(exponent, -most), most) - exponent
    return _shifted(number(1, size), select((size > 0) & is_finite(size), shift, 0))


def product_of(x: Value) -> Split:
    """Along the last axis."""
    (mantissas, exponents), axis, count = split(x), x.ndim - 1, x.shape[-1]
    exponent = reduce_sum(exponents, [axis])
    if isinstance(count, int) and count <= _MOST_PLAIN_FACTORS:
        return Split(reduce_axes("mul", mantissas, [axis]), exponent)
    # Each factor also gives up the bits that the running product has gained, which thus stays near 1.
    bits = log(magnitude(mantissas)) * (1 / float(np.log(2)))
    gained = like(round_to_even(Cumulative("add", axis)(select(is_finite(bits), bits, 0))), exponent)
    steps = gained - previous(gained, axis, False)
    running = Cumulative("mul", axis)(_shifted(mantissas, -steps))
    last = eq(iota((count,), 0, exponent.dtype), size_value(count - 1, exponent.dtype))
    return Split(reduce_axes("mul", select(last, running, 1), [axis]), exponent + reduce_sum(steps, [axis]))


def branching_product(x: Value) -> Value:
    """`product_of(x).joined()`, which takes the plain product if the factors are few and moderate."""
    count = x.shape[-1]
    if not isinstance(count, int) or not 0 < count <= _MOST_PLAIN_FACTORS:
        return product_of(x).joined()
    sizes, least = magnitude(x), float(np.finfo(x.dtype).tiny) ** (1 / count)
    extreme = reduce_axes("or", (sizes < least) | (sizes > 1 / least), range(x.ndim))
    return unless(extreme, reduce_axes("mul", x, [x.ndim - 1]), lambda _, x: product_of(x).joined(), x)


def product_of_others(x: Value) -> Value:
    """For each element, the product of the rest along the last axis."""
    vanishes = eq(x, 0)
    factors = select(vanishes, 1, x)
    own, whole = split(factors), Split(*map(as_column, product_of(factors)))
    zeros = like(vanishes, own.exponent)
    others = Split(whole.mantissa / own.mantissa, whole.exponent - own.exponent).joined()
    return select(as_column(reduce_sum(zeros, [x.ndim - 1])) > zeros, 0, others)
