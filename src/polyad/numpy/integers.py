"""Common divisors, and the bits and bytes of an array."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polyad import lax
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.over_rows import on_elements
from polyad.numpy import reductions
from polyad.numpy.arguments import along, check_choice, dims
from polyad.numpy.creation import asarray, astype, common
from polyad.numpy.elementwise import fmod, imag, real
from polyad.numpy.joining import stack
from polyad.numpy.logic import equal, not_equal, where
from polyad.numpy.padding import pad
from polyad.numpy.shapes import broadcast_arrays, flip, moveaxis, reshape
from polyad.primitives.support import check_kind
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError

_BYTE = np.dtype(np.uint8)


@on_elements
def gcd(x1: Any, x2: Any) -> Array:
    """The greatest common divisor, by Euclid's algorithm."""
    pair = broadcast_arrays(*common(x1, x2))
    check_kind("gcd", pair[0]._value.type, "iu")

    def step(pair: list[Array]) -> list[Array]:
        x, y = pair
        return [where(equal(y, 0), x, y), fmod(x, y)]

    return abs(asarray(lax.while_loop(lambda pair: reductions.any(pair[1]), step, pair)[0]))


@on_elements
def lcm(x1: Any, x2: Any) -> Array:
    """The least common multiple."""
    x, y = common(x1, x2)
    return abs(x // gcd(x, y) * y)


def _shifts(function: str, bitorder: str) -> Array:
    check_choice(function, "bitorder", bitorder, ("big", "little"))
    return asarray(range(8) if bitorder == "little" else range(7, -1, -1), _BYTE)


def _rows(a: Array, axis: int | None) -> tuple[Array, int]:
    x, axis = along((a if a.ndim else a[None])._value, axis)
    return moveaxis(Array(x), axis, -1), axis


@boundary
def packbits(a: Any, axis: int | None = None, bitorder: str = "big") -> Array:
    """Each eight elements along an axis as the bits of a byte. The last byte is filled with zeros."""
    x = asarray(a)
    check_kind("packbits", x._value.type, "biu")
    bits, axis = _rows(astype(not_equal(x, 0), _BYTE), axis)
    *outer, length = dims(bits)
    count = floordiv(length + 7, 8)
    octets = reshape(lax.slice_in_dim(pad(bits, {-1: (0, 7)}), 0, as_size(8 * count), axis=-1), (*outer, count, 8))
    return moveaxis(reductions.sum(octets << _shifts("packbits", bitorder), -1, _BYTE), -1, axis)


@boundary
def unpackbits(a: Any, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    """The bits of bytes along an axis: all, the first `count`, or all but the last `-count`."""
    if (x := asarray(a)).dtype != _BYTE:
        raise TypeError(f"unpackbits takes uint8, but got {x.dtype}")
    rows, axis = _rows(x, axis)
    bits = lax.collapse((rows[..., None] >> _shifts("unpackbits", bitorder)) & 1, -2)
    if count is not None:
        bits = bits[..., :count] if operator.index(count) < 0 else pad(bits, {-1: (0, count)})[..., :count]
    return moveaxis(bits, -1, axis)


def view(self: Array, dtype: Any = None, type: None = None) -> Array:
    """The same bytes as another dtype. If that has another size, the last axis changes to suit."""
    if type is not None:
        raise NotImplementedError("view gives an Array, so it takes no type")
    dtype = self.dtype if dtype is None else dtypes.canonical(dtype)
    x, wide, narrow = self, dtype.itemsize, self.dtype.itemsize
    if dtype == x.dtype:
        return asarray(x)
    if not x.ndim:
        if wide != narrow:
            raise ShapeError(f"a scalar of {x.dtype} cannot be viewed as {dtype}, which has another size")
        return reshape(view(x[None], dtype), ())
    *outer, length = dims(x)
    count = floordiv(length * narrow, wide)
    if not same_size(count * wide, length * narrow):
        raise ShapeError(f"a last axis of {length} {x.dtype} is not a whole number of {dtype}")
    if x.dtype.kind == "c":
        return view(lax.collapse(stack([real(x), imag(x)], -1), -2), dtype)
    if dtype.kind == "c":
        parts = reshape(view(x, dtypes.real_part(dtype)), (*outer, count, 2))
        return lax.complex(parts[..., 0], parts[..., 1])
    if x.dtype == bool:
        return view(astype(x, _BYTE), dtype)
    if dtype.kind == "b":
        return not_equal(view(x, _BYTE), 0)
    grouped = reshape(x, (*outer, count, wide // narrow)) if wide > narrow else x
    return reshape(lax.bitcast_convert_type(grouped, dtype), (*outer, count))


def byteswap(self: Array) -> Array:
    """The elements with their bytes in reverse order. Each part of a complex number is swapped alone."""
    parts = view(self[..., None], dtypes.real_part(self.dtype))
    return reshape(view(lax.collapse(flip(view(parts[..., None], _BYTE), -1), -2), self.dtype), dims(self))
