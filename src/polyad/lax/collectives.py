"""Operations across the replicas of an axis that `vmap` or `pmap` has named. Each takes a tree of arrays."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.axes import NamedAxis, named
from polyad.core.size import as_size, size_value
from polyad.core.types import same_size
from polyad.core.values import Value, literal
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import numeric, one_axis
from polyad.lax.shapes import collapse
from polyad.primitives import collectives
from polyad.primitives.collectives import Counts, own_row
from polyad.primitives.combiners import at_least_single
from polyad.primitives.elementwise import convert
from polyad.primitives.views import move_axis, reshape
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape, product
from polyad.trees import map_leaves


def _axes(axis_name: Any, groups: Any = None) -> list[NamedAxis]:
    if groups is not None:
        raise NotImplementedError("axis_index_groups is not supported; nest two named axes instead")
    return list(map(named, axis_name if isinstance(axis_name, tuple | list) else [axis_name]))


class _Replicas(NamedTuple):
    """An axis, with the number of replicas on each rank and on all."""

    axis: NamedAxis
    counts: Counts
    size: Dim


def _counted(axis: NamedAxis) -> _Replicas:
    counts = axis.ranks and (axis.ranks.counts or axis.ranks.ask())
    return _Replicas(axis, counts, sum(counts) if counts else axis.size)


def _grid(axis_name: Any, groups: Any = None) -> tuple[list[_Replicas], Shape]:
    """The named axes and their sizes. Replicas are numbered across them in row-major order."""
    grid = list(map(_counted, _axes(axis_name, groups)))
    return grid, tuple(replicas.size for replicas in grid)


def _reduced(combine: str, x: Value, axes: Sequence[NamedAxis]) -> Value:
    for axis in axes:
        x = collectives.ReduceReplicas(axis.ranks and axis.ranks.counts, current_line(), combine)(x, axis.number)
    return x


@boundary
def axis_size(axis_name: Hashable) -> int:
    """The number of replicas, on all ranks."""
    return as_size(product(_grid(axis_name)[1]))


@boundary
def axis_index(axis_name: Hashable) -> Array:
    """This replica's number, from 0. Those of earlier ranks come first."""
    index = None
    for axis in _axes(axis_name):
        own = axis.number
        if axis.ranks:
            own += collectives.ReplicasBefore(axis.ranks.counts, current_line())(literal(1, own.dtype), axis.number)
        index = own if index is None else index * size_value(_counted(axis).size, own.dtype) + own
    return Array(literal(0, dtypes.INT32) if index is None else index)


@boundary
def psum(x: Any, axis_name: Hashable, *, axis_index_groups: None = None) -> Any:
    """The sum over the replicas. For a Python number, it is that number times `axis_size`."""
    axes = _axes(axis_name, axis_index_groups)

    def total(leaf: Any) -> Any:
        is_number = type(leaf) in (int, float)
        return leaf * axis_size(axis_name) if is_number else Array(_reduced("add", numeric(as_value(leaf)), axes))

    return map_leaves(total, x)


@boundary
def pmean(x: Any, axis_name: Hashable, *, axis_index_groups: None = None) -> Any:
    """The mean over the replicas."""
    axes = _axes(axis_name, axis_index_groups)
    if all(not axis.ranks or axis.ranks.counts for axis in axes):
        count = as_value(axis_size(axis_name))
    else:  # Asking the ranks now would make them all trace in step.
        count = _reduced("add", literal(1, dtypes.INT64), axes)

    def mean(leaf: Any) -> Array:
        value = as_value(leaf)
        dtype, weak = dtypes.inexact(value.dtype), value.type.weak
        total = _reduced("add", convert(value, at_least_single(dtype), weak), axes)
        return Array(convert(total / convert(count, total.dtype, weak), dtype, weak))

    return map_leaves(mean, x)


@boundary
def pmax(x: Any, axis_name: Hashable, *, axis_index_groups: None = None) -> Any:
    """The maximum over the replicas. Ties share its derivative."""
    return map_leaves(lambda leaf: Array(_reduced("max", as_value(leaf), _axes(axis_name, axis_index_groups))), x)


@boundary
def pmin(x: Any, axis_name: Hashable, *, axis_index_groups: None = None) -> Any:
    """The minimum over the replicas. Ties share its derivative."""
    return map_leaves(lambda leaf: Array(_reduced("min", as_value(leaf), _axes(axis_name, axis_index_groups))), x)


