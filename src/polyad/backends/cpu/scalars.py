"""Scalar operations as instructions, at any number of lanes. None of them traps or gives poison."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from polyad.backends.cpu import maths
from polyad.backends.cpu.operands import F32, U8, Operand, Type
from polyad.core import dtypes
from polyad.tensor.expressions import DType

_U16, _U32 = Type("u", 16), Type("u", 32)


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
    if dtype == dtypes.BFLOAT16:
        return (bits.to(_U32) << 16).view("f")
    # Multiplying by 2**112 moves the exponent's bias, and normalises subnormals on the way.
    wide = bits.to(_U32)
    magnitude = (wide & 0x7FFF) << 13
    number = (magnitude >= 0x7C00 << 13).select(
        magnitude | 0x7F800000, (magnitude.view("f") * 2.0**112).view("u")
    )
    return (number | (wide & 0x8000) << 16).view("f")


def to_memory(value: Operand, dtype: DType) -> Operand:
    if not is_narrow(dtype):
        return value.to(memory_type(dtype))
    bits, is_nan = value.view("u"), value.ne(value)
    if dtype == dtypes.BFLOAT16:
        return is_nan.select(0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(_U16)
    size = abs(value)
    normal = (size.view("u") - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    subnormal = (size + 0.5).view("u") - (126 << 23)  # The addition rounds to a multiple of 2**-24.
    magnitude = is_nan.select(0x7E00, (size < 2.0**-14).select(subnormal, normal.min(0x7C00)))
    return (magnitude | bits >> 16 & 0x8000).to(_U16)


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


def _extreme(choose: Callable[[Operand, Operand], Operand]) -> Callable[[Operand, Operand], Operand]:
    """NaN wins. A running total is the first operand, so only the choice waits on it."""
    return lambda x, y: y.ne(y).select(y, choose(y, x)) if x.type.kind == "f" else choose(x, y)


def _sign(x: Operand) -> Operand:
    return (x > 0).select(1, (x < 0).select(-1, x))


def _scale(x: Operand, y: Operand) -> Operand:
    return (x.eq(0) | y.eq(0)).select(0, x * y)


def _unscale(x: Operand, y: Operand) -> Operand:
    return (x.eq(0) | abs(y).eq(float("inf"))).select(0, x / y)


def _intrinsic(name: str) -> Callable[[Operand], Operand]:
    return lambda x: x.intrinsic(name)


OPERATIONS: dict[str, Callable[..., Operand]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "abs", "xor", "lt", "le", "gt", "ge")
    },
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "roundeven")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "eq": Operand.eq,
    "ne": Operand.ne,
    "select": Operand.select,
    "div": _divide,
    "rem": _remainder,
    "max": _extreme(Operand.max),
    "min": _extreme(Operand.min),
    "sign": _sign,
    "scale": _scale,
    "unscale": _unscale,
    "is_finite": lambda x: abs(x) < float("inf"),
}
_EXACT = {"select", "neg", "abs", "max", "min", "sign", "floor", "ceil", "roundeven"}


def operate(name: str, dtype: DType, operands: list[Operand], register_bytes: int) -> Operand:
    if name == "convert":
        return _rounded(operands[0].to(register_type(dtype)), dtype)
    if name in _EXACT:
        return OPERATIONS[name](*operands)
    if name in OPERATIONS:
        return _rounded(OPERATIONS[name](*operands), dtype)
    return _rounded(
        maths.call(name, *operands[0].function.alike(*operands), register_bytes=register_bytes), dtype
    )
