"""Statements that NumPy does in place, such as `total += x` and `y.sort()`.

An `Array` is a handle on an immutable value, so `a += b` usually just binds the name to a new one, as in JAX. The two
meanings differ only for another name of the old array. But if nothing reads the result, another name is all that the
statement can be for. So the caller's bytecode is asked, and then the handle itself gets the new value.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from polyad.core.array import Array
from polyad.core.config import config
from polyad.core.source import is_ours
from polyad.core.tracebacks import caller_of
from polyad.numpy.updates import why_not_assignable

_ENDS = "RETURN", "RAISE", "RERAISE"
_ALWAYS_JUMPS = "JUMP_FORWARD", "JUMP_BACKWARD"


class Statement(NamedTuple):
    """Whether its result is never read, and whether it updates a parameter of the function."""

    is_unread: bool = False
    is_of_parameter: bool = False


def _names(instruction: dis.Instruction) -> tuple[Any, ...]:
    """Newer Pythons join two loads or stores in one instruction."""
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)


def _stores(instruction: dis.Instruction, name: str) -> bool:
    count = instruction.opname.count("STORE_")
    return not instruction.opname.endswith(("ATTR", "SUBSCR", "SLICE")) and name in _names(instruction)[:count]


def _loads(instruction: dis.Instruction, name: str) -> bool:
    count = instruction.opname.count("LOAD_")
    is_variable = count and not instruction.opname.endswith(("ATTR", "METHOD", "CONST"))
    return bool(is_variable) and name in _names(instruction)[-count:]


def _start(instruction: dis.Instruction) -> tuple[Any, Any]:
    return (instruction.positions.lineno, instruction.positions.col_offset) if instruction.positions else (None, None)


def _is_loop_variable(code: Sequence[dis.Instruction], name: str) -> bool:
    in_target = False
    for instruction in code:
        if in_target and _stores(instruction, name):
            return True
        is_part = instruction.opname.startswith(("UNPACK", "STORE", "EXTENDED_ARG"))
        in_target = instruction.opname == "FOR_ITER" or (in_target and is_part)
    return False


def _is_read_after(code: Sequence[dis.Instruction], store: int, name: str) -> bool:
    """Whether some path reads the name before it is bound again. A further update in place is no reading."""
    outlives = not code[store].opname.startswith("STORE_FAST") and not _is_loop_variable(code, name)
    updates = {_start(step) for step in code if step.opname == "BINARY_OP" and step.argrepr.endswith("=")}
    places = {step.offset: k for k, step in enumerate(code)}
    remaining, seen = [store + 1], set[int]()
    while remaining:
        if (k := remaining.pop()) in seen:
            continue
        seen.add(k)
        step = code[k]
        if _stores(step, name) and _start(step) not in updates:
            continue
        is_update = _start(step) in updates and _names(step)[0] == name
        if (_loads(step, name) and not is_update) or (outlives and step.opname.startswith(_ENDS)):
            return True
        if step.opcode in dis.hasjrel:
            remaining.append(places[step.argval])
        if not step.opname.startswith(_ENDS + _ALWAYS_JUMPS):
            remaining.append(k + 1)
    return _loads(code[store], name)


@functools.lru_cache(1 << 10)
def _statement(code: CodeType, offset: int) -> Statement:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG" or step.is_jump_target]
    # While a call runs, its frame may point at the instruction that prepares it, or just beyond it.
    here = max(k for k, step in enumerate(steps) if step.offset <= offset)
    here += steps[here].opname == "PRECALL"
    after, name = steps[here + 1], _names(steps[here + 1])[0]
    if steps[here].opname.startswith("CALL"):
        return Statement(is_unread=after.opname == "POP_TOP")
    if steps[here].opname != "BINARY_OP" or not _stores(after, name):
        return Statement()
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return Statement(not _is_read_after(steps, here + 1, name), name in parameters)


def _running(frame: FrameType | None) -> Statement | None:
    """None where updates have JAX's meaning alone."""
    if frame is None or is_ours(frame.f_code) or config.follows_jax:
        return None
    return _statement(frame.f_code, frame.f_lasti)


def _assigned(x: Array, result: Array, shown: str) -> Array:
    if reason := why_not_assignable(x):
        raise TypeError(f"nothing reads the result of {shown}, so it is meant to change the array. But it {reason}")
    x._value = result._value
    return x


def augmented(operator: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    """The method behind `x += y`, given the one behind `x + y`."""

    def update(x: Array, y: Any) -> Any:
        result, statement = operator(x, y), _running(caller_of(sys._getframe()))
        if statement is None or type(result) is not Array:
            return result
        is_assignable = not why_not_assignable(x)
        # NumPy's scalars are immutable, so an unread update of one may be just a spare line.
        if statement.is_unread and (x.ndim or is_assignable):
            return _assigned(x, result, "this update")
        return _assigned(x, result, "") if x.ndim and is_assignable and hasattr(x, "_of_numpy") else result

    return update


def sorting(sort: Callable[..., Array]) -> Callable[..., Array]:
    """`x.sort()` gives a sorted array, as in JAX. As a statement it sorts `x`, as in NumPy."""

    @functools.wraps(sort)
    def method(x: Array, *args: Any, **kwargs: Any) -> Array:
        result, statement = sort(x, *args, **kwargs), _running(caller_of(sys._getframe()))
        return _assigned(x, result, "sort()") if statement and statement.is_unread else result

    return method


def rebinds(frame: FrameType, target: np.ndarray[Any, Any], is_traced: bool) -> bool:
    """Whether `target += x` is to bind the name to an `Array`. If not, NumPy can write in place."""
    if (statement := _running(frame)) is None:
        return True
    if is_traced and (statement.is_unread or statement.is_of_parameter):
        raise TypeError(
            f"a NumPy array of shape {target.shape} cannot hold a traced value, so whoever else has it would miss "
            "this update. Write a = a + x and return it, or make the array with pnp.zeros or np.zeros_like(x)."
        )
    return is_traced


def as_numpy_would_give(result: Any) -> Any:
    """A traced result of one of NumPy's own functions stands for an `ndarray`, and is always updated in place."""
    if type(result) is Array:
        result._of_numpy = True
    return result
