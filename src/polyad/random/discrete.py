"""Counts, and choices among finitely many things. None has a derivative in its parameters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad import lax
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_shape, as_size
from polyad.core.types import same_shape
from polyad.core.values import Value, literal
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.lax.operands import one_axis
from polyad.lax.random_bits import uniform_integers
from polyad.primitives.arithmetic import floor, maximum, minimum, rem
from polyad.primitives.checks import check, require
from polyad.primitives.combiners import at_least_single
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.randomness import UINT32, UINT64, joined
from polyad.primitives.transcendental import log, log1p
from polyad.primitives.views import broadcast_to, iota, move_axis
from polyad.random import rejection
from polyad.random.arguments import check_mode, dtype_of, shape_of
from polyad.random.continuous import fine_bits, fine_complement, fine_gumbel
from polyad.random.keys import narrowed, split, stream
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape, product


def _constant_floats(x: Any) -> Array:
    array: Array = lax.stop_gradient(pnp.asarray(x))
    return pnp.astype(array, at_least_single(array.dtype) if dtypes.is_inexact(array.dtype) else float)


def _constant_doubles(x: Any) -> Value:
    """As a value, which is never narrowed. In float32 a count stops at 2**24, and a small term of a sum is lost."""
    if type(x) is int:
        return literal(x, dtypes.FLOAT64)
    return convert(as_value(lax.stop_gradient(pnp.asarray(x))), dtypes.FLOAT64)


def _counts(x: Value, dtype: DType) -> Array:
    """Integers have no NaN, so -1 marks a parameter that was out of range."""
    return Array(convert(select(eq(x, x), x, -1), dtype))


def _clipped(bound: Any, dtype: DType) -> tuple[Value, Value]:
    """A bound within the range of `dtype`, and whether it lay above that range."""
    limits = np.iinfo(dtype)
    if type(bound) is int:
        return literal(min(max(bound, limits.min), limits.max), dtype), literal(bound > limits.max, dtypes.BOOL)
    x = as_value(bound)
    x = x if x.type.kind in "iu" else convert(x, dtypes.INT64)
    own = np.iinfo(x.dtype)
    top = min(own.max, limits.max)
    return convert(minimum(maximum(x, max(own.min, limits.min)), top), dtype), x > top


@boundary
def randint(key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = None) -> Array:
    """Uniform integers from `minval` up to but excluding `maxval`, both cut to the dtype. If none, `minval`."""
    dtype = dtype_of(dtype, "iu")
    (first, _), (limit, beyond) = _clipped(minval, dtype), _clipped(maxval, dtype)
    shape = shape_of(shape, first.shape, limit.shape)
    high, low = (stream(part, shape) for part in split(key))
    span = convert(limit, UINT64) - convert(first, UINT64) + convert(beyond, UINT64)  # 0 stands for 2**64.
    # A number of twice the width is reduced modulo the span, which leaves a bias too small to find.
    if dtype.itemsize < 8:
        offset = rem(joined(narrowed(low, UINT32), narrowed(high, UINT32)), maximum(span, 1))
    else:
        zero, small = literal(0, UINT64), minimum(maximum(span, 1), 1 << 32)
        modular = rem(rem(high, small) * rem(zero - small, small) + rem(low, small), small)
        offset = select(eq(span, small), modular, select(eq(span, 0), low, uniform_integers(zero, span, high, low)))
    return Array(
        convert(select((first < limit) | beyond, convert(first, UINT64) + offset, convert(first, UINT64)), dtype)
    )


@boundary
def bernoulli(key: Any, p: Any = 0.5, shape: Any = None, mode: str = "low") -> Array:
    """Booleans that are true with probability `p`. That is exact to 2**-64 in either `mode`."""
    check_mode(mode)
    p = as_value(_constant_floats(p))
    return Array((fine_bits(key, shape_of(shape, p.shape), p.dtype) < convert(p * 2.0**64, UINT64)) | (p >= 1))


@boundary
def rademacher(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """-1 or 1, with equal probability."""
    return pnp.astype(pnp.where(bernoulli(key, 0.5, shape), 1, -1), int if dtype is None else dtype)


@boundary
def geometric(key: Any, p: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The number of trials up to and including the first success. If `p` is not in (0, 1], -1."""
    given = _constant_floats(p)
    beyond = fine_complement(fine_bits(key, shape_of(shape, given.shape), given.dtype), dtypes.FLOAT64)
    p = _constant_doubles(given)
    return _counts(select(p > 0, floor(log(beyond) / log1p(-p)) + 1, math.nan), dtype_of(dtype, "iu"))


