"""Random bits in the layout that XLA gives them on a CPU, and uniform numbers that need no key.

A key is two uint64 words, or four uint32 ones with the low halves first. The first uint64 keys the hash. The
second is a counter, which advances by the number of blocks that were hashed.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape, size_value
from polyad.core.types import ArrayType
from polyad.core.values import Value, literal
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.lax.operands import same_dtype, unsharded
from polyad.primitives.arithmetic import is_finite
from polyad.primitives.bits import shift_right_logical
from polyad.primitives.elementwise import REAL, bitwise_and, convert, eq, select
from polyad.primitives.randomness import UINT32, UINT64, FreshKey, halves, joined, philox, threefry
from polyad.primitives.slicing import slice_axis, stack, unstack
from polyad.primitives.support import check_kind
from polyad.primitives.views import iota, reshape
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape, product


class RandomAlgorithm(enum.IntEnum):
    """The hash behind `rng_bit_generator`. The default is Philox."""

    RNG_DEFAULT = 0
    RNG_THREE_FRY = 1
    RNG_PHILOX = 2


def _count(size: Dim) -> Value:
    return size_value(size, UINT64)


def _philox_bits(seed: Value, start: Value, shape: Shape, dtype: DType) -> tuple[Value, Value]:
    """The bits, and the number of blocks. A block fills consecutive elements."""
    per_block, size = 2 if dtype == UINT64 else 4, product(shape)
    blocks = floordiv(size + per_block - 1, per_block)
    counter = start + iota((blocks,), 0, UINT64)
    # The hash's counter has 128 bits, whose upper half starts as the seed.
    words = philox(halves(seed), [*halves(counter), *halves(seed + convert(counter < start, UINT64))])
    parts = [joined(*words[:2]), joined(*words[2:])] if dtype == UINT64 else words
    flat = reshape(stack([convert(part, dtype) for part in parts], 1), (blocks * per_block,))
    return reshape(slice_axis(flat, 0, 0, size), shape), _count(blocks)


def _pairing_axis(sizes: Sequence[Value]) -> Value:
    """The first axis of even size, or else the first of the longest."""
    chosen: Value = literal(0, UINT64)
    longest = sizes[0]
    for axis, size in enumerate(sizes[1:], 1):
        settled = eq(bitwise_and(longest, 1), 0)
        better = ~settled & (eq(bitwise_and(size, 1), 0) | (size > longest))
        chosen, longest = select(better, axis, chosen), select(better, size, longest)
    return chosen


def _threefry_bits(seed: Value, start: Value, shape: Shape, dtype: DType) -> tuple[Value, Value]:
    """The bits, and the number of blocks. A block fills one uint64, or two neighbours along one axis."""
    if dtype == UINT64:
        words = threefry(halves(seed), halves(start + iota((product(shape),), 0, UINT64)))
        return reshape(joined(*words), shape), _count(product(shape))
    extents = shape or (1,)
    sizes = list(map(_count, extents))
    pairing = _pairing_axis(sizes)
    blocks: Value = literal(1, UINT64)
    block: Value = literal(0, UINT64)
    second: Value = literal(0, UINT64)
    for axis, size in enumerate(sizes):
        paired, index = convert(eq(pairing, axis), UINT64), iota(extents, axis, UINT64)
        count = shift_right_logical(size + paired, paired)
        block, blocks = block * count + shift_right_logical(index, paired), blocks * count
        second = second | (index & paired)
    words = threefry(halves(seed), halves(start + block))
    return reshape(convert(select(eq(second, 0), *words), dtype), shape), blocks


@boundary
def rng_bit_generator(
    key: Any,
    shape: Any,
    dtype: Any = np.uint32,
    algorithm: RandomAlgorithm = RandomAlgorithm.RNG_DEFAULT,
    *,
    out_sharding: None = None,
) -> tuple[Array, Array]:
    """The next key, and random unsigned integers. `key` is a uint32[4] or a uint64[2] array."""
    unsharded("rng_bit_generator", out_sharding)
    state, dtype = as_value(key), dtypes.canonical(dtype)
    if dtype.kind != "u":
        raise TypeError(f"rng_bit_generator gives unsigned integers, not {dtype}")
    narrow = state.type.matches(ArrayType((4,), UINT32))
    if not narrow and not state.type.matches(ArrayType((2,), UINT64)):
        raise ShapeError(f"rng_bit_generator takes a key of type uint32[4] or uint64[2], not {state.type}")
    words = unstack(state, 0)
    seed, start = (joined(*words[:2]), joined(*words[2:])) if narrow else words
    generate = _threefry_bits if RandomAlgorithm(algorithm) == RandomAlgorithm.RNG_THREE_FRY else _philox_bits
    bits, blocks = generate(seed, start, as_shape(shape), dtype)
    following = [*words[:2], *halves(start + blocks)] if narrow else [seed, start + blocks]
    return Array(stack(following, 0)), Array(bits)


def _high_product(x: Value, y: Value) -> Value:
    """The upper 64 bits of `x * y`."""
    (x0, x1), (y0, y1) = ([convert(half, UINT64) for half in halves(z)] for z in (x, y))
    first = x1 * y0 + shift_right_logical(x0 * y0, 32)
    second = x0 * y1 + bitwise_and(first, 0xFFFFFFFF)
    return x1 * y1 + shift_right_logical(first, 32) + shift_right_logical(second, 32)


def uniform_integers(a: Value, b: Value, high: Value, low: Value) -> Value:
    """The span times a fraction of 128 bits, since one of 64 would favour some values of a wide span."""
    first = convert(a, UINT64)
    span = select(a < b, convert(b, UINT64) - first, 0)
    below = high * span
    carry = convert(below + _high_product(low, span) < below, UINT64)
    return convert(first + _high_product(high, span) + carry, a.dtype)


def _uniform_floats(a: Value, b: Value, bits: Value) -> Value:
    """A weighted mean, since `b - a` may overflow. A result that rounds to `b` wraps round to `a`."""
    weight = convert(shift_right_logical(bits, 11), dtypes.FLOAT64) * 2.0**-53
    mean = convert(a, dtypes.FLOAT64) * (1 - weight) + convert(b, dtypes.FLOAT64) * weight
    rounded = convert(mean, a.dtype)
    return select(((rounded >= b) & is_finite(b)) | (rounded < a), a, rounded)


@boundary
def rng_uniform(a: Any, b: Any, shape: Any) -> Array:
    """Uniform integers or floats from `a` up to but excluding `b`, which are scalars; `a` if `b <= a`.

    They differ on every call, of compiled code too, and cannot be seeded.
    """
    first, limit = same_dtype("rng_uniform", a, b)
    check_kind("rng_uniform", first.type, REAL)
    if first.shape or limit.shape:
        raise ShapeError(f"rng_uniform takes scalar bounds, but got {first.type} and {limit.type}")
    shape, (seed, stream) = as_shape(shape), unstack(FreshKey()(first, limit), 0)
    words = philox(halves(seed), [*halves(iota((product(shape),), 0, UINT64)), *halves(stream)])
    if first.type.kind == "f":
        flat = _uniform_floats(first, limit, joined(*words[:2]))
    else:
        flat = uniform_integers(first, limit, joined(*words[:2]), joined(*words[2:]))
    return Array(reshape(convert(flat, first.dtype, first.type.weak and limit.type.weak), shape))
