"""Operations on complex operands. The common ones are done on vectors of parts, and the rest by C's libm."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from polyad.backends.cpu import maths
from polyad.backends.cpu.emit import complex_functions
from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import F64, Operand, Type

_FROM_LIBM = {"pow", "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh"}


def _multiply(z: Operand, w: Operand) -> Operand:
    (a, b), (c, d) = z.parts(), w.parts()
    return (a * c - b * d).join(a * d + b * c)


def _divide(z: Operand, w: Operand) -> Operand:
    """Smith's method, which never squares the divisor."""
    (a, b), (c, d) = z.parts(), w.parts()
    upright = abs(c) >= abs(d)
    large, small = upright.select(c, d), upright.select(d, c)
    ratio = small / large
    parts = upright.select(a + b * ratio, a * ratio + b), upright.select(b - a * ratio, b * ratio - a)
    size = _is_zero(w).select(0, large + small * ratio)
    return Operand.join(*(_is_zero(w).select(own, part) / size for own, part in zip((a, b), parts, strict=True)))


def _absolute(z: Operand) -> Operand:
    a, b = map(abs, z.parts())
    large, small = a.max(b), b.min(a)
    ratio = small / large
    size = large.eq(0).select(a + b, large * (1 + ratio * ratio).intrinsic("sqrt"))
    return (a.eq(math.inf) | b.eq(math.inf)).select(math.inf, size)


def _is_zero(z: Operand) -> Operand:
    a, b = z.parts()
    return a.eq(0) & b.eq(0)


def _equal(z: Operand, w: Operand) -> Operand:
    (a, b), (c, d) = z.parts(), w.parts()
    return a.eq(c) & b.eq(d)


_ARITHMETIC: dict[str, Callable[..., Operand]] = {
    "real": lambda z: z.parts()[0],
    "imag": lambda z: z.parts()[1],
    "complex": Operand.join,
    "conj": lambda z: z.parts()[0].join(-z.parts()[1]),
    "complex_abs": _absolute,
    "neg": lambda z: z.by_parts(Operand.__neg__),
    "add": lambda z, w: z.by_parts(Operand.__add__, w),
    "sub": lambda z, w: z.by_parts(Operand.__sub__, w),
    "mul": _multiply,
    "div": _divide,
    "eq": _equal,
    "ne": lambda z, w: ~_equal(z, w),
    "select": Operand.select,
}


def _from_libm(name: str, *operands: Operand) -> Operand:
    function = function_of(operands[0])
    parts = function.alike(*(part.to(F64) for z in operands for part in z.parts()))
    slots, words = [function.variable(part.type, part) for part in parts], function.stack(F64, len(parts))
    with function.loop(0, parts[0].type.lanes) as lane:  # The results overwrite the first operand.
        places = [slot.address.offset(lane, F64) for slot in slots]
        function.run(f"libm.c{name}", function.pack([function.load(F64, place) for place in places], words))
        for k in range(2):
            function.store(places[k], function.load(F64, words.offset(k, F64)))
    results = [slot.get() for slot in slots[:2]]
    return Operand.join(*(result.to(operands[0].type.part) for result in results))


def _convert(z: Operand, to: Type, real: Callable[[Operand], Operand]) -> Operand:
    if z.type.kind != "c":
        return z.to(to.part).join(z.function.operand(0, to.part.times(1)))
    if to.kind == "c":
        return z.by_parts(lambda part: part.to(to.part))
    return ~_is_zero(z) if to.kind == "b" else real(z.parts()[0])


def operate(
    name: str, to: Type, operands: list[Operand], register_bytes: int, real: Callable[[Operand], Operand]
) -> Operand:
    """An operation with a complex operand or result. `real` converts a real number to the result's type."""
    if name == "convert":
        return _convert(operands[0], to, real)
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](*operands)

    call = functools.partial(maths.call, register_bytes=register_bytes)
    x, y = operands[0].parts()
    if name in complex_functions.NAMES:
        wide = operands[0].by_parts(lambda part: part.to(F64))
        found = complex_functions.apply(name, wide, call, lambda: _from_libm(name, wide))
        return found.by_parts(lambda part: part.to(x.type))
    if name == "log1p":
        near = (abs(x) < 0.5) & (abs(y) < 0.5)
        size = near.select(0.5 * call("log1p", x * (2 + x) + y * y), call("log", _absolute((1 + x).join(y))))
        return size.join(call("atan2", y, 1 + x))
    assert name in _FROM_LIBM, name
    result = _from_libm(name, *operands)
    if name == "pow":
        base, exponent = operands
        return _is_zero(exponent).select(1, (_is_zero(base) & (exponent.parts()[0] > 0)).select(0, result))
    return result
