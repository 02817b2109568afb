"""`BCSR`, whose products are those of a `csr_array` on the same arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.api.vmap import vmap
from polyad.compat.sparse import entries
from polyad.compat.sparse.bcoo import BCOO, JAXSparse, as_array, register
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape
from polyad.linalg.sparse_products import rows_of
from polyad.sparse import csr_array
from polyad.sparse.layouts import early


class BCSR(JAXSparse):
    """The entries beyond the end of the last row are spare."""

    def __init__(
        self,
        args: tuple[Any, Any, Any],
        *,
        shape: Sequence[int],
        indices_sorted: bool = False,
        unique_indices: bool = False,
    ) -> None:
        self.data, self.indices, self.indptr = map(as_array, args)
        shape, count = tuple(shape), self.n_batch
        batch, sizes = shape[:count], shape[count:]
        wanted = (*batch, self.indices.shape[-1], *sizes[2:]), batch, (*batch, sizes[0] + 1)
        if len(sizes) < 2 or (self.data.shape, self.indices.shape[:-1], self.indptr.shape) != wanted:
            raise ValueError(f"BCSR: arrays of shapes {[pnp.shape(x) for x in args]} do not fit shape {shape}")
        self._sizes, self.indices_sorted, self.unique_indices = sizes, indices_sorted, unique_indices

    @property
    def n_batch(self) -> int:
        return self.indices.ndim - 1  # type: ignore[no-any-return]

    @classmethod
    def fromdense(
        cls, mat: Any, *, nse: int | None = None, index_dtype: Any = np.int32, n_dense: int = 0, n_batch: int = 0
    ) -> BCSR:
        return cls.from_bcoo(BCOO.fromdense(mat, nse=nse, index_dtype=index_dtype, n_dense=n_dense, n_batch=n_batch))

    @classmethod
    def from_scipy_sparse(cls, mat: Any, *, index_dtype: Any = None, n_dense: int = 0, n_batch: int = 0) -> BCSR:
        if n_dense or n_batch:
            raise NotImplementedError("from_scipy_sparse makes no batch axes and no dense axes")
        mat = mat.tocsr()
        return cls((mat.data, *(x.astype(index_dtype or np.int32) for x in (mat.indices, mat.indptr))), shape=mat.shape)

    @classmethod
    def from_bcoo(cls, arr: BCOO) -> BCSR:
        if arr.n_sparse != 2:
            raise NotImplementedError(f"a BCSR has two sparse axes, but this BCOO has {arr.n_sparse}")
        if arr.n_batch:
            return vmap(cls.from_bcoo)(arr)  # type: ignore[no-any-return]
        rows, columns = entries.Entries(arr.indices[:, 0], tuple(arr.indices.T), arr.shape[:2]).wrapped().places
        order = pnp.lexsort((columns, rows))
        indptr = pnp.searchsorted(rows[order], pnp.arange(arr.shape[0] + 1)).astype(rows.dtype)
        parts = arr.data[order], columns[order], indptr
        return cls(parts, shape=arr.shape, indices_sorted=True, unique_indices=arr.unique_indices)

    def to_bcoo(self) -> BCOO:
        if self.n_batch:
            return vmap(BCSR.to_bcoo)(self)  # type: ignore[no-any-return]
        indices, indptr = map(as_value, (self.indices, self.indptr))
        with early(indices, indptr):
            places = pnp.stack([Array(rows_of(indptr, indices.shape[0])).astype(indices.dtype), self.indices], 1)
        return BCOO((self.data, places), shape=self.shape, unique_indices=self.unique_indices)

    def sum_duplicates(self, nse: int | None = None, remove_zeros: bool = True) -> BCSR:
        return self.from_bcoo(self.to_bcoo().sum_duplicates(nse, remove_zeros))

    def _times(self, x: Array, transposed: bool) -> Array:
        """Spare entries go to one more row and one more column."""
        height, width = self.shape
        with early(as_value(self.indices), as_value(self.indptr), *as_shape(self.shape)):
            indices = pnp.where((self.indices >= 0) & (self.indices < width), self.indices, width)
            indptr = pnp.append(self.indptr, self.nse)
        matrix = csr_array((self.data, indices, indptr), shape=(height + 1, width + 1))
        return entries.times_padded(matrix.T if transposed else matrix, x)

    def __mul__(self, other: Any) -> BCSR:
        return self.with_data(self.to_bcoo().scaled(pnp.multiply, other).data)

    def __add__(self, other: Any) -> Any:
        total = self.to_bcoo() + other
        return self.from_bcoo(total) if isinstance(total, BCOO) else total

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def transpose(self, axes: Sequence[int] | None = None) -> BCSR:
        return self.from_bcoo(self.to_bcoo().transpose(axes))

    T = property(transpose)
    __radd__, __rmul__ = __add__, __mul__


register(BCSR, "data", "indices", "indptr")
