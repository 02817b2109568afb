"""Comparisons, tests of numbers, logic on truth values and on bits, and choosing by a condition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from polyad.api.ragged import Ragged
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import size_value
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.comparing import comparand, compared
from polyad.lax.operands import promoted
from polyad.lax.over_rows import by_element, on_elements
from polyad.numpy import reductions
from polyad.numpy.arguments import refuse, several, truth
from polyad.numpy.creation import asarray, common
from polyad.numpy.filters import nonzero
from polyad.numpy.promoting import Binary, binary, comparison, logical, on_numbers, ordered, unary
from polyad.primitives import bits, elementwise
from polyad.primitives.arithmetic import absolute, is_finite, magnitude
from polyad.primitives.complex import imag, real
from polyad.primitives.elementwise import ORDERED, Scalar, convert, eq, ge, gt, le, lt, ne
from polyad.primitives.formulas import is_complex
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.slicing import Slice
from polyad.primitives.support import check_kind
from polyad.primitives.views import full
from polyad.shapes.atoms import minimum
from polyad.shapes.guards import Guard, decide_for_large


def _comparison(name: str, holds: Scalar, strictly: Scalar, symbol: str) -> Binary:
    def compare(x: Value, y: Value) -> Value:
        if not is_complex(x):
            return holds(x, y)
        by_real_part = strictly(real(x), real(y)) & eq(x, x) & eq(y, y)
        return by_real_part | (eq(real(x), real(y)) & holds(imag(x), imag(y)))

    return comparison(name, compare, f"x {symbol} y. Complex numbers go by real part, and then by imaginary part.")


equal = comparison("equal", eq, "x == y")
not_equal = comparison("not_equal", ne, "x != y")
less = _comparison("less", lt, lt, "<")
less_equal = _comparison("less_equal", le, lt, "<=")
greater = _comparison("greater", gt, gt, ">")
greater_equal = _comparison("greater_equal", ge, gt, ">=")


def _everywhere(x: Value, answer: bool) -> Value:
    return full(ArrayType(x.shape, dtypes.BOOL), answer)


def _is_finite(x: Value) -> Value:
    if is_complex(x):
        return is_finite(real(x)) & is_finite(imag(x))
    return is_finite(x) if x.type.kind == "f" else _everywhere(x, True)


def _is_infinite(x: Value) -> Value:
    if is_complex(x):
        return _is_infinite(real(x)) | _is_infinite(imag(x))
    return eq(absolute(x), math.inf) if x.type.kind == "f" else _everywhere(x, False)


def sign_bit(x: Value) -> Value:
    check_kind("signbit", x.type, ORDERED)
    return (bits.bitcast(x, bits.signed(x.dtype)) if x.type.kind == "f" else x) < 0


isnan = unary("isnan", lambda x: ne(x, x), "Whether x, or either of its parts, is NaN.")
isfinite = unary("isfinite", _is_finite, "Whether x is neither infinite nor NaN.")
isinf = unary("isinf", _is_infinite, "Whether x, or either of its parts, is infinite.")
signbit = unary("signbit", sign_bit, "Whether the sign is negative, as that of -0.0 is.")


@on_elements
def isposinf(x: Any, /, out: None = None) -> Array:
    """Whether x is plus infinity."""
    refuse("isposinf", out=out)
    return Array(_is_infinite(value := as_value(x)) & (value > 0))


@on_elements
def isneginf(x: Any, /, out: None = None) -> Array:
    """Whether x is minus infinity."""
    refuse("isneginf", out=out)
    return Array(_is_infinite(value := as_value(x)) & (value < 0))


@on_elements
def iscomplex(x: Any) -> Array:
    """Whether the imaginary part is not zero."""
    z = as_value(x)
    return Array(ne(imag(z), 0) if is_complex(z) else _everywhere(z, False))


@on_elements
def isreal(x: Any) -> Array:
    """Whether the imaginary part is zero."""
    return ~iscomplex(x)


def _right_shift(x: Value, count: Value) -> Value:
    return (bits.shift_right_logical if x.type.kind == "u" else bits.shift_right_arithmetic)(x, count)


def _bit_count(x: Value) -> Value:
    return convert(bits.population_count(absolute(x) if x.type.kind == "i" else x), np.dtype(np.uint8))


logical_not = unary("logical_not", lambda x: ~convert(x, dtypes.BOOL), "Whether x is zero.")
logical_and = logical("logical_and", elementwise.bitwise_and, "Whether both are non-zero.")
logical_or = logical("logical_or", elementwise.bitwise_or, "Whether either is non-zero.")
logical_xor = logical("logical_xor", ne, "Whether exactly one is non-zero.")
bitwise_and = binary("bitwise_and", elementwise.bitwise_and, "x & y")
bitwise_or = binary("bitwise_or", elementwise.bitwise_or, "x | y")
bitwise_xor = binary("bitwise_xor", elementwise.bitwise_xor, "x ^ y")
invert = bitwise_not = bitwise_invert = unary("invert", elementwise.bitwise_not, "~x")
bitwise_count = unary("bitwise_count", on_numbers(_bit_count), "The number of bits that are set in abs(x).")
left_shift = ordered("left_shift", on_numbers(bits.shift_left), "x << y. A shift by the width or more leaves 0.")
right_shift = ordered("right_shift", on_numbers(_right_shift), "x >> y. A shift by the width or more leaves 0 or -1.")
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift


@overload
def where(condition: Any, x: Any, y: Any, /) -> Array: ...
@overload
def where(condition: Any, /, *, size: Any = ..., fill_value: Any = ...) -> tuple[Array, ...]: ...
@boundary
def where(condition: Any, x: Any = None, y: Any = None, /, *, size: Any = None, fill_value: Any = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. Without them, `nonzero(condition)`."""
    if x is None and y is None:
        return nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None or size is not None or fill_value is not None:
        raise ValueError("where takes a condition with both x and y, or else with size and fill_value")
    if Ragged in (type(condition), type(x), type(y)):
        return by_element(where, condition, x, y)
    return Array(elementwise.select(truth(condition), *promoted(x, y)))