@boundary
def poisson(key: Any, lam: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Poisson counts with the mean `lam`. If that is negative or NaN, -1."""
    mean = _constant_doubles(lam)
    return _counts(rejection.poisson(key, shape_of(shape, mean.shape), mean), dtype_of(dtype, "iu"))


@boundary
def binomial(key: Any, n: Any, p: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The number of successes in `n` trials, as a float. If a parameter is out of range, NaN."""
    n, p = _constant_doubles(n), _constant_doubles(p)
    return Array(convert(rejection.binomial(key, shape_of(shape, n.shape, p.shape), n, p), dtype_of(dtype)))


@boundary
def multinomial(key: Any, n: Any, p: Any, *, shape: Any = None, dtype: Any = None, unroll: int | bool = 1) -> Array:
    """How often each outcome comes up in `n` trials, as floats. Outcomes lie along the last axis of `p` and `shape`."""
    n, p = _constant_doubles(n), _constant_doubles(p)
    if not p.ndim:
        raise ShapeError("multinomial needs a vector of probabilities, but got a scalar")
    shape = shape_of(shape, (*n.shape, 1), p.shape)
    weights = move_axis(broadcast_to(p, shape), len(shape) - 1, 0)
    remaining = Cumulative("add", 0, reverse=True)(weights)

    def take(left: Array, outcome: tuple[Array, Array]) -> tuple[Array, Array]:
        count = rejection.binomial(outcome[0], shape[:-1], left._value, outcome[1]._value)
        return Array(left._value - count), Array(count)

    shares = Array(select(eq(remaining, 0), 0, weights / remaining))
    _, counts = lax.scan(take, Array(broadcast_to(n, shape[:-1])), (split(key, shape[-1]), shares), unroll=unroll)
    return pnp.astype(pnp.moveaxis(counts, 0, -1), dtype_of(dtype))


def _check_enough(count: Dim, population: Dim) -> None:
    require((count, population), ValueError, f"cannot take {count} of {population} things without replacement")


@boundary
def categorical(
    key: Any, logits: Any, axis: int = -1, shape: Any = None, replace: bool = True, mode: str | None = None
) -> Array:
    """Indices along `axis`, with the probabilities `softmax(logits, axis)`. `shape` leaves that axis out.

    Without replacement, the samples along the axes that `shape` adds in front all differ.
    """
    check_mode(mode)
    logits = _constant_floats(logits)
    axis, own = one_axis(axis, logits.ndim) - logits.ndim, as_shape(logits.shape)
    shape = shape_of(shape, pnp.moveaxis(logits, axis, 0).shape[1:])
    added = len(shape) - (logits.ndim - 1)
    batch = list(shape[added:])
    batch.insert(logits.ndim + axis, own[axis])
    # With Gumbel noise added, the largest logit is a sample, and the k largest are k samples without replacement.
    top = pnp.max(logits, axis, keepdims=True, initial=-math.inf)  # Large logits would round the noise away.
    noise = fine_gumbel(key, (*(shape[:added] if replace else ()), *batch), logits.dtype)
    noisy = logits - pnp.where(pnp.isfinite(top), top, 0) + noise
    if replace:
        return pnp.argmax(noisy, axis)
    _check_enough(count := product(shape[:added]), own[axis])
    best = lax.top_k(pnp.moveaxis(noisy, axis, -1), as_size(count))[1]
    return pnp.astype(pnp.moveaxis(best, -1, 0).reshape(shape), int)


def _random_order(key: Any, shape: Shape, axis: int) -> Array:
    """Indices that sort random numbers. The first 32 bits give JAX's order for short axes, and the rest break ties."""
    ranks = Array(fine_bits(split(key)[1], shape, dtypes.FLOAT32))
    return lax.sort_key_val(ranks, Array(iota(shape, axis, dtypes.default("i"))), axis)[1]


def _population(x: Any) -> Array:
    array = pnp.asarray(x)
    if array.ndim:
        return array
    if array.dtype.kind not in "iu":
        raise TypeError(f"expected an array or an integer, but got a scalar of type {array.dtype}")
    return pnp.arange(x)


@boundary
def permutation(key: Any, x: Any, axis: int = 0, independent: bool = False) -> Array:
    """`x` shuffled along an axis, or `arange(x)` for an integer. With `independent`, each line has its own order."""
    x = _population(x)
    axis, shape = one_axis(axis, x.ndim), as_shape(x.shape)
    if independent:
        return pnp.take_along_axis(x, _random_order(key, shape, axis), axis)
    return pnp.take(x, _random_order(key, (shape[axis],), 0), axis)


@boundary
def choice(
    key: Any, a: Any, shape: Any = (), replace: bool = True, p: Any = None, axis: int = 0, mode: str | None = None
) -> Array:
    """Slices of `a` along an axis, or integers below `a`, with probabilities proportional to `p` or else equal."""
    check_mode(mode)
    shape, given = as_shape(shape), pnp.asarray(a)
    if not given.ndim and given.dtype.kind not in "iu":
        raise TypeError(f"choice takes an array or an integer, but got a scalar of type {given.dtype}")
    size = given.shape[one_axis(axis, given.ndim)] if given.ndim else a
    count = as_size(product(shape))
    if not replace:
        _check_enough(as_dim(count), as_dim(size))
    empty = as_value((pnp.asarray(size) < 1) & (pnp.asarray(count) > 0))
    check(empty, convert(as_value(size), dtypes.INT64), ValueError, "cannot choose among {0} things")
    if p is None:
        indices = randint(key, shape, 0, size) if replace else permutation(key, size)[:count]
    else:
        p = _constant_floats(p)
        if not same_shape(as_shape(p.shape), as_shape((size,))):
            raise ShapeError(f"choice needs one probability for each of {size} things, but p has shape {p.shape}")
        if replace:
            totals = Array(Cumulative("add", 0)(_constant_doubles(p)))
            share = fine_complement(fine_bits(key, shape, p.dtype), dtypes.FLOAT64)
            indices = pnp.searchsorted(totals, Array(totals[-1]._value * share))
        else:
            indices = lax.top_k(pnp.log(p) + fine_gumbel(key, as_shape(p.shape), p.dtype), count)[1]
    indices = indices.reshape(shape).astype(int)
    return pnp.take(given, indices, axis) if given.ndim else indices
