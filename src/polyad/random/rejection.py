"""Samplers that loop: gamma, Poisson and binomial.

Each is written for one element, with a key of its own, and mapped over the rest, so an element that needs another
try holds up no other. They compute in float64 whatever the dtype, and so on values, which are never narrowed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from polyad import lax
from polyad.api.jit import jit
from polyad.core.array import Array, as_value
from polyad.core.dtypes import BOOL, FLOAT64
from polyad.core.values import Value, literal
from polyad.diagnostics.lines import at_line
from polyad.diagnostics.source import NOWHERE
from polyad.primitives.arithmetic import absolute, floor, is_finite, minimum, sqrt
from polyad.primitives.elementwise import convert, select
from polyad.primitives.randomness import UINT64
from polyad.primitives.special import erf_inv, lgamma
from polyad.primitives.transcendental import exp, log, log1p
from polyad.primitives.views import broadcast_to, reshape
from polyad.random.continuous import open_fraction
from polyad.random.keys import hashed, stream
from polyad.scipy.special.flow import branch, repeat
from polyad.shapes.polynomial import Shape, product

# Hörmann's constants hold from this mean upwards. Below it, a search takes few steps.
_LEAST_MEAN_FOR_REJECTION = 10


def _for_each_element(sample: Callable[..., Value]) -> Callable[..., Value]:
    """From `sample(key, *scalars)` to a function of a key, a shape and arrays, compiled once for every shape."""

    @jit(shapes=("(n,)",))
    @at_line(NOWHERE)
    def flat(arrays: list[Array]) -> Any:
        return lax.map(lambda scalars: Array(sample(*map(as_value, scalars))), arrays)

    @functools.wraps(sample)
    def mapped(key: Any, shape: Shape, *parameters: Value) -> Value:
        arrays = [stream(key, shape), *(broadcast_to(convert(x, FLOAT64), shape) for x in parameters)]
        return reshape(as_value(flat([Array(reshape(x, (product(shape),))) for x in arrays])), shape)

    return mapped


def _while(goes_on: Callable[..., Value], step: Callable[..., tuple[Value, ...]], *start: Value) -> tuple[Value, ...]:
    return repeat(lambda state: goes_on(*state), lambda state: step(*state), start)


def _uniform(key: Value, counter: Value | int) -> Value:
    return open_fraction(hashed(key, literal(counter, UINT64) if isinstance(counter, int) else counter), FLOAT64)


def _until_accepted(key: Value, propose: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
    """`propose` takes two uniform numbers, and gives a sample and whether to keep it. Counter 0 is left unused."""

    def attempt(counter: Value, *_: Value) -> tuple[Value, ...]:
        return counter + 2, *propose(_uniform(key, counter), _uniform(key, counter + 1))

    start = literal(1, UINT64), literal(0, FLOAT64), literal(False, BOOL)
    return _while(lambda counter, sample, accepted: ~accepted, attempt, *start)[1]


@_for_each_element
def log_gamma(key: Value, a: Value) -> Value:
    """Marsaglia and Tsang, "A simple method for generating gamma variables". It needs a >= 1.

    Below that, Gamma(a) is Gamma(a + 1) * U**(1/a), whose logarithm is finite even where it underflows.
    """
    usual = (a > 0) & is_finite(a)
    d = select(usual, select(a < 1, a + 1, a), 1) - 1 / 3

    def propose(u: Value, v: Value) -> tuple[Value, Value]:
        z = math.sqrt(2) * erf_inv(2 * u - 1)
        step = z / (3 * sqrt(d))  # The sample is d * (1 + step)**3.
        log_cube = 3 * log1p(step)
        return log(d) + log_cube, log(v) < z * z / 2 + d * (log_cube - step * (3 + step * (3 + step)))

    return select(usual, _until_accepted(key, propose) + select(a < 1, log(_uniform(key, 0)) / a, 0), log(a))


def _log_poisson(k: Value, mean: Value) -> Value:
    """The log probability of k. For large k, Stirling's series cancels the large terms exactly."""
    excess = k - mean
    series = excess - k * log1p(excess / mean) - log(2 * math.pi * k) / 2 - (1 - 1 / (30 * k * k)) / (12 * k)
    return select(k < 100, k * log(mean) - mean - lgamma(k + 1), series)


def _search(key: Value, first: Value, ratio: Callable[[Value], Value]) -> Value:
    """Invert a distribution function, given the probability of 0 and the ratio of that of k + 1 to that of k."""

    def goes_on(k: Value, probability: Value, left: Value) -> Value:
        return (left > probability) & (probability * ratio(k) > 0)

    def step(k: Value, probability: Value, left: Value) -> tuple[Value, ...]:
        return k + 1, probability * ratio(k), left - probability

    return _while(goes_on, step, literal(0, FLOAT64), first, _uniform(key, 0))[0]


def _transformed_rejection(key: Value, a: Value, b: Value, c: Value, log_ratio: Callable[[Value], Value]) -> Value:
    """Hörmann's method, from "The transformed rejection method for generating Poisson random variables".

    `log_ratio(k)` is the log probability of k over the height of the hat, and is NaN or -inf outside the support.
    """

    def propose(u: Value, v: Value) -> tuple[Value, Value]:
        margin = 0.5 - absolute(u - 0.5)
        k = floor((2 * a / margin + b) * (u - 0.5) + c)
        return k, (k >= 0) & (log(v / (a / (margin * margin) + b)) <= log_ratio(k))

    return _until_accepted(key, propose)


def _by_mean(mean: Value, small: Callable[[], Value], large: Callable[[], Value]) -> Value:
    rejecting = (mean >= _LEAST_MEAN_FOR_REJECTION) & is_finite(mean)
    return branch(rejecting, large, small)


@_for_each_element
def poisson(key: Value, mean: Value) -> Value:
    def large() -> Value:
        b = 0.931 + 2.53 * sqrt(mean)
        height = log(1.1239 + 1.1328 / (b - 3.4))
        return _transformed_rejection(
            key, 0.02483 * b - 0.059, b, mean + 0.43, lambda k: _log_poisson(k, mean) - height
        )

    usual = (mean >= 0) & is_finite(mean)
    count = _by_mean(mean, lambda: _search(key, select(usual, exp(-mean), 1), lambda k: mean / (k + 1)), large)
    return select(usual, count, select(mean > 0, mean, math.nan))


@_for_each_element
def binomial(key: Value, trials: Value, probability: Value) -> Value:
    """Counts the rarer outcome. The constants are from Hörmann, "The generation of binomial random variates"."""
    usual = (trials >= 0) & is_finite(trials) & (probability >= 0) & (probability <= 1)
    n, p = select(usual, floor(trials), 0), select(usual, minimum(probability, 1 - probability), 0)
    mean = n * p

    def log_weight(k: Value) -> Value:
        """Two Poisson counts with a given total are binomial."""
        return select(k <= n, _log_poisson(k, mean) + _log_poisson(n - k, n - mean), -math.inf)

    def large() -> Value:
        spread = sqrt(mean * (1 - p))
        b = 1.15 + 2.53 * spread
        height = log((2.83 + 5.1 / b) * spread) + log_weight(floor((n + 1) * p))
        a = 0.0248 * b + 0.01 * p - 0.0873
        return _transformed_rejection(key, a, b, mean + 0.5, lambda k: log_weight(k) - height)

    count = _by_mean(mean, lambda: _search(key, exp(n * log1p(-p)), lambda k: (n - k) * p / ((k + 1) * (1 - p))), large)
    return select(usual, select(probability > 0.5, n - count, count), math.nan)
