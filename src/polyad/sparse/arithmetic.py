"""The elementwise operators and methods of `csr_array`.

What takes zero to zero runs on the stored entries alone. Anything else would fill the matrix, so it gives a dense array
or raises.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.hooks import add_operators
from polyad.core.size import size_value
from polyad.core.types import same_shape, same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.numpy.arguments import forbid
from polyad.primitives.elementwise import convert
from polyad.primitives.gather import taken
from polyad.primitives.views import flat
from polyad.shapes.errors import ShapeError
from polyad.sparse import stored
from polyad.sparse.layouts import early
from polyad.sparse.matrices import Function, as_matrix, at_one_dtype, csr_array, is_dense, issparse, wrapped
from polyad.sparse.parts import numbers
from polyad.sparse.stored import Stored

_KEEP_ZERO = (
    "arcsin arcsinh arctan arctanh ceil deg2rad expm1 floor log1p rad2deg rint sign sin sinh sqrt tan tanh trunc"
)


def _operand(x: Any) -> Any:
    """A Python number stays one, so that it takes the matrix's precision."""
    return x if isinstance(x, int | float | complex) else Array(numbers(x))


def _on_values(function: Function) -> Callable[[Value, Value], Value]:
    return lambda x, y: as_value(function(Array(x), Array(y)))


def _pair(self: csr_array, other: Any, who: str) -> tuple[Stored, Stored]:
    a, b = at_one_dtype(self, other)
    if not same_shape(a.layout.shape, b.layout.shape):
        raise ShapeError(f"{who}: sparse matrices have shapes {a.layout.shape} and {b.layout.shape}, which differ")
    return a, b


def _summed(self: csr_array, other: Any, function: Function) -> Any:
    if issparse(other):
        return wrapped(stored.added(*_pair(self, other, "add"), _on_values(function)))
    if not is_dense(other):
        return NotImplemented
    if numbers(other).ndim:
        return function(self.toarray(), _operand(other))
    if not (isinstance(other, int | float | np.number) and other == 0):  # `sum` starts from 0.
        raise NotImplementedError("adding a scalar to a sparse matrix would fill it; use a.toarray() or eye_array")
    return self._linear(lambda data: function(data, pnp.zeros_like(data)))


def _scaled(self: csr_array, other: Any, function: Function) -> Any:
    """By a dense array that broadcasts to this shape. It is read only where there are entries."""
    if not is_dense(other):
        return NotImplemented
    if not (x := numbers(other)).ndim:
        return self._linear(lambda data: function(data, _operand(other)))
    sizes = (1,) * (2 - x.ndim) + x.shape
    if x.ndim > 2 or not all(k == 1 or same_size(k, own) for k, own in zip(sizes, self._shape, strict=True)):
        raise ShapeError(f"an array of shape {x.shape} does not broadcast to a sparse matrix's, {self._shape}")
    strides = [0 if size == 1 else stride for size, stride in zip(sizes, (sizes[1], 1), strict=True)]

    def scaled(matrix: Stored) -> Any:
        layout, (down, across) = matrix.layout, strides[:: 1 if self._turned is None else -1]
        places = convert(layout.indices, dtypes.INT64) * size_value(across)
        if down != 0:
            places += convert(layout.rows(), dtypes.INT64) * size_value(down)
        return function(Array(matrix.data), Array(taken(flat(x), places)))

    return self._with_data(scaled)


def _times(self: csr_array, other: Any) -> Any:
    if not issparse(other):
        return _scaled(self, other, operator.mul)
    return wrapped(stored.combined(*_pair(self, other, "multiply"), _on_values(operator.mul), in_both=True))


def multiply(self: csr_array, other: Any) -> Any:
    """The elementwise product."""
    return self * other


def _divide(self: csr_array, other: Any) -> Any:
    return self.toarray() / as_matrix(other).toarray() if issparse(other) else _scaled(self, other, operator.truediv)


def power(self: csr_array, n: Any, dtype: Any = None) -> csr_array:
    """Each element to a positive power."""
    if (exponent := numbers(n)).ndim:
        raise ShapeError(f"the power of a sparse matrix must be a scalar, but is {exponent.type}")
    with early(exponent):
        forbid(pnp.real(Array(exponent)) <= 0, ValueError, "a power that is not positive would fill a sparse matrix")
    return (self if dtype is None else self.astype(dtype))._elementwise(lambda data: data**n)


def _against(self: csr_array, other: Any, function: Function) -> Any:
    """It is dense if the other is a dense array, or a scalar with which the function would fill the matrix."""
    if issparse(other):
        if function(0, 0):
            raise TypeError("this comparison would fill a sparse matrix. Test (a != b).nnz, or use toarray()")
        return wrapped(stored.combined(*_pair(self, other, function.__name__), _on_values(function)))
    if not is_dense(other):
        return NotImplemented
    if isinstance(other, int | float | np.number) and not function(0, other):
        return self._elementwise(lambda data: function(data, other))
    return function(self.toarray(), _operand(other))


def maximum(self: csr_array, other: Any) -> Any:
    return _against(self, other, np.maximum)


def minimum(self: csr_array, other: Any) -> Any:
    return _against(self, other, np.minimum)


def _comparison(function: Function) -> Function:
    def compare(self: csr_array, other: Any) -> Any:
        if isinstance(result := _against(self, other, function), csr_array):
            result.eliminate_zeros()
        return result

    return compare


def _method(function: Function) -> Function:
    def method(self: csr_array) -> csr_array:
        return self._elementwise(function)

    method.__doc__ = f"`{function.__name__}` of each element."
    return method


_MEMBERS: dict[str, Function] = {
    **{f"__{name}__": _comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: _method(getattr(pnp, name)) for name in _KEEP_ZERO.split()},
    **{function.__name__: function for function in (multiply, power, maximum, minimum)},
    **dict.fromkeys(["__add__", "__radd__"], lambda self, other: _summed(self, other, operator.add)),
    **dict.fromkeys(["__mul__", "__rmul__"], _times),
    "__pow__": power,
    "__sub__": lambda self, other: _summed(self, other, operator.sub),
    "__rsub__": lambda self, other: _summed(self, other, lambda ours, theirs: theirs - ours),
    "__truediv__": _divide,
    "__neg__": lambda self: self._linear(operator.neg),
    "__abs__": lambda self: self._elementwise(abs),
}

add_operators(csr_array, _MEMBERS)
with_boundaries(csr_array)
