"""Activations. Each is its plain formula, since the side that `where` does not pick adds nothing to a gradient.

An exponential is still kept from overflowing on that side, so that its slope there is finite.
"""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.custom.piecewise import Piecewise
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import promoted
from polyad.lax.over_rows import on_elements
from polyad.primitives.arithmetic import absolute, integer_pow, sqrt
from polyad.primitives.elementwise import select
from polyad.primitives.logarithms import logaddexp
from polyad.scipy import special
from polyad.scipy.special import information
from polyad.scipy.special.operands import apply

# The fixed point of Klambauer, Unterthiner, Mayr and Hochreiter, "Self-normalizing neural networks".
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _floats(x: Any) -> Array:
    return Array(promoted(x, inexact=True)[0])


@on_elements
def identity(x: Any) -> Array:
    """`x`, as an array."""
    return Array(as_value(x))


@on_elements
def relu(x: Any) -> Array:
    """`max(x, 0)`, with a slope of 0 at 0."""
    return pnp.where(pnp.less_equal(x, 0), 0, x)


@on_elements
def relu6(x: Any) -> Array:
    """`min(max(x, 0), 6)`, with a slope of 0 at both corners."""
    return pnp.where(pnp.greater_equal(x, 6), 6, relu(_floats(x)))


@on_elements
def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Array:
    """`x` from 0 upwards, and `negative_slope * x` below. The slope at 0 is 1."""
    x = identity(x)
    return pnp.where(x >= 0, x, negative_slope * x)


@on_elements
def elu(x: Any, alpha: Any = 1.0) -> Array:
    """`x` above 0, and `alpha * expm1(x)` elsewhere. The slope at 0 is `alpha`."""
    x = _floats(x)
    return pnp.where(x > 0, x, alpha * pnp.expm1(pnp.where(x > 0, 0, x)))


@on_elements
def celu(x: Any, alpha: Any = 1.0) -> Array:
    """`x` above 0, and `alpha * expm1(x / alpha)` elsewhere, so that the slope is continuous."""
    x = _floats(x)
    return pnp.where(x > 0, x, alpha * pnp.expm1(pnp.where(x > 0, 0, x) / alpha))


@on_elements
def selu(x: Any) -> Array:
    """The `elu` that takes a standard normal to zero mean and unit variance."""
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


@on_elements
def sigmoid(x: Any) -> Array:
    """`1 / (1 + exp(-x))`."""
    return special.expit(x)


@on_elements
def softplus(x: Any) -> Array:
    """`log(1 + exp(x))`."""
    return Array(logaddexp(as_value(_floats(x)), 0))


@on_elements
def log_sigmoid(x: Any) -> Array:
    """The logarithm of `sigmoid`, accurate in both tails."""
    return -softplus(-_floats(x))


@on_elements
def silu(x: Any) -> Array:
    """`x * sigmoid(x)`."""
    return _floats(x) * sigmoid(x)


@on_elements
def mish(x: Any) -> Array:
    """`x * tanh(softplus(x))`."""
    return _floats(x) * pnp.tanh(softplus(x))


@on_elements
def gelu(x: Any, approximate: bool = True) -> Array:
    """`x` times the normal distribution function of `x`, by default in its approximation by `tanh`."""
    z = _floats(x)
    if not approximate:
        return z * special.ndtr(z)
    w = pnp.where(abs(z) > 20, 20 * pnp.sign(z), z) if z.dtype == pnp.float16 else z  # The cube would overflow.
    return z * sigmoid(2 * math.sqrt(2 / math.pi) * (w + 0.044715 * w**3))  # (1 + tanh(y)) / 2, without cancelling.


@boundary
def glu(x: Any, axis: int = -1) -> Array:
    """The first half of `x` along an axis, times the `sigmoid` of the second."""
    values, gates = pnp.split(x, 2, axis)
    return values * sigmoid(gates)


@on_elements
def hard_tanh(x: Any) -> Array:
    """`x` cut to [-1, 1], with a slope of 1 at both corners."""
    x = identity(x)
    return pnp.where(x > 1, 1, pnp.where(x < -1, -1, x))


@on_elements
def hard_sigmoid(x: Any) -> Array:
    """`relu6(x + 3) / 6`, with a slope of 0 at both corners."""
    return relu6(_floats(x) + 3) / 6


@on_elements
def hard_silu(x: Any) -> Array:
    """`x * hard_sigmoid(x)`."""
    x = _floats(x)
    return pnp.where(x <= -3, -0.0, x * hard_sigmoid(x))


@on_elements
def soft_sign(x: Any) -> Array:
    """`x / (abs(x) + 1)`."""
    return apply("soft_sign", _soft_sign, x)


# The quotient rule would cancel for a large x.
_soft_sign = Piecewise(
    lambda x: x / (absolute(x) + 1), {0: lambda x: integer_pow(1 / (absolute(x) + 1), 2)}, name="soft_sign"
)


@on_elements
def sparse_plus(x: Any) -> Array:
    """0 up to -1, `x` from 1, and between them the parabola that joins the two smoothly."""
    x = _floats(x)
    return pnp.where(x <= -1, 0, pnp.where(x >= 1, x, (x + 1) ** 2 / 4))


@on_elements
def sparse_sigmoid(x: Any) -> Array:
    """The derivative of `sparse_plus`. Its own slope is 1/4 at both corners."""
    return pnp.clip(_floats(x) + 1, 0, 2) / 2


@on_elements
def squareplus(x: Any, b: Any = 4) -> Array:
    """`(x + sqrt(x**2 + b)) / 2`."""
    return apply("squareplus", _squareplus, x, b)


@Piecewise
def _squareplus(x: Value, b: Value) -> Value:
    size = absolute(x)
    larger = select(size > 1e18, size + b / 4 / size, (size + sqrt(x * x + b)) / 2)  # The square may overflow.
    return select(x < 0, b / 4 / larger, larger)  # The values at x and -x multiply to b / 4.


@on_elements
def log1mexp(x: Any) -> Array:
    """`log(1 - exp(-x))` for x >= 0, accurate at both ends."""
    return Array(information.log1mexp(as_value(-_floats(x))))


swish, hard_swish = silu, hard_silu
