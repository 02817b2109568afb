"""The Bessel functions of the first kind, of all whole orders up to some one, and the modified ones of orders 0 and 1.

The recurrence between orders is stable upwards while the order is below the argument, and downwards everywhere. So
beyond the highest order it starts from the asymptotic series of orders 0 and 1. Elsewhere the ratios of neighbours
come down from far above, and J_0 + 2 J_2 + 2 J_4 + ... = 1 gives the scale.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from polyad.api.custom_rules import custom_jvp
from polyad.api.jit import jit
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.custom.bessels import bessel_i0, bessel_i1
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.shapes import concatenate
from polyad.primitives.arithmetic import absolute, floor, sqrt
from polyad.primitives.bessel import bessel_i0e, bessel_i1e
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.formulas import polynomial
from polyad.primitives.transcendental import cos, sin
from polyad.primitives.views import full
from polyad.scipy.special.flow import scan
from polyad.scipy.special.operands import of_reals, reals

# From here on, so many terms of the asymptotic series reach rounding.
_FAR, _TERMS = 25, 22


def _hankel(order: int, x: Value) -> Value:
    """The phase is x less an odd multiple of pi / 4, and is expanded so that nothing is subtracted from x."""
    terms = np.cumprod([1, *((4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _TERMS))]).tolist()
    square = -1 / (x * x)
    even, odd = polynomial(square, terms[::2]), polynomial(square, terms[1::2]) / x
    plus, minus = sin(x) + cos(x), sin(x) - cos(x)
    return (even * minus + odd * plus if order else even * plus - odd * minus) / sqrt(x) / math.sqrt(math.pi)


@functools.partial(custom_jvp, nondiff_argnums=(0,))
@jit(static_argnums=0)
def _bessel(highest: int, z: Array) -> Array:
    value = as_value(z)
    x, turn = convert(value, dtypes.FLOAT64), max(highest, _FAR)
    is_far, zero = absolute(x) > turn, full(x.type, 0)
    # Beyond its argument a function decays on a scale of the cube root of that.
    orders = np.arange(1.0, turn + 12 * turn ** (1 / 3) + 10)

    def down(above: tuple[Value, Value], k: Value) -> tuple[tuple[Value, Value], Value]:
        """J_k / J_(k-1), and the sum from k on over J_(k-1). At a zero of that, any tiny divisor will do."""
        divisor = 2 * k - x * above[0]
        ratio = x / select(eq(divisor, 0), 1e-17, divisor)
        return (ratio, ratio * select(eq(floor(k / 2), k / 2), above[1] + 2, above[1])), ratio

    def up(state: tuple[Value, Value, Value], ratio: Value) -> tuple[tuple[Value, Value, Value], Value]:
        k, below, here = state
        return (k + 1, here, select(is_far, 2 * k / x * here - below, ratio * here)), select(
            eq(absolute(x), math.inf), 0, here
        )

    (_, rest), ratios = scan(down, (zero, zero), Concrete(orders), reverse=True)
    before = select(x < 0, 1 + zero, -1) * _hankel(1, absolute(x))
    start = full(ArrayType((), x.dtype), 0), before, select(is_far, _hankel(0, absolute(x)), 1 / (1 + rest))
    return Array(convert(scan(up, start, as_value(Array(ratios)[: highest + 1]))[1], value.dtype))


@_bessel.defjvp
def _slopes(highest: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    found = _bessel(highest + 1, *primals)
    below = concatenate([-found[1:2], found[:-2]], 0)
    return found[:-1], (below - found[1:]) / 2 * tangents[0]


@boundary
def bessel_jn(z: Any, *, v: int, n_iter: int = 50) -> Array:
    """The Bessel functions of orders 0 to `v`, along a new first axis. It takes the steps it needs, not `n_iter`."""
    if (highest := operator.index(v)) < 0:
        raise ValueError(f"bessel_jn: the highest order cannot be negative, but is {v}")
    result: Array = _bessel(highest, Array(*reals("bessel_jn", z)))
    return result


i0 = of_reals("i0(x)", bessel_i0, "The modified Bessel function of the first kind and order 0.")
i1 = of_reals("i1(x)", bessel_i1, "The modified Bessel function of the first kind and order 1.")
i0e = of_reals("i0e(x)", bessel_i0e, "`exp(-abs(x)) * i0(x)`")
i1e = of_reals("i1e(x)", bessel_i1e, "`exp(-abs(x)) * i1(x)`")
