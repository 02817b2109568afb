"""Taking complex numbers apart and putting them together.

Transposes follow JAX: they are with respect to the plain product `Re(a*b)`, with no conjugate. So the
gradient of a real function of `x + iy` is `du/dx - i du/dy`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.values import NDArray, Value
from polyad.ir.expressions import DType
from polyad.primitives.elementwise import FLOAT, Scalar, add, eq, linear_in_each, ne, scalar, select
from polyad.primitives.formulas import composite, is_complex, number


def _complex_dtype(part: DType) -> DType:
    if part.itemsize < 4:
        raise TypeError(f"complex numbers are made of float32 or float64 parts, not {part}")
    return np.dtype(f"c{2 * part.itemsize}")


def _numpy_complex(x: NDArray, y: NDArray) -> Any:
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), _complex_dtype(x.dtype))
    result.real, result.imag = x, y
    return result


def _direction_formula(z: Value) -> Value:
    """Rescaling keeps the modulus from overflowing or being subnormal. Infinite parts outweigh the others."""
    parts = real(z), imag(z)
    size = add(*(select(part < 0, -part, part) for part in parts))
    factor = select(size > 2.0**60, 2.0**-60, select(size < 2.0**-60, 2.0**60, number(1, size)))
    ends = [select(eq(part, math.inf), 1, select(eq(part, -math.inf), number(-1, size), 0)) for part in parts]
    infinite = ne(ends[0], 0) | ne(ends[1], 0)
    x, y = (select(infinite, end, part * factor) for end, part in zip(ends, parts, strict=True))
    modulus = complex_abs(complex_(x, y))
    return select(eq(size, 0), z, complex_(x / modulus, y / modulus))


def _turn(tangent: Value, unit: Value, z: Value) -> Value:
    """Only the part of the tangent across `z` moves its direction."""
    return complex_(0, imag(tangent * conj(unit)) / complex_abs(z)) * unit


def _stretch(tangent: Value, _: Value, z: Value) -> Value:
    """Only the part along `z` moves its modulus. With z / abs(z) as the slope, its own slope would cancel."""
    unit = direction(z)
    return real(tangent) * real(unit) + imag(tangent) * imag(unit)


def _part(name: str, numpy: Callable[..., Any], adjoint: Callable[[Value], Value]) -> Scalar:
    part, transpose = Scalar(name), linear_in_each(adjoint)
    return scalar(name, "c", numpy, lambda t, r, z: part(t), result=dtypes.real_part, transpose=transpose)


real: Scalar = _part("real", np.real, lambda c: complex_(c, 0))
imag: Scalar = _part("imag", np.imag, lambda c: complex_(0, -c))
complex_: Scalar = scalar(
    "complex",
    FLOAT,
    _numpy_complex,
    lambda t, r, x, y: complex_(t, 0),
    lambda t, r, x, y: complex_(0, t),
    result=_complex_dtype,
    transpose=linear_in_each(real, lambda c: -imag(c)),
)
conj: Scalar = scalar("conj", "c", np.conj, lambda t, r, z: conj(t), transpose=linear_in_each(lambda c: conj(c)))
complex_abs: Scalar = scalar("complex_abs", "c", np.abs, _stretch, result=dtypes.real_part)
direction: Scalar = composite("complex_sign", "c", _direction_formula, _turn)


# These take real numbers too.


def conjugate(x: Value) -> Value:
    return conj(x) if is_complex(x) else x


def real_part(x: Value) -> Value:
    return real(x) if is_complex(x) else x


def components(x: Value) -> list[Value]:
    return [real(x), imag(x)] if is_complex(x) else [x]


def by_parts(operation: Callable[[Value], Value], x: Value) -> Value:
    return complex_(operation(real(x)), operation(imag(x))) if is_complex(x) else operation(x)
