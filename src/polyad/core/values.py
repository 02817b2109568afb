"""Immutable values: what primitives, rules, traces and tapes work with. Users hold them through `Array`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from polyad.core.ledger import record_loan
from polyad.core.types import ArrayType
from polyad.ir.expressions import DType
from polyad.shapes.polynomial import Shape

NDArray: TypeAlias = "np.ndarray[Any, Any]"


class Value:
    __slots__ = ("type",)
    type: ArrayType

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    def peek(self, numbers: bool) -> NDArray:
        """A tracer's contents, for Python. With `numbers`, Python will compute with them and not just branch."""
        raise NotImplementedError

    if TYPE_CHECKING:  # See `core.hooks.add_operators`. They do not promote.

        def __add__(self, other: Value | float) -> Value: ...
        def __radd__(self, other: float) -> Value: ...
        def __sub__(self, other: Value | float) -> Value: ...
        def __rsub__(self, other: float) -> Value: ...
        def __mul__(self, other: Value | float) -> Value: ...
        def __rmul__(self, other: float) -> Value: ...
        def __truediv__(self, other: Value | float) -> Value: ...
        def __rtruediv__(self, other: float) -> Value: ...
        def __and__(self, other: Value) -> Value: ...
        def __or__(self, other: Value) -> Value: ...
        def __lt__(self, other: Value | float) -> Value: ...
        def __le__(self, other: Value | float) -> Value: ...
        def __gt__(self, other: Value | float) -> Value: ...
        def __ge__(self, other: Value | float) -> Value: ...
        def __neg__(self) -> Value: ...
        def __invert__(self) -> Value: ...


class Concrete(Value):
    """Numbers in a NumPy array that nobody writes to."""

    __slots__ = ("data", "weak")

    def __init__(self, data: NDArray, weak: bool = False) -> None:
        self.data, self.weak = data, weak
        self.type = tuple.__new__(ArrayType, (data.shape, data.dtype, weak))  # A quarter faster than the call.


class Literal(Concrete):
    """A scalar that was written in the code. It is compiled in, where other values become arguments."""

    __slots__ = ()


class Borrowed(Concrete):
    """The user's own NumPy array, or a view of it. It must be copied to outlive the current call."""

    __slots__ = ()


class Computed(Concrete):
    """A result of compiled code. Native code fills in `data` and `weak`, and the type is left till needed."""

    __slots__ = ()

    @property
    def type(self) -> ArrayType:  # type: ignore[override]
        return ArrayType(self.data.shape, self.data.dtype, self.weak)


class Resident(Concrete):
    """Numbers on a device, which may still be computing them. Reading `data` waits, and copies them to the host."""

    __slots__ = ("device",)
    device: Any
    exist: ClassVar[bool] = False  # Whether there is such a device yet. Till then nothing need look for them.

    def is_ready(self) -> bool:
        raise NotImplementedError

    def wait(self) -> None:
        raise NotImplementedError


class Tangent(Concrete):
    """A tangent or cotangent outside `jit`, with what `polyad.absence` knows of it until its derivative is `over`."""

    __slots__ = ("depth", "over", "present", "value")

    def __init__(self, value: Value, depth: int, present: Value | None, over: list[bool] | None) -> None:
        self.value, self.depth, self.present, self.over = value, depth, present, over
        self.type, self.weak = value.type, value.type.weak

    @property
    def data(self) -> NDArray:  # type: ignore[override]
        return contents(self.value)


def literal(number: Any, dtype: DType, weak: bool = False) -> Literal:
    return Literal(np.array(number, dtype), weak)


def unmasked(x: Any) -> NDArray:
    """`np.asarray`, except that it raises where that would drop a mask without a word."""
    data, parts = np.asarray(x), [x]  # First, since it refuses lists that nest without end.
    while data is not x and parts:
        if isinstance(part := parts.pop(), list | tuple):
            parts += () if {int, float}.issuperset(map(type, part)) else part
        elif type(part) is not np.ndarray and isinstance(part, np.ndarray) and isinstance(part, np.ma.MaskedArray):
            raise TypeError("masked arrays are not supported, as the mask would be lost; use x.filled(value)")
    return data


def owned(value: Value) -> Value:
    if type(value) is not Borrowed:
        return value
    record_loan(copy := Concrete(value.data.copy(), value.weak), value.data)
    return copy


def contents(value: Value, numbers: bool = True) -> NDArray:
    return value.data if isinstance(value, Concrete) else value.peek(numbers)
