"""Typed LLVM operands, with Python's operators.

An operator takes its instruction from the type: `a < b` is `fcmp olt`, `icmp slt` or `icmp ult`. Python
numbers become constants, and a scalar beside a vector is splatted. Integer constants fold, so that the
addresses in an unrolled loop are constants and small arrays can live in registers.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np


class Type(NamedTuple):
    """A scalar or vector type. `kind` is NumPy's letter (b, i, u, f, c), or p for a pointer.

    To LLVM, complex numbers are a vector of floats with the real and imaginary parts in turn.
    """

    kind: str
    bits: int
    lanes: int = 1

    @functools.cache  # noqa: B019 (types are few)
    def __str__(self) -> str:
        if self.kind == "c":
            return str(self.part.times(2 * self.lanes))
        if self.kind == "f":
            scalar = "double" if self.bits == 64 else "float"
        else:
            scalar = "ptr" if self.kind == "p" else f"i{self.bits}"
        return scalar if self.lanes == 1 else f"<{self.lanes} x {scalar}>"

    def times(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    @property
    def part(self) -> Type:
        return Type("f", self.bits // 2, self.lanes) if self.kind == "c" else self

    @property
    def alignment(self) -> int:
        return max(self.part.bits // 8, 1)

    @property
    def suffix(self) -> str:
        """The type as the names of LLVM's intrinsics spell it."""
        if self.kind == "c":
            return self.part.times(2 * self.lanes).suffix
        scalar = "p0" if self.kind == "p" else f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"


BOOL, U8, PTR = Type("b", 1), Type("u", 8), Type("p", 64)
I32, I64, U64 = Type("i", 32), Type("i", 64), Type("u", 64)
F32, F64 = Type("f", 32), Type("f", 64)

Like: TypeAlias = "Operand | int | float"

_FOLD = {name: getattr(operator, f"__{name}__") for name in ("add", "sub", "mul", "and", "or", "xor")}
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "or": 0, "xor": 0, "shl": 0, "sdiv": 1, "udiv": 1}


@np.errstate(over="ignore")
def _in_float32(value: float) -> float:
    return float(np.float32(value))


class Writer(Protocol):
    """What an operand needs of the `builder.Function` that it is in."""

    def operand(self, value: Like, type: Type) -> Operand: ...
    def alike(self, *values: Like) -> list[Operand]: ...
    def literal(self, type: Type, values: Sequence[int | float]) -> Operand: ...
    def pure(self, type: Type, text: str, *operands: Operand) -> Operand: ...
    def call(self, callee: str | Operand, result: Type, *arguments: Operand, pure: bool = False) -> Operand: ...


def _arithmetic(signed: str, unsigned: str = "", real: str = "") -> Callable[[Operand, Like], Operand]:
    return lambda self, other: self._binary(other, signed, unsigned, real)


def _comparison(name: str) -> Callable[[Operand, Like], Operand]:
    return lambda self, other: self._compare(other, name)


