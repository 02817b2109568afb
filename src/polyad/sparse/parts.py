"""The integer arrays of a matrix as a tree holds them, and the ways from a user's arguments to `Stored` entries."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse

from polyad.core import dtypes
from polyad.core.array import Array, as_value, before_cast, borrow, type_of
from polyad.core.types import same_shape, same_size
from polyad.core.values import Concrete, Value, literal, owned, unmasked
from polyad.lax.data_sizes import size_to_hold
from polyad.numpy.arguments import requested_shape, strong
from polyad.numpy.creation import asarray
from polyad.primitives.checks import check
from polyad.primitives.elementwise import ne
from polyad.primitives.views import witness
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim
from polyad.sparse import stored
from polyad.sparse.layouts import MOST_ENTRIES, Layout, are_known, as_indices, check_places, early
from polyad.sparse.stored import Stored


def numbers(x: Any, dtype: Any = None) -> Value:
    """The value of anything array-like, or of nested lists."""
    if dtype is None and not isinstance(x, list | tuple | range | np.matrix):
        return as_value(x)
    return as_value(asarray(x, dtype))


def integers(x: Any, name: str) -> Value:
    if isinstance(x, list | tuple | range):
        x = asarray(x) if any(isinstance(item, Array) for item in x) else unmasked(x)
    return as_indices(owned(before_cast(x)), name)


def read_only(value: Value) -> Array:
    array = Array(value)
    array._home = None
    return array


class Parts:
    """`indices`, `indptr`, and an empty array as long as the matrix is wide. Any may be whatever a tree's leaf can be.

    As part of a tree's structure they compare by value. If they are traced, that leaves a check for run time.
    """

    def __init__(self, indices: Any, indptr: Any, width: Any) -> None:
        self.leaves = indices, indptr, width
        self._layout: Layout | None = None

    @classmethod
    def of(cls, layout: Layout) -> Parts:
        """Of a layout that is known to be right."""
        with early(layout.width):
            parts = cls(*map(read_only, (layout.indices, layout.indptr, witness(layout.width))))
        parts._layout = layout
        return parts

    @property
    def shape(self) -> tuple[Dim, Dim]:
        """Of each matrix, if these are a stack."""
        return type_of(self.leaves[1]).shape[-1] - 1, type_of(self.leaves[2]).shape[-2]

    def layout(self) -> Layout:
        """It raises, now or at run time, unless the parts fit each other."""
        if self._layout is not None:
            return self._layout
        indices, indptr, width = self.leaves
        if (shape := type_of(width).shape)[1:] != (0,):
            advice = "If this is a stack of matrices, go through it with vmap or scan"
            raise ShapeError(f"csr_array: its last leaf must be empty, of shape (columns, 0), but is {shape}. {advice}")
        layout = checked_layout(indices, indptr, shape[0])
        if are_known(*layout.key) and all(type(leaf) is Array for leaf in self.leaves):
            self._layout = layout
        return layout

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Parts):
            return self is other
        pairs = [(borrow(x), borrow(y)) for x, y in zip(self.leaves, other.leaves, strict=True)]
        if not all(same_shape(x.shape, y.shape) for x, y in pairs):
            return False
        for x, y in pairs[:2]:
            if isinstance(x, Concrete) and isinstance(y, Concrete):
                if x is not y and not np.array_equal(x.data, y.data):
                    return False
            elif x is not y:
                message = "two sparse matrices must have the same pattern here, but differ"
                check(
                    ne(as_indices(owned(x), "indices"), as_indices(owned(y), "indices")), _NOTHING, ShapeError, message
                )
        return True

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"indices={self.leaves[0]}, indptr={self.leaves[1]}"


_NOTHING = literal(0, dtypes.INT64)


def checked_layout(indices: Any, indptr: Any, width: Dim | None) -> Layout:
    indices, indptr = integers(indices, "indices"), integers(indptr, "indptr")
    if at_least(indptr.shape[0], 1) is False:
        raise ShapeError("csr_array: indptr has one element more than there are rows, but is empty")
    layout = Layout(indices, indptr, _size_for(indices) if width is None else width)
    layout.check()
    return layout


def checked_data(data: Value, entries: Dim) -> Value:
    if data.ndim != 1 or not same_size(data.shape[0], entries):
        raise ShapeError(f"csr_array: there are {entries} indices, but data is {data.type}")
    return strong(data) if data.type.weak else data


def _size_for(indices: Value) -> Dim:
    with early(indices):
        return requested_shape(size_to_hold(indices))[0]


def matrix_shape(shape: Any) -> tuple[Dim, Dim]:
    if len(sizes := requested_shape(shape)) != 2:
        raise ShapeError(f"a sparse matrix has two dimensions, but the shape is {sizes}")
    return sizes[0], sizes[1]


def from_compressed(data: Value, indices: Any, indptr: Any, shape: tuple[Dim, Dim] | None) -> Stored:
    layout = checked_layout(indices, indptr, shape[1] if shape else None)
    if shape and not same_size(layout.height, shape[0]):
        raise ShapeError(f"csr_array: {shape[0]} rows need {shape[0] + 1} of indptr, but it has {layout.height + 1}")
    return Stored(layout, checked_data(data, layout.entries))


def from_places(data: Value, rows: Any, columns: Any, shape: tuple[Dim, Dim] | None) -> Stored:
    rows, columns = integers(rows, "the rows"), integers(columns, "the columns")
    shape = shape or (_size_for(rows), _size_for(columns))
    check_places(rows, columns, shape)
    return stored.assembled(checked_data(data, rows.shape[0]), rows, columns, shape)


def by_rows(matrix: Any) -> Any:
    """SciPy's matrix in its CSR format. Its conversions trust the indices, so those are checked first."""
    if matrix.ndim != 2 or max(matrix.shape) > MOST_ENTRIES:
        raise ShapeError(f"a sparse matrix has two dimensions, each below 2**31, but the shape is {matrix.shape}")
    if matrix.format in ("csc", "bsr"):
        (matrix := copy.copy(matrix)).check_format()
    elif matrix.format == "coo":
        matrix = sparse.coo_array((matrix.data, matrix.coords), matrix.shape)
    return matrix if matrix.format == "csr" else matrix.tocsr()
