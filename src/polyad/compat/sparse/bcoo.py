"""`BCOO`. Its batch axes are the leading axes of its arrays, so `vmap` goes through them as through any tree's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

import polyad.numpy as pnp
from polyad import trees
from polyad.api.inspection import eval_shape
from polyad.api.vmap import vmap
from polyad.compat.sparse import entries
from polyad.compat.sparse.entries import Entries, Labels
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape
from polyad.core.trace import context
from polyad.lax.operands import many_axes
from polyad.sparse.layouts import are_known, early
from polyad.trees.instances import watch_fields


class JAXSparse:
    """What `BCOO` and `BCSR` share. `_sizes` is the shape without the batch axes."""

    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]
    data: Any
    indices: Any
    _sizes: tuple[int, ...]
    indices_sorted = unique_indices = False

    @property
    def n_batch(self) -> int:
        raise NotImplementedError

    def to_bcoo(self) -> BCOO:
        raise NotImplementedError

    def _times(self, x: Array, transposed: bool) -> Array | None:
        """By rows, along the first axis of `x`, if this is a plain matrix whose rows are at hand."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.data.shape[: self.n_batch], *self._sizes)

    dtype = property(lambda self: self.data.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    nse = property(lambda self: self.data.shape[self.n_batch])
    n_dense = property(lambda self: self.data.ndim - self.n_batch - 1)
    n_sparse = property(lambda self: self.ndim - self.n_batch - self.n_dense)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        try:
            extras = "".join(f", {name}={n}" for name in ("n_batch", "n_dense") if (n := getattr(self, name)))
            return f"{type(self).__name__}({self.dtype}{list(self.shape)}, nse={self.nse}{extras})"
        except AttributeError:
            return f"{type(self).__name__}(<invalid>)"

    def block_until_ready(self) -> Self:
        return self

    def with_data(self, data: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), data=data)
        return other

    def todense(self) -> Array:
        return self.to_bcoo()._entries().dense()

    def __matmul__(self, other: Any) -> Any:
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _matmul(other, self)

    def __neg__(self) -> Self:
        return self.with_data(-self.data)

    def __pos__(self) -> Self:
        return self


def register(cls: type[JAXSparse], *fields: str) -> None:
    """As in JAX, the indices are leaves too."""
    others = "_sizes", "indices_sorted", "unique_indices"

    def make(kept: tuple[Any, ...], *leaves: Any) -> JAXSparse:
        made = object.__new__(cls)
        vars(made).update(zip(fields + others, leaves + kept, strict=True))
        return made

    watch_fields(cls)
    for view in trees.ARRAYS, trees.PARAMETERS:
        trees.register(cls, view, fields, operator.attrgetter(*others), make)


def of_entries(found: Entries, is_canonical: bool = False) -> BCOO:
    with early(*map(as_value, found.places), *as_shape(found.data.shape)):
        indices = pnp.stack(found.places, 1) if found.places else pnp.zeros((found.data.shape[0], 0), "int32")
    return BCOO((found.data, indices), shape=found.shape, indices_sorted=is_canonical, unique_indices=is_canonical)