@boundary
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    """The choice for the first condition that holds, or `default` where none does."""
    conditions, choices = several("select", condlist), list(choicelist)
    if len(conditions) != len(choices):
        raise ValueError(f"select got {len(conditions)} conditions but {len(choices)} choices")
    result, *values = promoted(default, *choices)
    for condition, value in zip(reversed(conditions), reversed(values), strict=True):
        result = elementwise.select(truth(condition), value, result)
    return Array(result)


@on_elements
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    x, y = promoted(a, b)
    if not dtypes.is_inexact(x.dtype):
        x, y = (convert(as_value(z), dtypes.FLOAT64) for z in (a, b))
    relative, floor = (convert(as_value(tolerance), dtypes.real_part(x.dtype)) for tolerance in (rtol, atol))
    near = (magnitude(x - y) <= floor + relative * magnitude(y)) & _is_finite(x) & _is_finite(y)
    return Array(near | _same(x, y, equal_nan))


def _same(x: Value, y: Value, equal_nan: bool) -> Value:
    return eq(x, y) | (ne(x, x) & ne(y, y)) if equal_nan else eq(x, y)


@boundary
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds everywhere."""
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))


def _with_every_digit(x: Any) -> Any:
    """As `asarray`, but Python's integers need not fit the default type."""
    if type(x) is int:
        return x
    try:
        return asarray(x)
    except OverflowError:
        numbers = np.array(x, object)
        return Array(Concrete(numbers.astype(np.int64 if (numbers < 0).any() else np.uint64)))


def comparable(x: Any, y: Any) -> list[Array]:
    """Anything that `asarray` takes, at one dtype. Integers keep their own, since they compare exactly as they are."""
    x, y = (_with_every_digit(z) for z in (x, y))
    given = [Array(comparand(x, y)), Array(comparand(y, x))]
    return given if all(z.dtype.kind in "iu" for z in given) else common(*given)


@boundary
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Array:
    """Whether the shapes and all the elements are equal."""
    x, y = (z._value for z in comparable(a1, a2))
    if x.ndim != y.ndim or any(Guard(m - n, "!=").proved() for m, n in zip(x.shape, y.shape, strict=True)):
        return asarray(False)
    # Symbolic sizes may differ only at run time, so compare the overlap and then the sizes.
    overlap = tuple(map(minimum, x.shape, y.shape))
    a, b = (z if z.shape == overlap else Slice((0,) * z.ndim, overlap, (1,) * z.ndim)(z) for z in (x, y))
    result = reduce_axes("and", compared(lambda a, b: _same(a, b, equal_nan), Array(a), Array(b)), range(x.ndim))
    for m, n in zip(x.shape, y.shape, strict=True):
        result = result if m == n else result & eq(size_value(m - n), 0)
    return Array(result)


@boundary
def array_equiv(a1: Any, a2: Any) -> Array:
    """Whether the shapes broadcast together and all the elements are then equal."""
    x, y = (z._value for z in comparable(a1, a2))
    pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
    if any(all(decide_for_large(Guard(d, "!=")) for d in (m - n, m - 1, n - 1)) for m, n in pairs):
        return asarray(False)
    return reductions.all(equal(Array(x), Array(y)))
