"""Functions of arrays that take a `Ragged` too.

A `Ragged` stands for an array of shape `(rows, length, *trailing)` whose second size differs by row, and NumPy's rules
for axes and broadcasting apply to that shape. Its values have the first two axes merged. So an elementwise function
runs on the values as it is, and so does a reduction that takes both of those axes or neither.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from polyad.api.ragged import Ragged, checked, common_layout, holding, owners_of
from polyad.api.vmap import vmap
from polyad.core.array import Array, as_value
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary, without_boundary
from polyad.lax.operands import many_axes
from polyad.primitives.gather import taken
from polyad.primitives.views import broadcast_to, reshape
from polyad.shapes.errors import ShapeError
from polyad.trees.instances import is_array_like

F = TypeVar("F", bound=Callable[..., Any])


def _shown(rows: Ragged) -> str:
    return f"({', '.join(map(str, [rows.lengths.shape[0], 'ragged', *rows.values.shape[1:]]))})"


def _beside(rows: Ragged, x: Any) -> Any:
    """What broadcasts against the values as `x` does against the rows."""
    if type(x) is Ragged:
        if x.ndim != rows.ndim:
            raise ShapeError(
                f"cannot broadcast Ragged arrays of shapes {_shown(rows)} and {_shown(x)}. "
                "Give the one with fewer axes another, with rows[..., None]."
            )
        return x.values
    if not is_array_like(x) or (value := as_value(x)).ndim < rows.ndim - 1:
        return x
    count, length, *trailing = (1,) * (rows.ndim - value.ndim) + value.shape
    if value.ndim > rows.ndim or length != 1 or (count != 1 and not same_size(count, as_value(rows.lengths).shape[0])):
        raise ShapeError(
            f"cannot broadcast shape {value.shape} against a Ragged of shape {_shown(rows)}. One value per row needs "
            "an axis of size 1 in place of the ragged one: write x[:, None], or reduce with keepdims=True."
        )
    value = reshape(value, (count, *trailing))
    if count == 1:
        return Array(value)
    values, lengths = checked(rows.values, rows.lengths)
    return Array(taken(value, owners_of(lengths, values.shape[0])))


def by_element(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """An elementwise function of operands of which some are `Ragged`."""
    rows = common_layout([x for x in (*args, *kwargs.values()) if type(x) is Ragged])
    result = function(*(_beside(rows, x) for x in args), **{name: _beside(rows, x) for name, x in kwargs.items()})
    return tuple(holding(rows, part) for part in result) if isinstance(result, tuple) else holding(rows, result)


def _like(rows: Ragged, x: Any) -> Ragged:
    def spread(values: Any, other: Any) -> Array:
        return Array(broadcast_to(as_value(other), as_value(values).shape))

    result: Ragged = by_element(spread, rows, x)
    return result


def _with_leading_axis(x: Value) -> Array:
    return Array(reshape(x, (1, *x.shape)))


def by_axes(function: Callable[..., Array], /, *args: Any, **kwargs: Any) -> Any:
    """A reduction of a `Ragged`. That of each row is the function's own, also if the row is empty."""
    options = inspect.signature(function).bind(*args, **kwargs).arguments
    if type(rows := options.pop("a")) is not Ragged:
        raise TypeError(f"{function.__name__} takes a Ragged as an option only if it reduces one")
    axes = many_axes(options.pop("axis", None), rows.ndim)
    if 0 in axes and 1 not in axes:
        raise ShapeError(
            f"{function.__name__}: rows of different lengths cannot be combined along axis 0. Use axis=1 for a result "
            "per row, axis=(0, 1) for one over all rows, or to_padded() first."
        )
    paired = {name: _like(rows, options.pop(name)) for name in ("where", "mean") if options.get(name) is not None}
    reduce = functools.partial(function, axis=tuple(axis - 1 for axis in axes if axis), **options)
    if 1 in axes and 0 not in axes:
        return vmap(lambda row, others: reduce(row, **others))(rows, paired)
    result = reduce(rows.values, **{name: x.values for name, x in paired.items()})
    if 0 not in axes:
        return holding(rows, result)
    return _with_leading_axis(result._value) if options.get("keepdims") else result


def _taking_rows(way: Callable[..., Any], function: F) -> F:
    function = without_boundary(function)

    def choose(args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[..., Any]:
        is_ragged = Ragged in map(type, args) or (kwargs and Ragged in map(type, kwargs.values()))
        return functools.partial(way, function) if is_ragged else function

    return boundary(function, choose)


def on_elements(function: F) -> F:
    """In place of `boundary`, for a function that acts element by element on arrays that broadcast."""
    return _taking_rows(by_element, function)


def on_axes(function: F) -> F:
    """In place of `boundary`, for a reduction of its argument `a` over `axis`."""
    return _taking_rows(by_axes, function)
