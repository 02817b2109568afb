"""From users' arguments to stacks of matrices, in a dtype that LAPACK has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from polyad.core.array import Array
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.lax.operands import promoted
from polyad.primitives.elementwise import convert
from polyad.primitives.support import broadcast_shapes
from polyad.primitives.views import broadcast_to
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim


def floats(who: str, *arrays: Any) -> list[Value]:
    """This and the next three take values as well as arrays."""
    values = promoted(*(Array(x) if isinstance(x, Value) else x for x in arrays), inexact=True)
    if values[0].dtype.itemsize < 4:
        raise TypeError(f"{who} needs single or double precision, but got {values[0].type}; use astype(pnp.float32)")
    return [convert(x, x.dtype) for x in values]


def matrices(who: str, a: Any) -> Value:
    (x,) = floats(who, a)
    if x.ndim < 2:
        raise ShapeError(f"{who} takes a matrix or a stack of them, but got {x.type}")
    return x


def squares(who: str, a: Any) -> Value:
    """Both sides get one name, if they were symbols that have been found equal."""
    x = matrices(who, a)
    if not same_size(*x.shape[-2:]):
        raise ShapeError(f"{who} takes square matrices, but got {x.type}")
    return broadcast_to(x, (*x.shape[:-1], x.shape[-2]))


def with_rows(who: str, b: Any, count: Dim, a: Value) -> Value:
    """`b`, as matrices that have as many rows as `a` needs."""
    x = matrices(who, b)
    if not same_size(x.shape[-2], count):
        raise ShapeError(f"{who}: a matrix of shape {a.shape} needs {count} rows beside it, but got {x.shape[-2]}")
    return broadcast_to(x, (*x.shape[:-2], count, x.shape[-1]))


def in_one_batch(who: str, *stacks: Value) -> list[Value]:
    batch = broadcast_shapes(f"the batches of {who}", *(x.shape[:-2] for x in stacks))
    return [broadcast_to(x, batch + x.shape[-2:]) for x in stacks]


def arrays(values: Iterable[Value]) -> tuple[Array, ...]:
    return tuple(map(Array, values))
