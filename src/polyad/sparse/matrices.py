"""`csr_array`: SciPy's sparse array, with parts that may be traced.

It is a tree with two views, as `Ragged` is. Compiled code takes all its arrays, and derivatives see only `data`. A tree
may be rebuilt from any leaves, so they are checked when they are used.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

import polyad.numpy as pnp
from polyad import trees
from polyad.api.inspection import eval_shape
from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.size import Size, as_size, size_value
from polyad.core.trace import ROOT, Trace, context, under
from polyad.core.types import ArrayType, same_shape, same_size
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.lax.data_sizes import unravel
from polyad.lax.operands import one_axis, promoted
from polyad.linalg.sparse_rows import INDEX
from polyad.numpy.arguments import refuse, require_at_least
from polyad.primitives.elementwise import convert, eq, ne, select
from polyad.primitives.gather import summed
from polyad.primitives.views import full, move_axis, reshape, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger, smaller
from polyad.shapes.polynomial import Dim, Symbol, product
from polyad.shapes.spec import parse
from polyad.sparse import parts, stored
from polyad.sparse.layouts import Layout, are_known, check_size, early
from polyad.sparse.parts import Parts, numbers
from polyad.sparse.selection import selected
from polyad.sparse.stored import Stored
from polyad.trees.instances import is_array_like, watch_fields

Function = Callable[..., Any]


@boundary
def issparse(x: Any) -> bool:
    """Whether this is a sparse matrix, polyad's or SciPy's."""
    return isinstance(x, csr_array) or bool(sparse.issparse(x))


def as_matrix(x: Any) -> csr_array:
    return x if isinstance(x, csr_array) else csr_array(x)


def wrapped(matrix: Stored) -> csr_array:
    return _made(Array(matrix.data), Parts.of(matrix.layout))


def _made(data: Any, parts: Parts, turned: Trace | None = None) -> csr_array:
    matrix = object.__new__(csr_array)
    matrix._data, matrix._parts, matrix._turned = data, parts, turned
    return matrix


def is_dense(x: Any) -> bool:
    return isinstance(x, int | float | complex | list | tuple | Size) or is_array_like(x)


def _from(given: Any, shape: tuple[Dim, Dim] | None, dtype: Any) -> Stored:
    if isinstance(given, csr_array):
        layout, data = given._stored()
        return Stored(layout, numbers(Array(data), dtype))
    if sparse.issparse(given):
        matrix = parts.by_rows(given)
        return parts.from_compressed(numbers(matrix.data, dtype), matrix.indices, matrix.indptr, matrix.shape)
    if not isinstance(given, tuple):
        if (dense := numbers(given, dtype)).ndim != 2:
            raise ShapeError(f"csr_array: a dense matrix has two dimensions, but got {dense.type}")
        return stored.from_dense(convert(dense, dense.dtype))
    if len(given) == 3:
        return parts.from_compressed(numbers(given[0], dtype), *given[1:], shape)
    if len(given) == 2 and isinstance(given[1], tuple | list | np.ndarray | Array) and np.iterable(given[1]):
        if len(given[1]) == 2:
            return parts.from_places(numbers(given[0], dtype), *given[1], shape)  # type: ignore[call-arg]
    elif len(given) == 2:
        height, width = parts.matrix_shape(given)
        for size in height, width:
            check_size(size)
        with early(height):
            layout = Layout(zeros(ArrayType((0,), INDEX)), zeros(ArrayType((height + 1,), INDEX)), width, True)
        return Stored(layout, numbers([], dtype))
    raise TypeError("csr_array takes (data, (rows, columns)), (data, indices, indptr), a shape, or a matrix")


class csr_array:
    """A sparse matrix, stored by rows. It is made and used as a `scipy.sparse.csr_array` is.

    Give `(data, (rows, columns))`, where entries that repeat are summed, or `(data, indices, indptr)`, or a shape, or a
    dense matrix, or one of SciPy's. Derivatives and `polyad.tree` act on `data` alone.
    """

    # A transpose keeps the parts of its original for as long as only products need it. Then `_turned` is the trace
    # that it was made in.
    __slots__ = ("_data", "_parts", "_turned")
    _data: Any
    _parts: Parts
    _turned: Trace | None
    __array_ufunc__ = None  # NumPy's operators defer to ours.
    __hash__ = None  # type: ignore[assignment]
    format, ndim = "csr", 2

    def __init__(self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> None:
        wanted = None if shape is None else parts.matrix_shape(shape)
        layout, data = _from(arg1, wanted, dtype)
        if wanted and not same_shape(layout.shape, wanted):
            raise ShapeError(f"csr_array: the matrix has shape {layout.shape}, not {wanted}")
        self._become(Stored(layout, data))

    def _become(self, matrix: Stored) -> None:
        self._data, self._parts, self._turned = Array(matrix.data), Parts.of(matrix.layout), None

    def _as_it_lies(self) -> Stored:
        layout = self._parts.layout()
        return Stored(layout, parts.checked_data(as_value(self._data), layout.entries))

    def _settled(self) -> csr_array:
        if self._turned is not None:
            with under(ROOT if are_known(*map(as_value, (self._data, *self._parts.leaves))) else self._turned):
                self._become(self._as_it_lies().transposed())
        return self

    def _stored(self) -> Stored:
        return self._settled()._as_it_lies()

    def _oriented(self) -> tuple[Stored, bool]:
        """The entries of this matrix, or if the flag is set, of its transpose."""
        return self._as_it_lies(), self._turned is not None

    def _with_data(self, change: Callable[[Stored], Any]) -> csr_array:
        return _made(change(self._as_it_lies()), self._parts, self._turned and context.trace)

    def _linear(self, function: Function) -> csr_array:
        return self._with_data(lambda matrix: function(Array(matrix.data)))

    def _elementwise(self, function: Function) -> csr_array:
        """For any function that takes zero to zero."""
        return self._with_data(lambda matrix: function(Array(matrix.merged())))

    # Its parts.

    @property
    def data(self) -> Array:
        """The stored values, row by row."""
        return self._settled()._data  # type: ignore[no-any-return]

    @data.setter
    def data(self, values: Any) -> None:
        layout = self._settled()._parts.layout()
        self._data = Array(parts.checked_data(numbers(values), layout.entries))

    indices = property(lambda self: self._settled()._parts.leaves[0], doc="The column of each stored value.")
    indptr = property(lambda self: self._settled()._parts.leaves[1], doc="Where each row starts, and the last ends.")
    _width = property(lambda self: self._settled()._parts.leaves[2])
    dtype = property(lambda self: type_of(self._data).dtype)
    shape = property(lambda self: tuple(map(as_size, self._shape)))
    nnz = size = property(lambda self: as_size(type_of(self._parts.leaves[0]).shape[-1]), doc="The number of entries.")

    @property
    def _shape(self) -> tuple[Dim, Dim]:
        return self._parts.shape if self._turned is None else self._parts.shape[::-1]

    @staticmethod
    def _specs_of_leaves(spec: str, entries: str) -> list[str]:
        """For `shapes`, given a name for the number of entries."""
        if len(parse(spec, Symbol)) != 2:
            raise ShapeError(f'a sparse matrix is declared by its shape, as in "(m, n)", not {spec!r}')
        is_enclosed = (first := spec.partition(",")[0]).count("(") + first.count("[") > first.count(")")
        height, width, *_ = (spec.strip()[1:-1] if is_enclosed else spec).split(",")
        return [entries, entries, "_" if height.strip() == "_" else f"[{height} + 1]", f"[{width}, 0]"]

    def __repr__(self) -> str:
        if not all(map(is_array_like, (self._data, *self._parts.leaves))):
            return f"csr_array(data={self._data!r}, {self._parts})"
        return f"<csr_array of {self.dtype} with {self.nnz} stored elements and shape {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Format 1 of a pickled matrix: its public constructor, its three arrays and its shape."""
        return csr_array, ((Array(as_value(self.data)), self.indices, self.indptr), self.shape)

    def __bool__(self) -> bool:
        raise ValueError("the truth value of a sparse matrix is ambiguous; test a.nnz or a.count_nonzero()")

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(self.shape[0]))

    # Conversions.

    def toarray(self) -> Array:
        """The dense matrix."""
        dense = Array(self._as_it_lies().dense())
        return dense if self._turned is None else pnp.transpose(dense)

    todense = toarray

    def to_scipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_array`. The contents must be known, so this is for use outside `jit`."""
        layout, data = self._stored()
        return sparse.csr_array(tuple(np.array(Array(x)) for x in (data, layout.indices, layout.indptr)), self.shape)

    def tocsr(self, copy: bool = False) -> csr_array:
        return self.copy() if copy else self

    def copy(self) -> csr_array:
        return self._linear(lambda data: data)

    def astype(self, dtype: Any, casting: str = "unsafe", copy: bool = True) -> csr_array:
        is_linear = dtypes.is_inexact(dtypes.canonical(dtype))
        return (self._linear if is_linear else self._elementwise)(lambda data: data.astype(dtype))

    def transpose(self, axes: Any = None, copy: bool = False) -> csr_array:
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError(f"the axes of a sparse matrix can only be swapped, but got {axes}")
        return _made(Array(as_value(self._data)), self._parts, context.trace if self._turned is None else None)

    def reshape(self, *shape: Any) -> csr_array:
        """The same elements in row-major order, in another shape of two dimensions."""
        layout, data = self._stored()
        whole = eval_shape(lambda: pnp.zeros(self.shape, bool).reshape(*shape))
        height, width = parts.matrix_shape(whole.shape)
        with early(*layout.key, width):
            rows, columns = (convert(x, dtypes.INT64) for x in (layout.rows(), layout.indices))
            rows, columns = unravel(rows * size_value(layout.width) + columns, (height, larger(width, 1)))
        return wrapped(parts.from_places(data, Array(rows), Array(columns), (height, width)))

    def conjugate(self, copy: bool = True) -> csr_array:
        return self._linear(pnp.conjugate)

    conj = conjugate
    T = mT = property(transpose)
    real = property(lambda self: self._linear(pnp.real))
    imag = property(lambda self: self._linear(pnp.imag))

    def nonzero(self) -> tuple[Array, Array]:
        """The rows and the columns of the entries that are not zero."""
        matrix = self._stored()
        layout = matrix.filtered(ne(matrix.data, 0)).layout
        return Array(layout.rows()), Array(layout.indices)

    def sum_duplicates(self) -> None:
        """In place, sort each row and merge the entries that repeat."""
        self._become(self._stored().canonical())

    def sort_indices(self) -> None:
        """In place, sort each row."""
        self._become(self._stored().transposed().transposed())

    def eliminate_zeros(self) -> None:
        """In place, drop the entries that are zero."""
        matrix = self._stored()
        with early(matrix.data):
            mask = ne(matrix.data, 0)
        self._become(matrix.filtered(mask))

    def __getitem__(self, key: Any) -> Any:
        found = selected(self._stored(), key)
        return wrapped(found) if isinstance(found, Stored) else Array(found)

    # Products.

    def _times(self, other: Any, transposed: bool) -> Array:
        """`self @ other` or `self.T @ other`, along the first axis of `other`."""
        (layout, data), is_turned = self._oriented()
        (data, x), (height, width) = promoted(Array(data), other), self._shape[:: -1 if transposed else 1]
        if not x.ndim or not same_size(x.shape[0], width):
            sides = (
                f"a sparse matrix of shape {self._shape}",
                f"an axis of size {x.shape[0]}" if x.ndim else "a scalar",
            )
            raise ShapeError("matmul: cannot multiply {} by {}".format(*sides[:: -1 if transposed else 1]))
        columns = x if x.ndim < 3 else reshape(x, (width, product(x.shape[1:])))
        return Array(reshape(Stored(layout, data).times(columns, transposed != is_turned), (height, *x.shape[1:])))

    def __matmul__(self, other: Any) -> Any:
        if issparse(other):
            a, b = at_one_dtype(self, other)
            if not same_size(a.layout.width, b.layout.height):
                raise ShapeError(
                    f"matmul: cannot multiply sparse matrices of shapes {a.layout.shape} and {b.layout.shape}"
                )
            return wrapped(a.times_sparse(b))
        if not is_dense(other):
            return NotImplemented
        x = numbers(other)
        if x.ndim < 3:
            return self._times(Array(x), False)
        return pnp.moveaxis(self._times(Array(move_axis(x, x.ndim - 2, 0)), False), 0, -2)

    def __rmatmul__(self, other: Any) -> Any:
        if issparse(other):
            return as_matrix(other) @ self
        if not is_dense(other):
            return NotImplemented
        x = numbers(other)
        if x.ndim < 2:
            return self._times(Array(x), True)
        return pnp.moveaxis(self._times(Array(move_axis(x, x.ndim - 1, 0)), True), 0, -1)

    def dot(self, other: Any) -> Any:
        return self * other if is_dense(other) and not numbers(other).ndim else self @ other

    # Elementwise arithmetic is filled in by `arithmetic`.

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __neg__(self) -> csr_array: ...
        def __abs__(self) -> csr_array: ...
        def __add__(self, other: Any) -> Any: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __pow__ = __add__

    # Reductions.

    def _lines(self, axis: Any) -> tuple[Stored, int | None]:
        """The entries as they lie, and the axis among those."""
        matrix, is_turned = self._oriented()
        if axis is None or (isinstance(axis, tuple) and {one_axis(k, 2) for k in axis} == {0, 1}):
            return matrix, None
        return matrix, one_axis(axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis, 2) ^ is_turned

    def sum(self, axis: Any = None, dtype: Any = None, out: None = None) -> Array:
        refuse("sum", out=out)
        (layout, data), axis = self._lines(axis)
        if axis is None:
            return pnp.sum(Array(data), dtype=dtype)
        data = convert(data, pnp.sum(pnp.zeros(0, data.dtype), dtype=dtype).dtype)
        ones = full(ArrayType((layout.shape[axis],), data.dtype), 1)
        return Array(Stored(layout, data).times(ones, axis == 0))

    def mean(self, axis: Any = None, dtype: Any = None, out: None = None) -> Array:
        (layout, data), own = self._lines(axis)
        total = self.sum(axis, dtypes.inexact(data.dtype) if dtype is None else dtype, out)
        for size in layout.shape if own is None else [layout.shape[own]]:
            total = total / as_size(size)
        return total

    def count_nonzero(self, axis: Any = None) -> Array:
        return self.astype(bool).sum(axis)

    def _extreme(self, axis: Any, combine: str) -> Array:
        matrix, axis = self._lines(axis)
        for size in matrix.layout.shape if axis is None else [matrix.layout.shape[axis]]:
            require_at_least(size, 1, f"{combine} of a sparse matrix needs at least one element along each line")
        lines = Array(matrix.canonical().extremes(combine, 1 if axis is None else axis))
        return getattr(pnp, combine)(lines) if axis is None else lines

    def max(self, axis: Any = None, out: None = None) -> Array:
        """The largest elements, among which are the zeros that are not stored. The result is dense."""
        refuse("max", out=out)
        return self._extreme(axis, "max")

    def min(self, axis: Any = None, out: None = None) -> Array:
        """See `max`."""
        refuse("min", out=out)
        return self._extreme(axis, "min")

    def diagonal(self, k: int = 0) -> Array:
        """The elements `[i, i + k]`."""
        (layout, data), is_turned = self._oriented()
        k = operator.index(k) * (-1 if is_turned else 1)
        size = larger(smaller(layout.height - max(-k, 0), layout.width - max(k, 0)), 0)
        with early(*layout.key):
            rows = convert(layout.rows(), dtypes.INT64)
            places = select(eq(convert(layout.indices, dtypes.INT64), rows + k), rows - max(-k, 0), -1)
        return Array(summed(data, places, size))

    def trace(self, offset: int = 0) -> Array:
        return pnp.sum(self.diagonal(offset))


def at_one_dtype(a: csr_array, b: Any) -> tuple[Stored, Stored]:
    first, second = a._stored(), as_matrix(b)._stored()
    x, y = promoted(Array(first.data), Array(second.data))
    return Stored(first.layout, x), Stored(second.layout, y)


csr_array.__module__ = "polyad.sparse"  # Pickles name it, and must outlive this file.
with_boundaries(csr_array)


def adopted(matrix: Any, view: str) -> csr_array:
    """One of SciPy's as a tree. Compiled code reads its arrays where they are, and checks them itself."""
    if view == trees.PARAMETERS:
        return csr_array(matrix)
    matrix = parts.by_rows(matrix)
    indices, indptr = matrix.indices, matrix.indptr
    if indices.dtype != INDEX or indptr.dtype != INDEX:
        indices, indptr = (Array(parts.integers(x, "indices")) for x in (indices, indptr))
    return _made(matrix.data, Parts(indices, indptr, np.empty((matrix.shape[1], 0), bool)))


watch_fields(csr_array)
trees.register(
    csr_array,
    trees.ARRAYS,
    ("data", "indices", "indptr", "_width"),
    lambda _: None,
    lambda _, data, *rest: _made(data, Parts(*rest)),
)
trees.register(csr_array, trees.PARAMETERS, ("data",), lambda a: a._settled()._parts, lambda kept, x: _made(x, kept))
