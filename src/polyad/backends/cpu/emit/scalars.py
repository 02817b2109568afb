"""Scalar operations as instructions, at any number of lanes. None of them traps or gives poison."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from polyad.backends.cpu import maths
from polyad.backends.cpu.llvm.operands import BOOL, F32, U8, Operand, Type
from polyad.core import dtypes
from polyad.ir.expressions import DType

_U16, _U32 = Type("u", 16), Type("u", 32)
_FLOAT16 = np.dtype(np.float16)


def is_narrow(dtype: DType) -> bool:
    """Whether this is a 16-bit float. Those are computed as float32, and rounded after each operation."""
    return dtype.itemsize == 2 and dtypes.kind(dtype) == "f"


@functools.cache
def register_type(dtype: DType) -> Type:
    return F32 if is_narrow(dtype) else Type(dtype.kind, 1 if dtype.kind == "b" else 8 * dtype.itemsize)


@functools.cache
def memory_type(dtype: DType) -> Type:
    return _U16 if is_narrow(dtype) else U8 if dtype.kind == "b" else register_type(dtype)


def from_memory(bits: Operand, dtype: DType) -> Operand:
    if not is_narrow(dtype):
        return bits.to(register_type(dtype))
    if dtypes.is_bfloat16(dtype):
        return (bits.to(_U32) << 16).view("f")
    # Multiplying by 2**112 moves the exponent's bias, and normalises subnormals on the way.
    wide = bits.to(_U32)
    magnitude = (wide & 0x7FFF) << 13
    number = (magnitude >= 0x7C00 << 13).select(magnitude | 0x7F800000, (magnitude.view("f") * 2.0**112).view("u"))
    return (number | (wide & 0x8000) << 16).view("f")


def _nan(payload: Operand, infinity: int, fraction: int) -> Operand:
    """A NaN that keeps what it can of its payload, so that a bitcast there and back changes nothing."""
    return (payload & fraction).max(1) | infinity


def to_memory(value: Operand, dtype: DType) -> Operand:
    if not is_narrow(dtype):
        return value.to(memory_type(dtype))
    bits, is_nan = value.view("u"), value.ne(value)
    if dtypes.is_bfloat16(dtype):
        nan = _nan(bits >> 16, 0x7F80, 0x7F) | bits >> 16 & 0x8000
        return is_nan.select(nan, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(_U16)
    size = abs(value)
    normal = (size.view("u") - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    subnormal = (size + 0.5).view("u") - (126 << 23)  # The addition rounds to a multiple of 2**-24.
    finite = (size < 2.0**-14).select(subnormal, normal.min(0x7C00))
    magnitude = is_nan.select(_nan(bits >> 13, 0x7C00, 0x3FF), finite)
    return (magnitude | bits >> 16 & 0x8000).to(_U16)


def _convert(x: Operand, dtype: DType) -> Operand:
    result = x.to(register_type(dtype))
    if is_narrow(dtype) and x.type.bits >= 32 and x.type.times(1) != F32:
        # Rounding twice to nearest can cross a tie. Rounding to odd on the way cannot.
        back = result.to(x.type)
        truncated = result.view("u") - (abs(back) > abs(x)).to(_U32)
        result = (truncated | back.ne(x).to(_U32)).view("f")
    return _rounded(result, dtype)


def _rounded(value: Operand, dtype: DType) -> Operand:
    return from_memory(to_memory(value, dtype), dtype) if is_narrow(dtype) else value


def _safe_divisor(x: Operand, y: Operand) -> Operand:
    """`y`, or 1 where dividing by it would trap."""
    traps = y.eq(0) | (y.eq(-1) & x.eq(1 << (x.type.bits - 1))) if x.type.kind == "i" else y.eq(0)
    return traps.select(1, y)


def _divide(x: Operand, y: Operand) -> Operand:
    return x / y if x.type.kind == "f" else y.eq(0).select(-1, x / _safe_divisor(x, y))


def _remainder(x: Operand, y: Operand) -> Operand:
    return x % y if x.type.kind == "f" else y.eq(0).select(x, x % _safe_divisor(x, y))


def floor_divide(x: Operand, y: Operand) -> Operand:
    """Python's `//`, for indices."""
    divisor = _safe_divisor(x, y)
    quotient, left = x / divisor, x % divisor
    return quotient - (left.ne(0) & ((left ^ divisor) < 0)).to(x.type)


