"""A symbolic size as users' code sees it, in a traced `x.shape`.

Arithmetic with ints gives another size. Comparisons are decided. With anything else a size computes as the
weak integer array that holds it. It is no subclass of int, since `range` and NumPy would then bypass all this.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.primitive import Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value, literal
from polyad.shapes.atoms import floordiv, mod
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import Guard, Relation, at_least, decide, pin
from polyad.shapes.polynomial import Dim, Polynomial, Shape, product
from polyad.tensor.expressions import DType, convert, index_value
from polyad.tensor.tensors import Tensor, compute


@dataclass(frozen=True)
class SizeValue(Primitive):
    """A size as a scalar."""

    size: Dim
    dtype: DType

    def infer(self) -> ArrayType:
        return ArrayType((), self.dtype, weak=True)

    def evaluate(self) -> NDArray:
        return np.array(pin(self.size)).astype(self.dtype)

    def lower(self) -> Tensor:
        return compute((), lambda _: convert(index_value(self.size), self.dtype))


def size_value(size: Dim, dtype: DType = dtypes.INT64) -> Value:
    return literal(size, dtype, weak=True) if isinstance(size, int) else SizeValue(size, dtype)()


def _nonzero(divisor: Dim) -> Dim:
    if not (at_least(divisor, 1) or at_least(-1, divisor) or decide(Guard(divisor, "!="))):
        raise ZeroDivisionError("integer division or modulo by zero")
    return divisor


def _arithmetic(name: str, on_sizes: Callable[[Dim, Dim], Dim] | None) -> tuple[Callable[..., Any], ...]:
    def combine(a: Any, b: Any) -> Any:
        if on_sizes and isinstance(a, _WHOLE) and isinstance(b, _WHOLE):
            return as_size(on_sizes(as_dim(a), as_dim(b)))
        return getattr(operator, name)(*(x.as_array() if isinstance(x, Size) else x for x in (a, b)))

    return combine, lambda a, b: combine(b, a)


def _comparison(name: str, relation: Relation, sign: int = 1, offset: int = 0) -> Callable[[Any, Any], Any]:
    def compare(size: Size, other: Any) -> Any:
        if isinstance(other, _WHOLE):
            return decide(Guard((size.dim - as_dim(other)) * sign - offset, relation))
        if isinstance(other, float | np.floating):
            return getattr(operator, name)(int(size), other)
        return NotImplemented

    return compare


class Size:
    __slots__ = ("dim",)
    __array_priority__ = 100  # NumPy's operators defer to ours.

    def __init__(self, dim: Polynomial) -> None:
        self.dim = dim

    def as_array(self) -> Any:
        from polyad.core.array import Array

        return Array(size_value(self.dim, dtypes.default("i")))

    __add__, __radd__ = _arithmetic("add", operator.add)
    __sub__, __rsub__ = _arithmetic("sub", operator.sub)
    __mul__, __rmul__ = _arithmetic("mul", operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv", lambda a, b: floordiv(a, _nonzero(b)))
    __mod__, __rmod__ = _arithmetic("mod", lambda a, b: mod(a, _nonzero(b)))
    __truediv__, __rtruediv__ = _arithmetic("truediv", None)
    _power, __rpow__ = _arithmetic("pow", None)

    __eq__, __ne__ = _comparison("eq", "=="), _comparison("ne", "!=")
    __ge__, __gt__ = _comparison("ge", ">="), _comparison("gt", ">=", offset=1)
    __le__, __lt__ = _comparison("le", ">=", -1), _comparison("lt", ">=", -1, offset=1)

    def __pow__(self, other: Any) -> Any:
        return (
            as_size(product([self.dim] * other)) if type(other) is int and other >= 0 else self._power(other)
        )

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> int:
        return as_size(-self.dim)

    def __pos__(self) -> Size:
        return self

    def __bool__(self) -> bool:
        return decide(Guard(self.dim, "!="))

    def __index__(self) -> int:
        return pin(self.dim)

    def __hash__(self) -> int:
        return hash(pin(self.dim))

    def __repr__(self) -> str:
        return repr(self.dim)


_WHOLE = (int, np.integer, Size)


def as_size(dim: Dim) -> int:
    """What users see of a size. It is typed as the int that it acts as."""
    return Size(dim) if isinstance(dim, Polynomial) else dim  # type: ignore[return-value]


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
    if any(at_least(dim, 0) is False for dim in shape):
        raise ShapeError(f"a shape has no negative sizes, but got {shape}")
    return shape
