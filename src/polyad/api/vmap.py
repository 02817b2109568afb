"""`vmap`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from polyad import trees
from polyad.api.pickling import picklable
from polyad.api.ragged import Ragged
from polyad.api.rows import Rows, holds_ragged, is_ragged, map_to_ragged, ragged_outputs
from polyad.core import dtypes
from polyad.core.array import Array, borrow
from polyad.core.axes import NamedAxis, Ranks, within_axes
from polyad.core.lists import chop
from polyad.core.origins import inherit
from polyad.core.primitive import Batched
from polyad.core.program import Equation, Program
from polyad.core.size import as_shape
from polyad.core.trace import context
from polyad.core.types import same_size
from polyad.core.values import Value, owned
from polyad.dispatch.arguments import check_callable, passed_on, wraps
from polyad.primitives.views import Iota, mapped, move_axis
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim
from polyad.transforms.batch import replay_batched, stage_example
from polyad.trees import Structure, leaf_names, to_values
from polyad.trees.instances import is_instance


def _resolve(axis: Any, ndim: int, what: str, name: Callable[[], str]) -> int:
    if not hasattr(axis, "__index__"):
        raise TypeError(f"vmap: {what} holds integers and None, but is {axis!r} for {name()}")
    if not -ndim <= operator.index(axis) < ndim:
        raise ShapeError(f"vmap: {what} is {axis} for {name()}, which has {ndim} dimensions")
    return operator.index(axis) % ndim


def _check_rows_first(axis: Any, what: str, name: Callable[[], str]) -> None:
    if axis != 0:
        raise ShapeError(f"vmap: {what} is {axis} for {name()}, but the rows of a Ragged lie along axis 0")


def _common_size(sizes: Mapping[int, Dim], axis_size: Any, name: Callable[[int], str]) -> Dim:
    every = [*sizes.values(), *(() if axis_size is None else as_shape(axis_size))]
    if not every:
        raise ValueError("vmap needs an argument with an axis to map over, or axis_size")
    if not all(same_size(size, every[0]) for size in every):
        listing = zip([*map(name, sizes), "axis_size"], every, strict=False)
        raise ShapeError(f"vmap: the mapped axes differ in size: {', '.join(f'{n} has {s}' for n, s in listing)}")
    return every[0]


def _unmapped_objects(in_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[int]:
    """The identities of the objects that can be passed on as they are."""
    leaves, structure = trees.containers(args, is_ragged)
    if not any(map(is_instance, leaves)):
        return set()
    entries, outline = trees.containers(in_axes, lambda x: x is None)
    axes = trees.spread(outline.unflatten(None if x is None else 0 for x in entries), structure, "vmap: in_axes")
    sliced = [x for x, axis in zip(leaves, axes, strict=True) if axis is not None] + trees.containers(kwargs)[0]
    return {id(x) for x in leaves if is_instance(x)}.difference(map(id, sliced))


def _placed(size: Dim, output: Batched | Ragged, axis: Any, name: Callable[[], str]) -> Array | Ragged:
    if isinstance(output, Ragged):
        _check_rows_first(axis, "out_axes", name)
        return output
    if axis is not None:
        value = mapped(size, output)
        return Array(move_axis(value, 0, _resolve(axis, value.ndim, "out_axes", name)))
    if output.mapped:
        raise ValueError(f"vmap: out_axes is None for {name()}, but it depends on a mapped argument")
    return Array(output.value)


class Batch:
    """The arguments of one call, sorted into those that are sliced and those that are shared."""

    result: Structure

    def __init__(self, in_axes: Any, axis_size: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        whole = _unmapped_objects(in_axes, args, kwargs)
        self._leaves, self._structure = leaves, structure = trees.flatten(
            (args, kwargs), lambda x: is_ragged(x) or id(x) in whole, tied=True, root="arguments"
        )
        positional, named = structure.children()
        axes = trees.spread(in_axes, positional, "vmap: in_axes") + [0] * named.num_leaves

        def name(position: int) -> str:
            return (leaf_names(positional, "args") + leaf_names(named, "kwargs"))[position]

        sliced: dict[int, Value] = {}
        ragged: dict[int, Ragged] = {}
        for k, axis in enumerate(axes):
            if axis is not None and is_ragged(leaves[k]):
                _check_rows_first(axis, "in_axes", functools.partial(name, k))
                ragged[k] = leaves[k]
            elif axis is not None:
                value = owned(trees.converted(leaves[k], borrow, functools.partial(name, k)))
                sliced[k] = move_axis(value, _resolve(axis, value.ndim, "in_axes", functools.partial(name, k)), 0)
        self._sliced, self._places, self._rows = list(sliced.values()), [*sliced, *ragged], Rows(list(ragged.values()))
        along = sliced | {k: borrow(x.lengths) for k, x in ragged.items()}
        self.size = _common_size({k: x.shape[0] for k, x in along.items()}, axis_size, name)

    def example(
        self, fun: Callable[..., Any], axis_name: Hashable | None, ranks: Ranks | None = None
    ) -> tuple[Callable[..., list[Value]], list[Batched]]:
        """The function of one slice of each of some arrays, and those. With a name, the last counts the slices."""
        numbers = [] if axis_name is None else [Iota(self.size, dtypes.INT32)()]

        def run(*slices: Value) -> list[Value]:
            own, rows, number = chop(slices, len(self._sliced), len(self._rows.arrays))
            given = dict(zip(self._places, map(Array, [*own, *self._rows.current(rows)]), strict=True))
            inherit(given.values(), (self._leaves[k] for k in given))
            leaves = (given[k] if k in given else passed_on(leaf) for k, leaf in enumerate(self._leaves))
            args, kwargs = self._structure.unflatten(leaves)
            with within_axes((*context.axes, *(NamedAxis(axis_name, self.size, x, ranks) for x in number))):
                outputs, self.result = to_values(fun(*args, **kwargs), "result", tied=True)
            return outputs

        return run, [Batched(x, True) for x in (*self._sliced, *self._rows.arrays, *numbers)]

    def results(
        self,
        program: Program,
        inputs: list[Batched],
        out_axes: Any,
        apart: Callable[[Equation], bool] = lambda _: False,
    ) -> Any:
        """What the program of one example gives for all."""
        result, size = self.result, self.size
        if holds_ragged(result):
            raise ShapeError("vmap: the function returns a Ragged, and those cannot be stacked. Return its values.")
        outputs = (
            map_to_ragged(program, size, inputs, self._rows.layouts)
            if any(ragged_outputs(program))
            else replay_batched(program, size, inputs, apart)
        )
        called = lambda position: leaf_names(result, "result")[position]
        return result.unflatten(
            _placed(size, outputs[k], axis, functools.partial(called, k))
            for k, axis in enumerate(trees.spread(out_axes, result, "vmap: out_axes"))
        )


@picklable
def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Hashable | None = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """A function that applies `fun` to each slice of its arguments, and stacks the results.

    `in_axes` and `out_axes` are an axis, None for no axis, or trees of these; an entry stands for its whole
    subtree. Keyword arguments are sliced along axis 0. `axis_size` is needed only if nothing is sliced.
    The slices of a `Ragged` are its rows, and a result whose leading size differs by example is a `Ragged`.
    `axis_name` names the axis for collectives such as `lax.psum`.
    """
    check_callable("vmap", fun)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @wraps(fun)
    def vmapped(*args: Any, **kwargs: Any) -> Any:
        batch = Batch(in_axes, axis_size, args, kwargs)
        program, inputs = stage_example(*batch.example(fun, axis_name))
        return batch.results(program, inputs, out_axes)

    return vmapped
