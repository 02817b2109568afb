"""A symbolic size as users' code sees it, in a traced `x.shape`.

Arithmetic with ints gives another size, and comparisons are decided. For anything else, a size that `jit` made
symbolic by itself gives up its value, and one that has none computes as the weak integer array that holds it.
Neither is a subclass of int, since `range` and NumPy would then bypass all of this.
"""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.hooks import hooks
from polyad.core.primitive import Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value, literal
from polyad.ir.expressions import DType, Expr, apply, constant, convert, index_value, select
from polyad.ir.tensors import Fail, Tensor, compute, perform
from polyad.shapes.atoms import Binary, floordiv, mod
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import Guard, Relation, at_least, decide, larger, may_be_a_size, pin, scope_of
from polyad.shapes.polynomial import Dim, Polynomial, Shape, atoms_of, product, substitute, symbols_of, terms_of


@dataclass(frozen=True)
class SizeValue(Primitive):
    """A size as a scalar. Python's ints never wrap round, so one that its type cannot hold raises."""

    size: Dim
    dtype: DType
    size_parameters = ("size",)

    def infer(self) -> ArrayType:
        return ArrayType((), self.dtype, weak=True)

    def failure(self, *_: int) -> OverflowError:
        advice = "Make it a float first, as in 1.0 * x.shape[0]"
        return OverflowError(f"the size {self.size} does not fit in {self.dtype}. {advice}.")

    def evaluate(self) -> NDArray:
        if self.dtype.kind in "iu" and abs(pin(self.size)) > np.iinfo(self.dtype).max:
            raise self.failure()
        return np.array(pin(self.size), self.dtype if self.dtype.kind in "iu" else float).astype(self.dtype)

    def lower(self) -> Tensor:
        exact = index_value(self.size)
        rough = convert(exact, dtypes.FLOAT64) if _is_modest(self.size) else _in_floats(self.size)
        if self.dtype.kind not in "iu":
            return compute((), lambda _: convert(rough, self.dtype))
        if self.dtype.itemsize < 8 or not _is_modest(self.size):
            is_beyond = apply("abs", rough).compare("ge", float(np.iinfo(self.dtype).max + 1))
            perform(Fail([compute((), lambda _: is_beyond), compute((), lambda _: exact)], [], self.failure, ()))
        return compute((), lambda _: convert(exact, self.dtype))


def _is_modest(dim: Dim) -> bool:
    """Whether it fits in a word for any arrays that fit in memory: it is linear, or counts the pairs of two axes."""
    sizes = (abs(c) < 1 << 20 if len(m) < 2 else abs(c) == 1 and len(set(m)) == len(m) == 2 for m, c in terms_of(dim))
    inner = (part for atom in atoms_of(dim) if isinstance(atom, Binary) for part in (atom.left, atom.right))
    return isinstance(dim, int) or (all(sizes) and all(map(_is_modest, inner)))


def _in_floats(dim: Dim) -> Expr:
    """The size, rounded but never wrapped."""

    def of_atom(atom: Dim) -> Expr:
        if not isinstance(atom, Binary) or _is_modest(atom):
            return convert(index_value(atom), dtypes.FLOAT64)
        left, right = _in_floats(atom.left), _in_floats(atom.right)
        if atom.name.isalpha():
            return apply(atom.name, left, right)
        # Where the dividend has wrapped round, neither is known.
        is_known = apply("abs", left).compare("lt", 2.0**63) & apply("abs", right).compare("lt", 2.0**63)
        return select(is_known, convert(index_value(atom), dtypes.FLOAT64), math.inf)

    terms = (math.prod(map(of_atom, m), start=constant(float(c), dtypes.FLOAT64)) for m, c in terms_of(dim))
    return functools.reduce(operator.add, terms, constant(0.0, dtypes.FLOAT64))


def size_value(size: Dim, dtype: DType = dtypes.INT64) -> Value:
    return literal(size, dtype, weak=True) if isinstance(size, int) else SizeValue(size, dtype)()


