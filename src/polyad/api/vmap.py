"""`vmap`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any

from polyad.api.arguments import check_callable, wraps
from polyad.core import trees
from polyad.core.array import Array, borrow
from polyad.core.primitive import Batched
from polyad.core.size import as_shape
from polyad.core.trees import leaf_names, to_values
from polyad.core.values import Value, owned
from polyad.primitives.views import mapped, move_axis
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import same_size
from polyad.transforms import batch


def _resolve(axis: Any, ndim: int, what: str, name: Callable[[], str]) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise ShapeError(f"vmap: {what} is {axis} for {name()}, which has {ndim} dimensions")
    return operator.index(axis) % ndim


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
    """
    check_callable("vmap", fun)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @wraps(fun)
    def vmapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        positional, named = structure.children()
        axes = trees.spread(in_axes, positional, "vmap: in_axes") + [0] * named.num_leaves

        def name(position: int) -> str:
            return (leaf_names(positional, "args") + leaf_names(named, "kwargs"))[position]

        sliced: dict[int, Value] = {}
        for k, axis in enumerate(axes):
            if axis is not None:
                value = owned(borrow(leaves[k]))
                sliced[k] = move_axis(value, _resolve(axis, value.ndim, "in_axes", lambda k=k: name(k)), 0)  # type: ignore[misc]
        sizes = [value.shape[0] for value in sliced.values()] + list(
            () if axis_size is None else as_shape(axis_size)
        )
        if not sizes:
            raise ValueError("vmap needs an argument with an axis to map over, or axis_size")
        if not all(same_size(size, sizes[0]) for size in sizes):
            listing = zip([*map(name, sliced), "axis_size"], sizes, strict=False)
            raise ShapeError(
                f"vmap: the mapped axes differ in size: {', '.join(f'{n} has {s}' for n, s in listing)}"
            )
        results: list[trees.Structure] = []

        def example(*values: Value) -> list[Value]:
            given = dict(zip(sliced, map(Array, values), strict=True))
            own_args, own_kwargs = structure.unflatten(given.get(k, leaf) for k, leaf in enumerate(leaves))
            outputs, result = to_values(fun(*own_args, **own_kwargs), "result")
            results.append(result)
            return outputs

        outputs = batch.vmap(example, sizes[0], [Batched(value, True) for value in sliced.values()])
        (result,) = results

        def place(position: int, output: Batched, axis: Any) -> Value:
            called = lambda: leaf_names(result, "result")[position]
            if axis is not None:
                value = mapped(sizes[0], output)
                return move_axis(value, 0, _resolve(axis, value.ndim, "out_axes", called))
            if output.mapped:
                raise ValueError(
                    f"vmap: out_axes is None for {called()}, but it depends on a mapped argument"
                )
            return output.value

        return trees.from_values(
            result, map(place, range(len(outputs)), outputs, trees.spread(out_axes, result, "vmap: out_axes"))
        )

    return vmapped
