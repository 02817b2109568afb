"""Making indices and coordinates: grids, geometric ranges, flat indices, and the objects `mgrid` and `r_`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.lax.data_sizes import unravel
from polyad.lax.windows import as_indices, bounded, policy_of
from polyad.numpy.arguments import check_choice, dims, forbid, requested_shape
from polyad.numpy.creation import array, asarray, astype, common, ones, zeros
from polyad.numpy.editing import confined
from polyad.numpy.elementwise import power, sign
from polyad.numpy.filters import flatnonzero, nonzero
from polyad.numpy.index_terms import integers_like
from polyad.numpy.joining import concatenate, stack
from polyad.numpy.logic import equal, where
from polyad.numpy.maths import log10
from polyad.numpy.matrices import diag_indices, meshgrid, tril_indices, triu_indices
from polyad.numpy.ranges import arange, linspace
from polyad.numpy.scalar_types import iinfo
from polyad.numpy.shapes import broadcast_arrays, expand_dims, moveaxis
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import product


@boundary
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Array:
    """`base` to the powers that `linspace` gives."""
    first, last, base = broadcast_arrays(*common(*common(start, stop, inexact=True), base))
    return asarray(moveaxis(power(base, linspace(first, last, num, endpoint)), 0, axis), dtype or first.dtype)


@boundary
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Array:
    """`num` values from `start` to `stop`, each a constant multiple of the one before. The ends are exact."""
    first, last, _ = common(start, stop, zeros((), dtype or bool), inexact=True)
    forbid(equal(first, 0) | equal(last, 0), ValueError, "geomspace cannot start or stop at zero")
    direction = sign(first)
    points = direction * logspace(log10(first / direction), log10(last / direction), num, endpoint)
    steps = expand_dims(arange(points.shape[0]), range(1, points.ndim))
    points = where(equal(steps, 0), first, where(equal(steps, points.shape[0] - 1) & endpoint, last, points))
    return asarray(moveaxis(points, 0, axis), dtype or first.dtype)


@boundary
def indices(dimensions: Any, dtype: Any = None, sparse: bool = False) -> Any:
    """The index along each axis of an array of this shape: stacked, or with `sparse` as a tuple to broadcast."""
    lines = [arange(as_size(size), dtype=dtype or int) for size in requested_shape(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return tuple(grids) if sparse else stack(grids) if grids else zeros(0, dtype or int)


@boundary
def ix_(*args: Any) -> tuple[Array, ...]:
    """Indices that select every combination of these vectors of integers or masks."""
    lines = [Array(integers_like(line)) for line in args]
    lines = [flatnonzero(line) if line.dtype == bool and line.ndim == 1 else line for line in lines]
    return tuple(meshgrid(*lines, sparse=True, indexing="ij"))


@boundary
def unravel_index(indices: Any, shape: Any) -> tuple[Array, ...]:
    """Indices into the flattened array, as an index for each axis. A negative one counts from the end."""
    sizes, given = requested_shape(shape), Array(integers_like(indices))
    flat = bounded(as_indices("unravel_index", given), 0, product(sizes), policy_of(None, writing=False), wrap=True)
    # A narrow type that holds a negative index may not hold the place that it stands for.
    dtype = given.dtype if given.dtype.itemsize >= 4 else dtypes.default("i")
    return tuple(astype(Array(index), dtype) for index in unravel(flat, sizes)) if sizes else ()


@boundary
def ravel_multi_index(
    multi_index: Sequence[Any], dims: Any, mode: Any = "raise", order: str = "C", *, dtype: Any = None
) -> Array:
    """An index for each axis, as indices into the flattened array. `mode` is "raise", "clip", "wrap" or "ignore"."""
    check_choice("ravel_multi_index", "order", order, ("C", "F"))
    shape = requested_shape(dims)
    sizes = list(map(as_size, shape))
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes):
        raise ShapeError(f"ravel_multi_index needs an index and a mode for each axis of shape {tuple(sizes)}")
    flat = zeros((), int)
    if isinstance(total := product(shape), int) and total > iinfo(flat).max:
        raise OverflowError(f"ravel_multi_index: shape {tuple(sizes)} has more elements than {flat.dtype} can count")
    for index, size, how in list(zip(multi_index, sizes, modes, strict=True))[:: 1 if order == "C" else -1]:
        flat = flat * size + (asarray(index) if how == "ignore" else confined("ravel_multi_index", index, size, how))
    result = astype(flat, dtype or int)
    if dtype is not None:
        forbid(~equal(result, flat), OverflowError, f"ravel_multi_index: {{}} does not fit in {result.dtype}", flat)
    return result


def _of_matrix(function: str, indices_of: Callable[..., tuple[Array, ...]], arr: Any, k: Any) -> tuple[Array, ...]:
    if len(shape := dims(arr)) != 2:
        raise ShapeError(f"{function} takes a matrix, but got shape {shape}")
    return indices_of(as_size(shape[0]), k, as_size(shape[1]))


@boundary
def tril_indices_from(arr: Any, k: Any = 0) -> tuple[Array, ...]:
    """`tril_indices` for the shape of a matrix."""
    return _of_matrix("tril_indices_from", tril_indices, arr, k)


@boundary
def triu_indices_from(arr: Any, k: Any = 0) -> tuple[Array, ...]:
    """`triu_indices` for the shape of a matrix."""
    return _of_matrix("triu_indices_from", triu_indices, arr, k)


@boundary
def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    """The indices of the main diagonal of an array whose sizes are equal."""
    if len(shape := dims(arr)) < 2 or not all(same_size(size, shape[0]) for size in shape):
        raise ShapeError(f"diag_indices_from takes two or more axes of one size, but got shape {shape}")
    return diag_indices(as_size(shape[0]), len(shape))


@boundary
def mask_indices(n: Any, mask_func: Callable[[Any, Any], Any], k: Any = 0, *, size: Any = None) -> tuple[Array, ...]:
    """The indices that a function such as `triu` keeps of an `n` by `n` matrix."""
    return nonzero(mask_func(ones((n, n)), k), size=size)


def _line(term: slice) -> Array:
    """A slice as a range. An imaginary step is a number of points, which include the stop."""
    start = 0 if term.start is None else term.start
    if isinstance(term.step, complex):
        return asarray(linspace(start, term.stop, int(abs(term.step))))
    return arange(start, term.stop, term.step)


@with_boundaries
class _Grid:
    """Index it with slices, to get the coordinates of the grid that they span."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _line(key)
        grids = meshgrid(*common(*map(_line, key)), sparse=self._sparse, indexing="ij")
        return grids if self._sparse else stack(grids)


@with_boundaries
class _Joiner:
    """Index it with arrays, numbers and slices, to join them.

    A first entry "axis,ndmin,place" gives the axis to join along, the least number of axes of a piece, and where a
    piece's own axes start among those. "r" and "c" make a vector into a row or a column.
    """

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def __getitem__(self, key: Any) -> Array:
        items = list(key) if isinstance(key, tuple) else [key]
        directive = items.pop(0) if items and isinstance(items[0], str) else ""
        given = [] if directive in ("", "r", "c") else list(map(int, directive.split(",")))
        axis, rank, place = *given, *self._settings[len(given) :]
        pieces = []
        for item in items:
            piece = _line(item) if isinstance(item, slice) else asarray(item)
            extra = max(rank - piece.ndim, 0)
            before = place + extra + 1 if place < 0 else min(place, extra)
            pieces.append(expand_dims(piece, [*range(before), *range(before + piece.ndim, extra + piece.ndim)]))
        result = concatenate(pieces, axis)
        if directive in ("r", "c") and result.ndim == 1:
            return array(result, ndmin=2) if directive == "r" else expand_dims(result, 1)
        return result


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