class _Showing(threading.local):
    # Show plain ints as `ObservedSize`s too, to find out whether a function can tell the difference.
    disguised = False
    # A custom rule is being traced late, and the sizes that it closed over are symbols again.
    late = False
    # A callback is running, for a call that may have other sizes than the one that was traced.
    in_callback = False


showing = _Showing()


def _nonzero(divisor: Dim) -> Dim:
    if not (at_least(divisor, 1) or at_least(-1, divisor) or decide(Guard(divisor, "!="))):
        raise ZeroDivisionError("integer division or modulo by zero")
    return divisor


def _power(base: Dim, exponent: Dim) -> Dim | None:
    return product([base] * exponent) if isinstance(exponent, int) and 0 <= exponent < 64 else None


def _shift(combine: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    """For a size without a value. One that has a value gives it up, and Python's int then has no limit."""

    def shift(dim: Dim, bits: Dim) -> Dim | None:
        has_value = isinstance(dim, int) or ((scope := scope_of(dim)) and scope.observed)
        return combine(dim, 1 << bits) if not has_value and isinstance(bits, int) and 0 <= bits < 63 else None

    return shift


def _magnitude(dim: Dim, limit: int) -> int:
    """A bound on every step of evaluating `dim`, if no symbol is above `limit`."""
    return sum(
        abs(coefficient)
        * math.prod(
            _magnitude(a.left, limit) + _magnitude(a.right, limit) if isinstance(a, Binary) else limit for a in m
        )
        for m, coefficient in terms_of(dim)
    )


def _fits_a_word(dim: Dim) -> bool:
    """Whether compiled code can evaluate this without overflow, where Python's ints would just grow."""
    for bits in (40, 30, 20, 15, 10):
        if _magnitude(dim, 1 << bits) < 1 << 62:
            scope = scope_of(dim)
            checked = bits < 40 and scope is not None and bool(scope.observed)
            return not checked or all(at_least(1 << bits, symbol) for symbol in symbols_of(dim))
    return isinstance(dim, int)


def _arithmetic(
    function: Callable[[Any, Any], Any], on_sizes: Callable[[Dim, Dim], Dim | None] | None = None
) -> tuple[Any, Any]:
    def combine(a: Any, b: Any) -> Any:
        if any(hasattr(type(x), "weak_type") for x in (a, b)):
            return NotImplemented  # An `Array` takes a size as it is.
        observed = ObservedSize in (type(a), type(b))
        # Python's int gives way to NumPy's, which is not weak.
        if on_sizes and all(isinstance(x, _WHOLE) and not (observed and isinstance(x, np.integer)) for x in (a, b)):
            result = on_sizes(as_dim(a), as_dim(b))
            if result is not None and (not observed or _fits_a_word(result)):
                return as_size(result)
        kind = "f" if function is operator.truediv or isinstance(a, float) or isinstance(b, float) else "i"
        return hooks.apply_to_sizes(function, kind, [x.stand_in() if type(x) is ObservedSize else x for x in (a, b)])

    return combine, lambda a, b: combine(b, a)


def _comparison(function: Callable[[Any, Any], Any], relation: Relation, sign: int = 1, offset: int = 0) -> Any:
    def compare(size: Size, other: Any) -> Any:
        if isinstance(other, _WHOLE) and _fits_a_word(difference := size.dim - as_dim(other)):
            return decide(Guard(difference * sign - offset, relation))
        if isinstance(other, Number | np.ndarray | Size):
            return function(pin(size.dim), other)
        return NotImplemented

    return compare


class Size:
    """A declared size, or one that depends on data."""

    __slots__ = ("_dim",)
    __array_priority__ = 100  # NumPy's operators defer to ours.

    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    @property
    def dim(self) -> Dim:
        return self._dim

    def stand_in(self, kind: str = "i") -> Any:
        """What takes this size's place in an operation that sizes do not have."""
        return hooks.apply_to_sizes(lambda x: x, kind, [self])

    __add__, __radd__ = _arithmetic(operator.add, operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul, operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, lambda a, b: floordiv(a, _nonzero(b)))
    __mod__, __rmod__ = _arithmetic(operator.mod, lambda a, b: mod(a, _nonzero(b)))
    __pow__, __rpow__ = _arithmetic(operator.pow, _power)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __and__, __rand__ = _arithmetic(operator.and_)
    __or__, __ror__ = _arithmetic(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift, _shift(operator.mul))
    __rshift__, __rrshift__ = _arithmetic(operator.rshift, _shift(floordiv))

    __eq__, __ne__ = _comparison(operator.eq, "=="), _comparison(operator.ne, "!=")
    __ge__, __gt__ = _comparison(operator.ge, ">="), _comparison(operator.gt, ">=", offset=1)
    __le__, __lt__ = _comparison(operator.le, ">=", -1), _comparison(operator.lt, ">=", -1, offset=1)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> int:
        return as_size(-self.dim)

    def __invert__(self) -> int:
        return as_size(-1 - self.dim)

    def __abs__(self) -> int:
        return as_size(larger(self.dim, -self.dim))

    def __pos__(self) -> Size:
        return self

    __floor__ = __ceil__ = __trunc__ = __pos__

    def __getattr__(self, name: str) -> Any:
        """On an object that it does not know, a ufunc such as `np.sqrt` calls the method of its own name."""
        if not isinstance(ufunc := vars(np).get(name), np.ufunc):
            raise AttributeError(f"a symbolic size has no attribute {name!r}")
        return lambda *others: ufunc(self.stand_in("f"), *others)

    def __bool__(self) -> bool:
        return decide(Guard(self.dim, "!="))

    def __index__(self) -> int:
        return pin(self.dim)

    def __hash__(self) -> int:
        return hash(pin(self.dim))

    def __repr__(self) -> str:
        return repr(self.dim)


class ObservedSize(Size):
    """A size whose value in this call is known. It passes for that int, and is that int once its trace ends."""

    __slots__ = ()
    __class__ = int  # type: ignore[assignment]

    @property
    def dim(self) -> Dim:
        scope = scope_of(self._dim)
        if showing.late or (scope.open if scope else showing.disguised):
            return self._dim
        if showing.in_callback and not (scope and scope.pins.keys() >= symbols_of(self._dim)):
            raise ShapeError(
                "a callback uses a size that it kept from tracing, and this call's size may differ. Pass the size to "
                "the callback as an argument, or take it with int(x.shape[0]) to trace once for each."
            )
        return substitute(self._dim, scope.observed) if scope else self._dim

    def stand_in(self, kind: str = "i") -> int:
        return pin(self.dim)

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        return Size.__pow__(self, exponent) if modulus is None else pow(self.stand_in(), exponent, modulus)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.stand_in(), digits) if digits else self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self.stand_in(), dtype)

    def __getattr__(self, name: str) -> Any:
        getattr(int, name)  # Asking for what an int lacks pins nothing.
        return getattr(self.stand_in(), name)

    def __format__(self, spec: str) -> str:
        return format(self.stand_in(), spec)

    def __repr__(self) -> str:
        return repr(self.stand_in())

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return int, (self.stand_in(),)


_WHOLE = (int, np.integer, Size)


def as_size(dim: Dim) -> int:
    """What users see of a size. It is typed as the int that it acts as."""
    if not isinstance(dim, Polynomial):
        return ObservedSize(dim) if showing.disguised else dim  # type: ignore[return-value]
    if (scope := scope_of(dim)) and scope.observed:
        scope.shown = True
        return ObservedSize(dim)  # type: ignore[return-value]
    return Size(dim)  # type: ignore[return-value]


def as_dim(size: Any) -> Dim:
    if isinstance(size, Size):
        return size.dim
    return size if isinstance(size, Polynomial) else operator.index(size)


def as_dims(sizes: Any) -> Shape:
    """A size, or a sequence of them."""
    several = isinstance(sizes, Iterable) and getattr(sizes, "ndim", 1) != 0
    return tuple(map(as_dim, sizes if several else (sizes,)))


def as_shape(sizes: Any) -> Shape:
    shape = as_dims(sizes)
    if not all(map(may_be_a_size, shape)):
        raise ShapeError(f"a shape has no negative sizes, but got {shape}")
    return shape
