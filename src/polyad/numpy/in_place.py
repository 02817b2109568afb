"""Statements that NumPy does in place, such as `total += x` and `y.sort()`.

An `Array` is a handle on an immutable value, so `a += b` usually just binds the name to a new one, as in JAX. The two
meanings differ only for another name of the old array. The handle itself gets the new value if it stands for an
`ndarray`, or if nothing reads the result, since another name is then all that the statement can be for.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.core.origins import Origin, derived, inherit, mark, origin_of, stands_for_numpy
from polyad.core.types import same_size
from polyad.core.values import literal
from polyad.diagnostics.source import is_ours
from polyad.diagnostics.tracebacks import caller_of
from polyad.numpy.statements import Statement, statement_at
from polyad.numpy.updates import why_not_assignable
from polyad.primitives.elementwise import convert
from polyad.settings import config
from polyad.shapes.errors import ShapeError

# Without axes, what NumPy's functions give is an immutable scalar, unless their names end so.
_MAKE_ARRAYS = "_like", "copy", "array"


def _is_users(frame: FrameType | None) -> bool:
    """If not, updates have JAX's meaning alone."""
    return frame is not None and not is_ours(frame.f_code) and not config.follows_jax


def _running(frame: FrameType | None) -> Statement | None:
    return statement_at(frame.f_code, frame.f_lasti) if frame and _is_users(frame) else None


def _misfit(x: Array, result: Array) -> Exception | None:
    """What NumPy raises if the result cannot be written into `x`."""
    old, new = x._value.type, result._value.type
    advice = "Write a = a + x for a += x to get a new array."
    if old.ndim != new.ndim or not all(map(same_size, old.shape, new.shape)):
        return ShapeError(f"an update in place cannot change the shape of {old} to that of {new}. {advice}")
    if not np.can_cast(new.dtype, old.dtype, "same_kind") and not {old.kind, new.kind} <= {"f"}:
        return TypeError(f"an update in place cannot cast its {new.dtype} result to {old.dtype}. {advice}")
    return None


def _assigned(x: Array, result: Array, shown: str) -> Array:
    if reason := why_not_assignable(x):
        raise TypeError(f"nothing reads the result of {shown}, so it is meant to change the array. But it {reason}")
    if error := _misfit(x, result):
        raise error
    x._value = result._value if result.dtype == x.dtype else convert(result._value, x.dtype, x.weak_type)
    return x


def _changes(x: Array, result: Array, statement: Statement) -> bool:
    """Whether `x += y` is to change the handle."""
    function = origin_of(x).function
    if not x.ndim:  # Scalars are immutable in NumPy too, so an unread update of one may be just a spare line.
        is_meant = (statement.is_unread and statement.is_of_loop_variable) or function.endswith(_MAKE_ARRAYS)
        return is_meant and not why_not_assignable(x)
    if statement.is_unread:
        return True
    if why_not_assignable(x) or not stands_for_numpy(x):
        return False
    # What NumPy would refuse is written for JAX, unless it updates what NumPy itself made.
    return bool(function) or not _misfit(x, result)


def augmented(operator: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    """The method behind `x += y`, given the one behind `x + y`."""

    def update(x: Array, y: Any) -> Any:
        result, statement = operator(x, y), _running(caller_of(sys._getframe()))
        if statement is None or type(result) is not Array:
            return result
        if _changes(x, result, statement):
            return _assigned(x, result, "this update")
        if x.ndim:
            inherit([result], [x])
            return result
        return derived(result, x, y)  # For a scalar, NumPy too computes `x + y`.

    return update


def sorting(sort: Callable[..., Array]) -> Callable[..., Array]:
    """`x.sort()` gives a sorted array, as in JAX. As a statement it sorts `x`, as in NumPy."""

    @functools.wraps(sort)
    def method(x: Array, *args: Any, **kwargs: Any) -> Array:
        result, statement = sort(x, *args, **kwargs), _running(caller_of(sys._getframe()))
        return _assigned(x, result, "sort()") if statement and statement.is_unread else result

    return method


def with_origin(result: Any, *operands: Any) -> Any:
    """For an operator or method to return. Our own functions give our own arrays, however they compute them."""
    return derived(result, *operands) if _is_users(caller_of(sys._getframe(1))) else result


def keeping_origin(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that gives an `ndarray` for an `ndarray`."""

    @functools.wraps(function)
    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        result = function(self, *args, **kwargs)
        return with_origin(result, self) if hasattr(self, "_origin") else result

    return method


def as_numpy_would_give(result: Any, function: str) -> Any:
    """A traced result of one of NumPy's own functions stands for an `ndarray`."""
    return mark(result, Origin(True, function=function))


@functools.cache
def _references_to_one_name() -> Any:
    """How many references `into_numpy` finds to an array that has one name, which depends on Python and NumPy.

    It knows this function's update, and answers that with the count.
    """
    alone: Any = np.zeros(1)
    alone += Array(literal(0, alone.dtype))
    return alone


def _may_be_lent(x: Any, caller: FrameType | None) -> bool:
    """From Python 3.14, a parameter may borrow the reference of one of the caller's variables."""
    return sys.version_info >= (3, 14) and caller is not None and any(x is y for y in caller.f_locals.values())


def into_numpy(frame: FrameType, operator: Callable[..., Any], operands: tuple[Any, ...], is_traced: bool) -> Any:
    """What `a += x` binds the name to if `a` is NumPy's, or None if NumPy can write in place."""
    target, x = operands
    references = sys.getrefcount(target)
    if frame.f_code is _references_to_one_name.__wrapped__.__code__:
        return references + statement_at(frame.f_code, frame.f_lasti).is_borrowed
    if (statement := _running(frame)) is None:
        return operator(target, x)
    if not is_traced:
        return None
    is_shared = (
        references + statement.is_borrowed > _references_to_one_name()
        or (target.base is not None and sys.getrefcount(target.base) > 2)
        or (statement.is_of_parameter and _may_be_lent(target, frame.f_back))
    )
    if is_shared and (statement.is_unread or statement.is_of_parameter):
        raise TypeError(
            f"a NumPy array of shape {target.shape} cannot hold a traced value, so whoever else has it would miss "
            "this update. Write a = a + x and return it, or make the array with pnp.zeros or np.zeros_like(x)."
        )
    return mark(operator(target, x), Origin(True))
