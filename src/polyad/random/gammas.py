"""The gamma distribution, and those made from it.

A gamma sample is found by rejection, which has no derivative. It gets that of the sample at the same quantile
(Figurnov, Mohamed and Mnih, "Implicit reparameterization gradients"), so the mean of the gradients is the gradient of
the mean. All are made from its logarithm in float64, since for small parameters the sample itself underflows.
"""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.api.custom_rules import custom_jvp
from polyad.core.array import Array, as_value
from polyad.core.dtypes import FLOAT64
from polyad.core.size import as_shape
from polyad.core.values import Value
from polyad.primitives.elementwise import convert, select
from polyad.primitives.incomplete import random_gamma_grad
from polyad.primitives.special import digamma
from polyad.primitives.transcendental import exp
from polyad.primitives.views import broadcast_to
from polyad.random import rejection
from polyad.random.arguments import dtype_of, parameters, rounded_once, shape_of
from polyad.random.continuous import exponential, normal, unit
from polyad.random.keys import key_data, split
from polyad.scipy import special
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Shape

# Below this logarithm of x, P(a, x) is x**a / gamma(a + 1) to within rounding.
_LOG_OF_TINY = -40.0


@custom_jvp
def _sample(key: Array, a: Array) -> Array:
    return Array(rejection.log_gamma(key, a._value.shape, a._value))


@_sample.defjvp
def _sample_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    a, log_x = primals[1]._value, _sample(*primals)._value
    x = exp(log_x)
    slope = select(log_x < _LOG_OF_TINY, (digamma(a + 1) - log_x) / a, random_gamma_grad(a, x) / x)
    return Array(log_x), Array(tangents[1]._value * slope)


def _log_gamma(key: Any, a: Array, shape: Shape) -> Value:
    return as_value(_sample(key_data(key), Array(broadcast_to(convert(a._value, FLOAT64), shape))))


@rounded_once
def loggamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The logarithm of a `gamma` sample, accurate where that underflows."""
    shape, dtype, (a,) = parameters(shape, dtype, a)
    return Array(convert(_log_gamma(key, a, shape), dtype))


@rounded_once
def gamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats with a density proportional to `x**(a - 1) * exp(-x)`. A negative `a` gives NaN."""
    shape, dtype, (a,) = parameters(shape, dtype, a)
    return Array(convert(exp(_log_gamma(key, a, shape)), dtype))


def _log_ratio(key: Any, a: Array, b: Array, shape: Shape) -> Array:
    above, below = split(key)
    return Array(convert(_log_gamma(above, a, shape) - _log_gamma(below, b, shape), a.dtype))


@rounded_once
def beta(key: Any, a: Any, b: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats in [0, 1] with a density proportional to `x**(a - 1) * (1 - x)**(b - 1)`."""
    shape, dtype, (a, b) = parameters(shape, dtype, a, b)
    return special.expit(_log_ratio(key, a, b, shape))


@rounded_once
def dirichlet(key: Any, alpha: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Points of the simplex, along the last axis, with the concentrations `alpha`. `shape` leaves that axis out."""
    alpha = pnp.asarray(alpha, dtype_of(dtype))
    if not alpha.ndim:
        raise ShapeError("dirichlet needs a vector of concentrations, but got a scalar")
    return special.softmax(loggamma(key, alpha, (*shape_of(shape, alpha.shape[:-1]), alpha.shape[-1]), dtype), -1)


@rounded_once
def chisquare(key: Any, df: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Chi-square floats with `df` degrees of freedom."""
    shape, dtype, (df,) = parameters(shape, dtype, df)
    return 2 * gamma(key, df / 2, shape, dtype)


@rounded_once
def f(key: Any, dfnum: Any, dfden: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats from Fisher's F distribution with these degrees of freedom."""
    shape, dtype, (dfnum, dfden) = parameters(shape, dtype, dfnum, dfden)
    return pnp.exp(_log_ratio(key, dfnum / 2, dfden / 2, shape)) * pnp.divide(dfden, dfnum)


@rounded_once
def t(key: Any, df: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Floats from Student's t distribution with `df` degrees of freedom."""
    shape, dtype, (df,) = parameters(shape, dtype, df)
    above, below = split(key)
    precision = pnp.where(df == math.inf, 0, loggamma(below, df / 2, shape, dtype) - pnp.log(df / 2))
    return normal(above, shape, dtype) * pnp.exp(-precision / 2)


@rounded_once
def generalized_normal(key: Any, p: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Floats with a density proportional to `exp(-abs(x)**p)`."""
    shape, dtype, (p,) = parameters(shape, dtype, p)
    for_length, for_sign = split(key)
    length = pnp.exp(loggamma(for_length, 1 / p, shape, dtype) / p)
    return pnp.where(unit(for_sign, shape, dtype) < 0.5, length, -length)


@rounded_once
def ball(key: Any, d: int, p: Any = 2, shape: Any = (), dtype: Any = None) -> Array:
    """Uniform points in the unit ball of the p-norm in `d` dimensions, along a last axis."""
    shape, dtype, (p,) = parameters(as_shape(shape), dtype, p)
    for_direction, for_slack = split(key)
    points = generalized_normal(for_direction, p[..., None], (*shape, d), dtype)
    total = pnp.sum(abs(points) ** p[..., None], -1) + exponential(for_slack, shape, dtype)
    return points / pnp.expand_dims(total ** (1 / p), -1)
