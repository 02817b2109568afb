"""Picking arguments out of a call, and checking trees against each other."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from polyad.core.array import Array, borrow
from polyad.core.dtypes import promote
from polyad.core.origins import inherit
from polyad.core.types import ArrayType
from polyad.core.values import Value, owned
from polyad.diagnostics.source import is_ours
from polyad.primitives.elementwise import convert
from polyad.settings import config
from polyad.shapes.errors import ShapeError
from polyad.trees import PARAMETERS, Structure, converted, flatten, leaf_names, leaves_like

F = TypeVar("F", bound=Callable[..., Any])


def check_callable(transformation: str, function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{transformation} takes a function, but got {function!r}")


def wraps(function: Any) -> Callable[[F], F]:
    """Take a function's name and documentation, but not its attributes, which may be a `jit`'s own state."""
    is_named = isinstance(getattr(function, "__name__", ""), str)  # An object may answer to any attribute.
    assigned = functools.WRAPPER_ASSIGNMENTS if is_named else ()
    return functools.partial(functools.update_wrapper, wrapped=function, assigned=assigned, updated=())  # type: ignore[return-value]


def as_positions(numbers: int | Iterable[int] | None) -> tuple[int, ...]:
    if numbers is None or type(numbers) is int:
        return () if numbers is None else (numbers,)
    return tuple(map(operator.index, numbers if isinstance(numbers, Iterable) else [numbers]))


def resolve_positions(what: str, numbers: Sequence[int], count: int) -> list[int]:
    if numbers and not -count <= min(numbers) <= max(numbers) < count:
        raise TypeError(f"{what} is {tuple(numbers)}, but the function was called with {count} positional arguments")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{what} is {tuple(numbers)}, which names an argument twice")
    return positions


def of_chosen(
    function: Callable[..., Any], positions: Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> Callable[..., Any]:
    """The function of the arguments at `positions` alone, with the others fixed."""

    def partial(*chosen: Any) -> Any:
        trees = [args[k] for k in positions]
        if {Array}.issuperset(map(type, chosen)):
            inherit(chosen, trees)
        else:
            handles, leaves = (flatten(x, view=PARAMETERS, tied=True)[0] for x in (chosen, trees))
            inherit(handles, leaves)
        if len(args) == 1 == len(chosen) and not kwargs:
            return function(*chosen)
        given = dict(zip(positions, chosen, strict=True))
        merged = [given[k] if k in given else passed_on(argument) for k, argument in enumerate(args)]
        return function(*merged, **{name: passed_on(argument) for name, argument in kwargs.items()})

    return partial


def passed_on(argument: Any) -> Any:
    """An argument that is not transformed. An array, NumPy's too, gets a handle that the function may assign to.

    A program for JAX gets its NumPy array itself, and may test for that.
    """
    if type(argument) is tuple:
        return tuple(map(passed_on, argument))
    numeric = type(argument) is np.ndarray and argument.dtype.kind in "biufc" and argument.dtype.char not in "gG"
    if (not numeric or config.follows_jax) and type(argument) is not Array:
        return argument
    inherit([handle := Array(borrow(argument))], [argument])
    return handle


def positional_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def function_name(function: Any) -> str:
    """For a message. A function of the user's comes with the line that defines it."""
    inner = inspect.unwrap(function)
    if isinstance(inner, functools.partial):
        return function_name(inner.func)
    code = getattr(inner, "__code__", None)
    name = getattr(inner, "__name__", "<lambda>").replace("<lambda>", "the function")
    return name if code is None or is_ours(code) else f"{name} ({code.co_filename}:{code.co_firstlineno})"


def argument_name(names: Sequence[str], position: int) -> str:
    return names[position] if position < len(names) else f"args[{position}]"


def matching(tree: Any, structure: Structure, types: Sequence[ArrayType], name: str, other: str) -> list[Value]:
    """The leaves of `tree`, which must be like those of `other`. Weak ones take the other's dtype."""
    return matching_leaves(leaves_like(structure, tree, name, other), structure, types, name, other)


def matching_leaves(
    leaves: Sequence[Any], structure: Structure, types: Sequence[ArrayType], name: str, other: str
) -> list[Value]:
    values: list[Value] = []
    for position, (leaf, type) in enumerate(zip(leaves, types, strict=True)):
        values.append(value := owned(converted(leaf, borrow, lambda: leaf_names(structure, name)[len(values)])))
        if value.type.weak and promote((value.dtype, True), (type.dtype, False))[0] == type.dtype:
            values[position] = value = convert(value, type.dtype, type.weak)
        if not value.type.matches(type):
            ours, theirs = (leaf_names(structure, root)[position] for root in (name, other))
            raise ShapeError(f"{ours} is {value.type}, but must be like {theirs}, which is {type}")
    return values