def _maximum(x: Operand, y: Operand) -> Operand:
    """NaN wins, and 0.0 beats -0.0. A running total is `x`, so only the last steps wait on it."""
    if x.type.kind != "f":
        return x.max(y)
    chosen, magnitude = y.max(x).view("u"), (1 << (x.type.bits - 1)) - 1
    return (chosen & (y.view("u") | magnitude) | _all_bits_if_nan(y)).view("f")


def _minimum(x: Operand, y: Operand) -> Operand:
    if x.type.kind != "f":
        return x.min(y)
    chosen, sign = y.min(x).view("u"), 1 << (x.type.bits - 1)
    return (chosen | (y.view("u") & sign | _all_bits_if_nan(y))).view("f")


def _all_bits_if_nan(x: Operand) -> Operand:
    return 0 - x.ne(x).to(Type("u", x.type.bits))


def _sign(x: Operand) -> Operand:
    return (x > 0).select(1, (x < 0).select(-1, x))


def _shift(shift: Callable[[Operand, Operand], Operand]) -> Callable[[Operand, Operand], Operand]:
    """A count that is negative, or the width or more, shifts every bit out."""

    def shifted(x: Operand, count: Operand) -> Operand:
        count, width = count.view("u"), x.type.bits
        return (count < width).select(shift(x.view("u"), count & (width - 1)), 0).view(x.type.kind)

    return shifted


def _shift_right_arithmetic(x: Operand, count: Operand) -> Operand:
    return (x.view("i") >> count.view("u").min(x.type.bits - 1).view("i")).view(x.type.kind)


def _clz(x: Operand) -> Operand:
    zero_is_poison = x.function.operand(0, BOOL)
    return x.function.call(f"llvm.ctlz.{x.type.suffix}", x.type, x, zero_is_poison, pure=True)


OPERATIONS: dict[str, Callable[..., Operand]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor", "lt", "le", "gt", "ge")},
    **{name: operator.methodcaller("intrinsic", name) for name in ("sqrt", "floor", "ceil")},
    "roundeven": operator.methodcaller("intrinsic", "rint"),  # An old CPU calls C's, and only glibc has `roundeven`.
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "eq": Operand.eq,
    "ne": Operand.ne,
    "select": Operand.select,
    "div": _divide,
    "rem": _remainder,
    "max": _maximum,
    "min": _minimum,
    "sign": _sign,
    "shift_left": _shift(operator.lshift),
    "shift_right_logical": _shift(operator.rshift),
    "shift_right_arithmetic": _shift_right_arithmetic,
    "population_count": lambda x: x.intrinsic("ctpop"),
    "clz": _clz,
    "float16_bits": lambda x: to_memory(x, _FLOAT16),
    "bfloat16_bits": lambda x: to_memory(x, dtypes.bfloat16()),
    "is_finite": lambda x: abs(x) < float("inf"),
}
_EXACT = {"select", "neg", "abs", "max", "min", "sign", "floor", "ceil", "roundeven"}


def operate(name: str, dtype: DType, operands: list[Operand], register_bytes: int, pair: Sequence[str] = ()) -> Operand:
    if name == "convert":
        return _convert(operands[0], dtype)
    if name == "bitcast":
        return from_memory(operands[0].view(memory_type(dtype).kind), dtype)
    if name in _EXACT:
        return OPERATIONS[name](*operands)
    if name in OPERATIONS:
        return _rounded(OPERATIONS[name](*operands), dtype)
    alike = operands[0].function.alike(*operands)
    return _rounded(maths.call(name, *alike, register_bytes=register_bytes, pair=pair), dtype)