def _as_rows(who: str, x: Value, axis: int, sizes: Shape, tiled: bool) -> Value:
    """A row for each replica, from one axis, in a grid of `sizes`. If `tiled`, each row has a part of that axis."""
    axis, size = one_axis(axis, x.ndim), product(sizes)
    each = floordiv(x.shape[axis], size) if tiled else 1
    if not same_size(each * size, x.shape[axis]):
        raise ShapeError(f"{who}: axis {axis} of {x.type} must be {'a multiple of ' * tiled}the {size} replicas")
    rows = move_axis(reshape(x, (*x.shape[:axis], size, each, *x.shape[axis + 1 :])) if tiled else x, axis, 0)
    return rows if len(sizes) == 1 else reshape(rows, sizes + rows.shape[1:])


def _flattened(x: Value, sizes: Shape) -> Value:
    return x if len(sizes) == 1 else reshape(x, (product(sizes), *x.shape[len(sizes) :]))


def _gathered(x: Value, grid: Sequence[_Replicas]) -> Value:
    for axis, counts, size in reversed(grid):
        x = collectives.AllGather(counts, current_line(), size)(x, axis.number)
    return _flattened(x, x.shape[: len(grid)])


def _own(rows: Value, grid: Sequence[_Replicas]) -> Value:
    for axis, counts, _ in grid:
        rows = own_row(rows, axis.number, counts)
    return rows


def _from_rows(x: Value, axis: int, tiled: bool) -> Array:
    axis = one_axis(axis, x.ndim - tiled)
    x = move_axis(x, 0, axis)
    return collapse(Array(x), axis, axis + 2) if tiled else Array(x)


@boundary
def all_gather(
    x: Any, axis_name: Hashable, *, axis_index_groups: None = None, axis: int = 0, tiled: bool = False
) -> Any:
    """The values of all replicas, stacked along a new `axis`, or if `tiled` joined along an old one."""
    grid, _ = _grid(axis_name, axis_index_groups)
    return map_leaves(lambda leaf: _from_rows(_gathered(as_value(leaf), grid), axis, tiled), x)


@boundary
def psum_scatter(
    x: Any, axis_name: Hashable, *, scatter_dimension: int = 0, axis_index_groups: None = None, tiled: bool = False
) -> Any:
    """This replica's slice of `psum(x)` along an axis, or if `tiled` its equal share of that axis."""
    grid, sizes = _grid(axis_name, axis_index_groups)

    def share(leaf: Any) -> Array:
        rows = _as_rows("psum_scatter", numeric(as_value(leaf)), scatter_dimension, sizes, tiled)
        return Array(_own(_reduced("add", rows, _axes(axis_name)), grid))

    return map_leaves(share, x)


@boundary
def all_to_all(
    x: Any,
    axis_name: Hashable,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: None = None,
    tiled: bool = False,
) -> Any:
    """Deal `split_axis` out among the replicas, and put what arrives along `concat_axis`. See `all_gather`."""
    grid, sizes = _grid(axis_name, axis_index_groups)

    def dealt(leaf: Any) -> Array:
        rows = _as_rows("all_to_all", as_value(leaf), split_axis, sizes, tiled)
        for k, (axis, counts, _) in enumerate(grid):
            rows = move_axis(collectives.AllToAll(counts, current_line())(move_axis(rows, k, 0), axis.number), 0, k)
        return _from_rows(_flattened(rows, sizes), concat_axis, tiled)

    return map_leaves(dealt, x)


@boundary
def ppermute(x: Any, axis_name: Hashable, perm: Sequence[tuple[int, int]]) -> Any:
    """Send `x` from the first replica of each pair to the second. One that is sent nothing gets zeros."""
    grid, sizes = _grid(axis_name)
    size = product(sizes)
    pairs = tuple((operator.index(sender), operator.index(receiver)) for sender, receiver in perm)
    for side in zip(*pairs, strict=True):
        if len(set(side)) < len(side) or min(side) < 0 or not at_least(size, max(side) + 1):
            raise ValueError(
                f"ppermute: each of the {size} replicas may send once and receive once, but perm is {perm}"
            )

    def permuted(leaf: Any) -> Array:
        if len(grid) == 1:
            axis, counts, _ = grid[0]
            return Array(collectives.Permute(counts, current_line(), pairs)(as_value(leaf), axis.number))
        # A pair may cross several axes at once. So each replica permutes all the rows, and keeps its own.
        rows = collectives.Permute(None, current_line(), pairs).across(_gathered(as_value(leaf), grid))
        return Array(_own(reshape(rows, sizes + rows.shape[1:]), grid))

    return map_leaves(permuted, x)
