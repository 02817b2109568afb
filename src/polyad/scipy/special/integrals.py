"""The exponential integrals, and their parts on the imaginary axis."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.core.values import Concrete, NDArray, Value
from polyad.lax.over_rows import on_elements
from polyad.primitives import exponential_integrals
from polyad.primitives.arithmetic import absolute
from polyad.primitives.complex import complex_, imag, real
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import number, polynomial
from polyad.primitives.reductions import reduce_sum
from polyad.primitives.transcendental import exp, log
from polyad.primitives.views import reshape
from polyad.scipy.special.operands import of_reals, pair_in_float64


@functools.cache
def _laguerre() -> tuple[NDArray, NDArray]:
    """Enough nodes and weights for abs(z) >= 4. The weights after these are below rounding."""
    nodes, weights = np.polynomial.laguerre.laggauss(56)
    return nodes[:32].astype(complex), weights[:32].astype(complex)


def _scaled_exp1(z: Value) -> Value:
    """exp(z) E_1(z), the integral of exp(-t) / (z + t), by Gauss-Laguerre quadrature."""
    nodes, weights = map(Concrete, _laguerre())
    return reduce_sum(weights / (reshape(z, (*z.shape, 1)) + nodes), [z.ndim])


def _trigonometric(x: Value) -> tuple[Value, Value]:
    """The parts of Ci + i Si, which is i pi / 2 - E_1(-i x)."""
    size = absolute(x)
    square, z = size * size, complex_(number(0, x), -size)
    far = select(eq(size, math.inf), 0, -exp(-z) * _scaled_exp1(z))
    terms = [(-1) ** (k // 2) / (k * math.factorial(k)) for k in range(1, 35)]
    sine = select(size < 4, size * polynomial(square, terms[::2]), math.pi / 2 + imag(far))
    cosine = select(size < 4, np.euler_gamma + log(size) + square * polynomial(square, terms[1::2]), real(far))
    return select(x < 0, -sine, sine), cosine


@on_elements
def sici(x: Any) -> tuple[Array, Array]:
    """The sine and cosine integrals. For a negative x, the second is its real part."""
    return pair_in_float64("sici", _trigonometric, x)


expn = of_reals(
    "expn(n, x)",
    exponential_integrals.expn,
    "The integral of `exp(-x * t) / t**n` from 1 on, for whole numbers n >= 0 and x >= 0.",
)
exp1 = of_reals("exp1(x)", lambda z: exponential_integrals.expn(1, z), "`expn(1, x)`")
expi = of_reals("expi(x)", exponential_integrals.expi, "The principal value of the integral of `exp(t) / t` up to x.")