class BCOO(JAXSparse):
    """`data` has the batch axes, one for the entries, and the dense axes. `indices` has a row for each entry."""

    def __init__(
        self, args: tuple[Any, Any], *, shape: Sequence[int], indices_sorted: bool = False, unique_indices: bool = False
    ) -> None:
        self.data, self.indices = map(as_array, args)
        shape, count = tuple(shape), max(self.n_batch, 0)
        if self.indices.ndim < 2 or self.indices.dtype.kind not in "iu":
            raise ValueError(f"BCOO: indices must be integers, with a row for each entry, but are {self.indices.aval}")
        batch, dense = shape[:count], shape[count + self.indices.shape[-1] :]
        *leading, nse, n_sparse = self.indices.shape
        fits = all(k in (1, size) for k, size in zip([*leading, *self.data.shape[:count]], batch * 2, strict=False))
        if not fits or count + n_sparse > len(shape) or self.data.shape[count:] != (nse, *dense):
            raise ValueError(f"BCOO: data {self.data.shape} and indices {self.indices.shape} do not fit shape {shape}")
        if count:
            self.data, self.indices = (pnp.broadcast_to(x, batch + x.shape[count:]) for x in (self.data, self.indices))
        self._sizes, self.indices_sorted, self.unique_indices = shape[count:], indices_sorted, unique_indices

    @property
    def n_batch(self) -> int:
        return self.indices.ndim - 2  # type: ignore[no-any-return]

    @classmethod
    def fromdense(
        cls, mat: Any, *, nse: int | None = None, index_dtype: Any = np.int32, n_dense: int = 0, n_batch: int = 0
    ) -> BCOO:
        x = pnp.asarray(mat)
        mask = pnp.not_equal(x, 0).any(tuple(range(x.ndim - n_dense, x.ndim)))
        if n_batch:
            count = int(mask.sum(tuple(range(n_batch, mask.ndim))).max(initial=0)) if nse is None else nse
            each = lambda x: cls.fromdense(x, nse=count, index_dtype=index_dtype, n_dense=n_dense, n_batch=n_batch - 1)
            return vmap(each)(x)  # type: ignore[no-any-return]
        places = pnp.nonzero(mask, size=nse, fill_value=None if nse is None else mask.shape)
        parts = x.at[places].get(mode="fill", fill_value=0), pnp.stack(places, 1).astype(index_dtype)
        return cls(parts, shape=x.shape, indices_sorted=True, unique_indices=True)

    @classmethod
    def from_scipy_sparse(cls, mat: Any, *, index_dtype: Any = None, n_dense: int = 0, n_batch: int = 0) -> BCOO:
        if n_dense or n_batch:
            raise NotImplementedError("from_scipy_sparse makes no batch axes and no dense axes")
        mat = mat.tocoo()
        return cls((mat.data, np.stack(mat.coords, 1).astype(index_dtype or np.int32)), shape=mat.shape)

    def to_bcoo(self) -> BCOO:
        return self

    def _entries(self) -> Entries:
        """Every axis is sparse in these."""
        grid, count = self.data.shape, self.n_batch
        with early(as_value(self.indices), *as_shape(grid)):
            given = [self.indices[(..., k, *[None] * self.n_dense)] for k in range(self.n_sparse)]
            lines = pnp.indices(grid, self.indices.dtype, sparse=True) if count or self.n_dense else ()
            places = tuple(pnp.broadcast_to(x, grid).ravel() for x in (*lines[:count], *given, *lines[count + 1 :]))
        return Entries(pnp.ravel(self.data), places, self.shape)

    def _times(self, x: Array, transposed: bool) -> Array | None:
        """Sorting by rows pays if it is done once, while tracing."""
        if not (context.trace.compiling and are_known(as_value(self.indices), *as_shape(self.shape))):
            return None
        return entries.times_padded(self._entries().keeping([1, 0] if transposed else [0, 1]).as_matrix(), x)

    def _each(self, function: Callable[[Entries], Entries], is_canonical: bool) -> BCOO:
        """For what keeps the batch axes."""
        if self.n_batch:
            return vmap(lambda example: example._each(function, is_canonical))(self)  # type: ignore[no-any-return]
        return of_entries(function(self._entries()), is_canonical)

    def sum_duplicates(self, nse: int | None = None, remove_zeros: bool = True) -> BCOO:
        if self.n_batch and nse is None:
            nse = int(vmap(lambda x: pnp.asarray(x.sum_duplicates(remove_zeros=remove_zeros).nse))(self).max(initial=0))
        return self._each(lambda found: found.merged(nse, remove_zeros), True)

    def sort_indices(self) -> BCOO:
        ordered = self._each(Entries.in_order, False)
        ordered.indices_sorted, ordered.unique_indices = True, self.unique_indices
        return ordered

    def transpose(self, axes: Sequence[int] | None = None) -> BCOO:
        order = range(self.ndim)[::-1] if axes is None else many_axes(axes, self.ndim)
        if len(order) != self.ndim:
            raise ValueError(f"transpose: {axes} is no order of {self.ndim} axes")
        if (count := self.n_batch) and tuple(order[:count]) == tuple(range(count)):
            return self._each(lambda found: found.keeping([k - count for k in order[count:]]), False)
        return of_entries(self._entries().keeping(order))

    T = property(transpose)

    def reshape(self, *shape: Any) -> BCOO:
        whole = eval_shape(lambda: pnp.zeros(self.shape, bool).reshape(*shape))
        return of_entries(self._entries().reshaped(whole.shape))

    def astype(self, dtype: Any) -> BCOO:
        return self.mapped(lambda data: data.astype(dtype), is_linear=pnp.issubdtype(dtype, pnp.inexact))

    def mapped(self, function: Callable[[Array], Array], is_linear: bool = False) -> BCOO:
        """With a function that takes zero to zero."""
        merged = self if is_linear or self.unique_indices else self.sum_duplicates(self.nse, remove_zeros=False)
        return merged.with_data(function(merged.data))

    def sum(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        axes, found = many_axes(range(self.ndim) if axis is None else axis, self.ndim), self._entries()
        found = found._replace(data=found.data.astype(pnp.sum(found.data, dtype=dtype).dtype))
        total = found.keeping([k for k in range(self.ndim) if k not in axes])
        if keepdims:
            total = total.reshaped([1 if k in axes else size for k, size in enumerate(self.shape)])
        return of_entries(total) if total.shape else total.dense()

    def __getitem__(self, key: Any) -> Any:
        """Each axis takes an integer, a slice, or, on one of them, a vector of integers."""
        terms = list(key) if isinstance(key, tuple) else [key]
        if self.n_batch and len(terms) == 1:
            part = self.with_data(self.data[key])
            part.indices = self.indices[key]
            return part
        skipped = [slice(None)] * (self.ndim - len(terms) + any(term is ... for term in terms))
        terms = [x for term in terms for x in (skipped if term is ... else [term])]
        if len(terms) > self.ndim or any(x is None for x in terms) or sum(np.ndim(x) for x in terms) > 1:
            raise NotImplementedError(f"a BCOO takes integers, slices and one vector as its index, but got {key!r}")
        found = self._entries().wrapped()
        for axis, term in enumerate(terms):
            found = found if type(term) is slice and term == slice(None) else found.taken(axis, term)
        left = [k for k in range(self.ndim) if k >= len(terms) or type(terms[k]) is slice or np.ndim(terms[k])]
        return of_entries(found.keeping(left))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, JAXSparse):
            if pnp.shape(other) != self.shape:
                raise NotImplementedError(f"a BCOO of shape {self.shape} adds only to an array of that shape")
            return self.todense() + other
        if other.shape != self.shape:
            raise NotImplementedError(
                f"sparse arrays add only if their shapes agree, not {self.shape} and {other.shape}"
            )
        if self.n_batch and other.n_batch:
            return vmap(operator.add)(self, other)
        return of_entries(entries.joined([self._entries(), other.to_bcoo()._entries()], self.shape))

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def scaled(self, function: Callable[[Array, Any], Array], other: Any) -> BCOO:
        if not pnp.ndim(other):
            return self.with_data(function(self.data, other))
        found = self._entries()
        factors = pnp.where(found.is_inside(), found.picked(other), pnp.ones((), pnp.result_type(other)))
        return self.with_data(function(self.data, factors.reshape(self.data.shape)))

    def __mul__(self, other: Any) -> BCOO:
        if not isinstance(other, JAXSparse):
            return self.scaled(operator.mul, other)
        if other.shape != self.shape:
            raise NotImplementedError(
                f"sparse arrays multiply if their shapes agree, not {self.shape} and {other.shape}"
            )
        flat = (math.prod(self.shape[:-1]), self.shape[-1])
        a, b = (x.to_bcoo()._entries().reshaped(flat).as_matrix() for x in (self, other))
        return of_entries(entries.of_matrix(a * b, flat).reshaped(self.shape))

    def __truediv__(self, other: Any) -> BCOO:
        if isinstance(other, JAXSparse):
            raise NotImplementedError("dividing by a sparse array would divide by its zeros")
        return self.scaled(operator.truediv, other)

    def __abs__(self) -> BCOO:
        return self.mapped(abs)

    def __pow__(self, exponent: int) -> BCOO:
        if not isinstance(exponent, int | np.integer) or exponent <= 0:
            raise NotImplementedError(f"the power of a sparse array must be a positive int, but is {exponent}")
        return self.mapped(lambda data: data**exponent)

    __radd__, __rmul__ = __add__, __mul__