class Operand:
    """An SSA value or a constant. `depth` is the scope that defines it; `known` is a constant's value."""

    __slots__ = ("depth", "function", "joined", "known", "text", "type")

    def __init__(self, function: Writer, type: Type, text: str, depth: int = 0) -> None:
        self.function, self.type, self.text, self.depth = function, type, text, depth
        self.known: int | float | None = None
        self.joined: tuple[Operand, Operand] | None = None  # The parts that a complex one was made from.

    @staticmethod
    def constant(function: Writer, type: Type, value: int | float) -> Operand:
        if type is I64 and value.__class__ is int and abs(value) < 1 << 63:  # Most constants are in addresses.
            result = Operand(function, type, str(value))
            result.known = value
            return result
        if type.kind == "c":
            pair = function.literal(type.part.times(1), [value.real, value.imag] * type.lanes)
            result = Operand(function, type, pair.text)
            result.joined = (
                Operand.constant(function, type.part, value.real),
                Operand.constant(function, type.part, value.imag),
            )
            return result
        if type.kind == "f":
            value = _in_float32(value) if type.bits == 32 else float(value)
            text = "0x" + struct.pack(">d", value).hex()
        elif type.kind == "p":
            text = "null"
        else:
            value = int(value) & ((1 << type.bits) - 1)
            if type.kind == "i" and value >> (type.bits - 1):
                value -= 1 << type.bits
            text = str(value)
        result = Operand(function, type, text if type.lanes == 1 else f"splat ({type.times(1)} {text})")
        result.known = value
        return result

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("an operand has no value until the code runs; use select or when")

    # Complex numbers. Whatever moves lanes does so on the parts, and LLVM merges the shuffles.

    def parts(self) -> tuple[Operand, Operand]:
        if self.joined:
            return self.joined
        floats = Operand(self.function, self.type.part.times(2 * self.type.lanes), self.text, self.depth)
        real, imaginary = (floats.shuffle(range(k, floats.type.lanes, 2)) for k in range(2))
        return real, imaginary

    def join(self, imaginary: Operand) -> Operand:
        real, imaginary = self.function.alike(self, imaginary)
        lanes = real.type.lanes
        if lanes == 1:
            floats = self.function.operand(0, real.type.times(2)).with_lane(0, real).with_lane(1, imaginary)
        else:
            floats = real.shuffle([lane + k * lanes for lane in range(lanes) for k in range(2)], imaginary)
        result = Operand(self.function, Type("c", 2 * real.type.bits, lanes), floats.text, floats.depth)
        result.joined = real, imaginary
        return result

    def by_parts(self, move: Callable[..., Operand], *others: Operand) -> Operand:
        return Operand.join(*map(move, *(z.parts() for z in (self, *others))))

    # Lanes.

    def splat(self, lanes: int) -> Operand:
        """This scalar in every lane. A vector of that width is returned as it is."""
        if self.type.lanes == lanes:
            return self
        assert self.type.lanes == 1, (self.type, lanes)
        if self.type.kind == "c":
            return self.by_parts(lambda part: part.splat(lanes))
        wide = self.type.times(lanes)
        if self.known is not None:
            return Operand.constant(self.function, wide, self.known)
        first = self.function.pure(wide, f"insertelement {wide} poison, {self}, i32 0", self)
        return first.shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: Operand | None = None) -> Operand:
        """The chosen lanes of this vector followed by `other`."""
        if self.type.kind == "c":
            return self.by_parts(lambda a, *b: a.shuffle(lanes, *b), *[other] if other is not None else [])
        if self.known is not None and other is None:
            return Operand.constant(self.function, self.type.times(len(lanes)), self.known)
        if len(lanes) == 1 and other is None:
            return self.lane(lanes[0])
        if list(lanes) == list(range(self.type.lanes)):
            return self
        other = self if other is None else other
        order = ", ".join(f"i32 {lane}" for lane in lanes)
        text = f"shufflevector {self}, {other}, <{len(lanes)} x i32> <{order}>"
        return self.function.pure(self.type.times(len(lanes)), text, self, other)

    def lane(self, index: Like) -> Operand:
        if self.type.lanes == 1:
            return self
        if self.type.kind == "c":
            return self.by_parts(lambda part: part.lane(index))
        index = self.function.operand(index, I64)
        return self.function.pure(self.type.times(1), f"extractelement {self}, {index}", self, index)

    def with_lane(self, index: Like, value: Operand) -> Operand:
        if self.type.lanes == 1:
            return value
        if self.type.kind == "c":
            return self.by_parts(lambda part, new: part.with_lane(index, new), value)
        index = self.function.operand(index, I64)
        return self.function.pure(self.type, f"insertelement {self}, {value}, {index}", self, value, index)

    def followed_by(self, other: Operand) -> Operand:
        lanes = self.type.lanes
        return self.splat(2).with_lane(1, other) if lanes == 1 else self.shuffle(range(2 * lanes), other)

    def part(self, start: int, count: int) -> Operand:
        return self.shuffle(range(start, start + count))

    def any(self) -> Operand:
        if self.type.lanes == 1:
            return self
        return self.function.call(f"llvm.vector.reduce.or.{self.type.suffix}", BOOL, self, pure=True)

    # Conversions.

    def _cast(self, instruction: str, to: Type) -> Operand:
        return self.function.pure(to, f"{instruction} {self} to {to}", self)

    def to(self, scalar: Type) -> Operand:
        """Convert by value, lane by lane. Floats saturate on the way to integers, and NaN gives 0."""
        source, to = self.type, scalar.times(self.type.lanes)
        if source == to:
            return self
        if "p" in (source.kind, to.kind):
            return self._cast("ptrtoint" if source.kind == "p" else "inttoptr", to)
        if to.kind == "b":
            return self.ne(0)
        if source.kind == "f" and to.kind == "f":
            return self._cast("fpext" if to.bits > source.bits else "fptrunc", to)
        if source.kind == "f":
            name = f"llvm.fpto{'s' if to.kind == 'i' else 'u'}i.sat.{to.suffix}.{source.suffix}"
            return self.function.call(name, to, self, pure=True)
        if to.kind == "f":
            return self._cast("sitofp" if source.kind == "i" else "uitofp", to)
        if self.known is not None:
            return Operand.constant(self.function, to, self.known)
        if to.bits == source.bits:
            return Operand(self.function, to, self.text, self.depth)
        return self._cast("trunc" if to.bits < source.bits else "sext" if source.kind == "i" else "zext", to)

    def view(self, kind: str) -> Operand:
        """The same bits as another kind of number."""
        to = Type(kind, self.type.bits, self.type.lanes)
        return self._cast("bitcast", to) if (kind == "f") != (self.type.kind == "f") else self.to(to)

    def offset(self, count: Like, element: Type = U8) -> Operand:
        """This pointer advanced by `count` elements. A vector of counts gives a vector of pointers."""
        count = self.function.operand(count, I64)
        if count.known == 0 and count.type.lanes == 1:
            return self
        text = f"getelementptr {element}, {self}, {count}"
        return self.function.pure(PTR.times(max(count.type.lanes, self.type.lanes)), text, self, count)

    # Arithmetic.

    def _binary(self, other: Like, signed: str, unsigned: str, real: str) -> Operand:
        a, b = self.function.alike(self, other)
        name = real if a.type.kind == "f" else signed if a.type.kind == "i" else unsigned or signed
        assert name, f"no {signed or real} for {a.type}"
        if name in _FOLD and a.known is not None:
            if b.known is not None:
                return Operand.constant(self.function, a.type, _FOLD[name](int(a.known), int(b.known)))
            if name != "sub":
                a, b = b, a
        if b.known is not None:
            if b.known == _RIGHT_IDENTITY.get(name):
                return a
            if b.known == 0 and name in ("mul", "and"):
                return b
            if a.type.kind == "b" and name in ("and", "or"):
                return a if name == "and" else b
        return self.function.pure(a.type, f"{name} {a}, {b.text}", a, b)

    __add__, __sub__ = _arithmetic("add", real="fadd"), _arithmetic("sub", real="fsub")
    __mul__ = _arithmetic("mul", real="fmul")
    # Integers truncate. A division may be hoisted, so an integer divisor must never trap.
    __truediv__, __mod__ = _arithmetic("sdiv", "udiv", "fdiv"), _arithmetic("srem", "urem", "frem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr", "lshr")
    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__

    def __rsub__(self, other: Like) -> Operand:
        return self.function.operand(other, self.type) - self

    def __rtruediv__(self, other: Like) -> Operand:
        return self.function.operand(other, self.type) / self

    def __neg__(self) -> Operand:
        return self.function.pure(self.type, f"fneg {self}", self) if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Operand:
        return self ^ -1

    def __abs__(self) -> Operand:
        return self.intrinsic("fabs") if self.type.kind == "f" else (self < 0).select(-self, self)

    def intrinsic(self, name: str, *others: Like) -> Operand:
        """An LLVM intrinsic whose operands and result have one type: sqrt, fma, copysign, smin..."""
        operands = self.function.alike(self, *others)
        type = operands[0].type
        return self.function.call(f"llvm.{name}.{type.suffix}", type, *operands, pure=True)

    # Comparisons. Only `ne` is true of NaN.

    def _compare(self, other: Like, name: str) -> Operand:
        a, b = self.function.alike(self, other)
        result = BOOL.times(a.type.lanes)
        if a.known is not None and b.known is not None:
            return Operand.constant(self.function, result, getattr(operator, name)(a.known, b.known))
        if a.type.kind == "f":
            test = "fcmp une" if name == "ne" else f"fcmp o{name}"
        else:
            test = f"icmp {'' if name in ('eq', 'ne') else 's' if a.type.kind == 'i' else 'u'}{name}"
        return self.function.pure(result, f"{test} {a}, {b.text}", a, b)

    eq, ne = _comparison("eq"), _comparison("ne")
    __lt__, __le__, __gt__, __ge__ = _comparison("lt"), _comparison("le"), _comparison("gt"), _comparison("ge")

    def select(self, if_true: Like, if_false: Like) -> Operand:
        """Choose by this condition. At least one choice must be an operand."""
        a, b = self.function.alike(if_true, if_false)
        lanes = max(self.type.lanes, a.type.lanes)
        a, b = a.splat(lanes), b.splat(lanes)
        if self.known is not None:
            return a if self.known else b
        if a.type.kind == "c":
            return a.by_parts(self.select, b)
        return self.function.pure(a.type, f"select {self}, {a}, {b}", self, a, b)

    def rarely(self, if_true: Operand, if_false: Operand) -> Operand:
        """As `select` of scalars, for a condition that is almost never true."""
        text = f'select {self}, {if_true}, {if_false}, !prof !{{!"branch_weights", i32 1, i32 100000}}'
        return self.function.pure(if_true.type, text, self, if_true, if_false)

    def min(self, other: Like) -> Operand:
        """The smaller; `other` if either is NaN."""
        return (self < other).select(self, other)

    def max(self, other: Like) -> Operand:
        """The larger; `other` if either is NaN."""
        return (self > other).select(self, other)
