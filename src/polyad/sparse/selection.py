"""Indexing a matrix. Columns are chosen as the rows of its transpose."""

from __future__ import annotations

from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value, borrow
from polyad.core.values import Value
from polyad.lax.windows import as_indices, bounded
from polyad.numpy.index_terms import WHOLE, is_whole
from polyad.primitives.support import broadcast_shapes
from polyad.primitives.views import Iota, broadcast_to, flat, reshape
from polyad.shapes.polynomial import Dim
from polyad.sparse.layouts import early
from polyad.sparse.stored import Stored


def _positions(index: Any, axis: int, size: Dim) -> Value:
    if isinstance(index, list | tuple | range):
        index = np.array(index) if len(index) else np.zeros(0, np.int32)
    terms = [x for x in (index.start, index.stop, index.step) if x is not None] if type(index) is slice else [index]
    with early(size, *(getattr(x, "dim", None) or borrow(x) for x in terms)):
        if type(index) is slice or borrow(index).dtype == dtypes.BOOL:
            return as_value(Array(Iota(size, dtypes.INT64)())[index])
        return bounded(as_indices("csr_array", index), axis, size, "raise", wrap=True)


def _flat(index: Value) -> Value:
    with early(index):
        return flat(index)


def selected(matrix: Stored, key: Any) -> Stored | Value:
    """What has two dimensions is sparse, except for the elements at a grid of places that `np.ix_` cannot give."""
    terms = list(key) if isinstance(key, tuple) else [key]
    if (given := [term for term in terms if term is not ...]) and (len(given) > 2 or any(x is None for x in given)):
        raise IndexError(f"a sparse matrix takes an index for its rows and one for its columns, but got {key!r}")
    first, second = [WHOLE, *given] if len(given) == 1 and terms[0] is ... else [*given, WHOLE, WHOLE][:2]
    rows, columns = (_positions(x, k, matrix.layout.shape[k]) for k, x in enumerate((first, second)))
    if type(first) is not slice and type(second) is not slice:
        if not (rows.shape[1:] == (1,) and columns.shape[:-1] in ((), (1,)) and columns.ndim):
            shape = broadcast_shapes("csr_array", rows.shape, columns.shape)
            with early(rows, columns):
                places = [flat(broadcast_to(x, shape)) for x in (rows, columns)]
            return reshape(matrix.at(*places), shape)
    elif max(rows.ndim, columns.ndim) > 1:
        raise IndexError("beside a slice, an index of a sparse matrix has at most one dimension")
    if not is_whole(first):
        matrix = matrix.of_rows(_flat(rows))
    if not is_whole(second):
        matrix = matrix.transposed().of_rows(_flat(columns)).transposed()
    return matrix if rows.ndim and columns.ndim else as_value(pnp.ravel(Array(matrix.dense())))