register(BCOO, "data", "indices")


def as_array(x: Any) -> Array:
    """A constant stays known, so that it can be sorted while tracing."""
    return pnp.asarray(x) if isinstance(x, list | tuple) else Array(as_value(x))


def contract(a: Any, left: Labels, b: Any, right: Labels, result: Labels) -> Any:
    """`einsum` of two arrays, of which one or both are sparse."""
    if not isinstance(a, JAXSparse):
        a, left, b, right = b, right, a, left
    b, summed = b if isinstance(b, JAXSparse) else pnp.asarray(b), [k for k in left if k not in result]
    is_matrix = (a.ndim, a.n_sparse, len(summed)) == (2, 2, 1) and len(set(left) & set(right)) == 1
    if is_matrix and a.shape[left.index(summed[0])] != (size := b.shape[right.index(summed[0])]):
        raise TypeError(f"a product needs axes of the same size, but got a matrix of shape {a.shape} and {size}")
    free = [k for k in (*left, *right) if k not in summed]
    if isinstance(b, JAXSparse):
        if not is_matrix or b.ndim != 2:
            raise NotImplementedError("a product of two sparse arrays takes matrices without batch axes")
        first = a.to_bcoo()._entries().keeping([left.index(free[0]), left.index(summed[0])])
        second = b.to_bcoo()._entries().keeping([right.index(summed[0]), right.index(free[1])])
        found = entries.of_matrix(first.as_matrix() @ second.as_matrix(), (first.shape[0], second.shape[1]))
        return of_entries(found.keeping([free.index(k) for k in result]))
    if is_matrix and (y := a._times(pnp.moveaxis(b, right.index(summed[0]), 0), left[0] in summed)) is not None:
        return y.transpose([free.index(k) for k in result])
    return entries.contracted(a.to_bcoo()._entries(), left, b, right, result)


def _matmul(a: Any, b: Any) -> Any:
    """The rows, the summed axis and the columns have the labels 0, 1 and 2, and batch axes count on from the last."""
    ranks = [x.ndim if isinstance(x, JAXSparse) else pnp.ndim(x) for x in (a, b)]
    if 0 in ranks:
        raise ValueError("matmul takes no scalars")
    left, right = (
        [*range(rank, 2, -1), *core] if rank > 1 else [1] for rank, core in zip(ranks, ([0, 1], [1, 2]), strict=True)
    )
    return contract(a, left, b, right, [*range(max(ranks), 2, -1), *(k for k in (0, 2) if k in left + right)])
