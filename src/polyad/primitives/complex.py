"""Taking complex numbers apart and putting them together.

Transposes follow JAX: they are with respect to the plain product `Re(a*b)`, with no conjugate. So the gradient
of a real function of `x + iy` is `du/dx - i du/dy`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.values import NDArray, Value
from polyad.primitives.elementwise import FLOAT, linear_in_each, scalar, scale, unscale
from polyad.tensor.expressions import DType


def _complex_dtype(part: DType) -> DType:
    if part.itemsize < 4:
        raise TypeError(f"complex numbers are made of float32 or float64 parts, not {part}")
    return np.dtype(f"c{2 * part.itemsize}")


def _numpy_complex(x: NDArray, y: NDArray) -> Any:
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), _complex_dtype(x.dtype))
    result.real, result.imag = x, y
    return result


def _abs_rule(tangent: Value, result: Value, z: Value) -> Value:
    return scale(real(tangent), unscale(real(z), result)) + scale(imag(tangent), unscale(imag(z), result))


real = scalar(
    "real",
    "c",
    np.real,
    lambda t, r, z: real(t),
    result=dtypes.real_part,
    transpose=linear_in_each(lambda c: complex_(c, 0)),
)
imag = scalar(
    "imag",
    "c",
    np.imag,
    lambda t, r, z: imag(t),
    result=dtypes.real_part,
    transpose=linear_in_each(lambda c: complex_(0, -c)),
)
complex_ = scalar(
    "complex",
    FLOAT,
    _numpy_complex,
    lambda t, r, x, y: complex_(t, 0),
    lambda t, r, x, y: complex_(0, t),
    result=_complex_dtype,
    transpose=linear_in_each(real, lambda c: -imag(c)),
)
conj = scalar("conj", "c", np.conj, lambda t, r, z: conj(t), transpose=linear_in_each(lambda c: conj(c)))
complex_abs = scalar("complex_abs", "c", np.abs, _abs_rule, result=dtypes.real_part)
