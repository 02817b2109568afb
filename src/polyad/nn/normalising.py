"""Functions along an axis of classes or features. Elements that `where` leaves out take no part."""

from __future__ import annotations

import functools
import math
from typing import Any

import polyad.numpy as pnp
from polyad import lax
from polyad.core.array import Array, as_value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import one_axis, promoted
from polyad.numpy.arguments import check_choice
from polyad.scipy import special
from polyad.scipy.special.normalising import widened


@boundary
def softmax(x: Any, axis: Any = -1, where: Any = None) -> Array:
    """`exp(x) / sum(exp(x), axis)`, and 0 for what is left out."""
    if where is None:
        return special.softmax(x, axis)
    return pnp.where(where, special.softmax(_masked(x, axis, where), axis), 0)


@boundary
def log_softmax(x: Any, axis: Any = -1, where: Any = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    if where is None:
        return special.log_softmax(x, axis)
    return pnp.where(where, special.log_softmax(_masked(x, axis, where), axis), -math.inf)


def _masked(x: Any, axis: Any, where: Any) -> Array:
    """A line that is left out altogether is made of zeros, so that no NaN arises."""
    where = pnp.broadcast_arrays(where, x)[0]
    return pnp.where(where, x, pnp.where(pnp.any(where, axis, keepdims=True), -math.inf, 0))


@boundary
def logmeanexp(x: Any, axis: Any = None, where: Any = None, keepdims: bool = False) -> Array:
    """`log(mean(exp(x), axis))`, without overflow."""
    (value,) = promoted(x, inexact=True)
    total = special.logsumexp(Array(widened(value)), axis, keepdims=keepdims, where=where)
    count = pnp.sum(pnp.broadcast_arrays(True if where is None else where, x)[0], axis, keepdims=keepdims)
    return pnp.astype(total - pnp.log(count.astype(total.dtype)), value.dtype)


@boundary
def standardize(
    x: Any,
    axis: Any = -1,
    mean: Any = None,
    variance: Any = None,
    epsilon: Any = 1e-5,
    where: Any = None,
    *,
    algorithm: str = "fast",
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon)`, by default with the statistics of `x` along `axis`.

    The variance is `mean(x**2) - mean**2`, or with `algorithm="stable"` the mean of `(x - mean)**2`.
    """
    check_choice("standardize", "algorithm", algorithm, ("fast", "stable"))
    given, moments = as_value(x), [moment for moment in (mean, variance) if moment is not None]
    x = Array(widened(given))
    average = functools.partial(pnp.mean, axis=axis, keepdims=True, where=where)
    mean = average(x) if mean is None else mean
    if variance is None and algorithm == "stable":
        variance = average((x - mean) ** 2)
    elif variance is None:
        variance = average(x**2) - mean**2  # Rounding may take it below zero, which must not change its slopes.
        variance = variance - lax.stop_gradient(pnp.minimum(variance, 0))
    result = pnp.asarray(x - mean) * lax.rsqrt(pnp.asarray(variance + epsilon))
    return result if x.dtype == given.dtype else result.astype(pnp.result_type(Array(given), epsilon, *moments))


@boundary
def one_hot(x: Any, num_classes: int, *, dtype: Any = None, axis: int = -1) -> Array:
    """For each index, a vector along a new axis that is 1 there and 0 elsewhere. One out of range gives all zeros."""
    x = pnp.asarray(x)
    axis = one_axis(axis, x.ndim + 1)
    classes = pnp.arange(num_classes).reshape(num_classes, *[1] * (x.ndim - axis))
    return pnp.astype(pnp.equal(pnp.expand_dims(x, axis), classes), float if dtype is None else dtype)
