"""The operators and methods of `Array`, and those of sizes where they compute as arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad.backends.devices import SingleDeviceSharding, device_of
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.hooks import add_operators, hooks
from polyad.core.size import Size, size_value
from polyad.core.values import Resident
from polyad.diagnostics.tracebacks import boundary, with_boundaries, without_boundary
from polyad.numpy import (
    creation,
    cumulative,
    editing,
    elementwise,
    filters,
    in_place,
    indexing,
    integers,
    logic,
    matrices,
    products,
    reductions,
    searching,
    shapes,
    sorting,
    standard,
    statistics,
    updates,
)
from polyad.numpy.protocols import scipy_sparse, scipy_truth
from polyad.numpy.protocols.functions import array_function
from polyad.numpy.protocols.ufuncs import array_ufunc
from polyad.primitives.checks import check
from polyad.trees.instances import is_array_like

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "truediv": elementwise.divide,
    "floordiv": elementwise.floor_divide,
    "mod": elementwise.remainder,
    "divmod": elementwise.divmod,
    "pow": elementwise.power,
    "matmul": products.matmul,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.left_shift,
    "rshift": logic.right_shift,
}
COMPARISONS = {
    "eq": logic.equal,
    "ne": logic.not_equal,
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
}
# The functions that are also methods, under their own names.
_METHODS: list[Callable[..., Any]] = [
    creation.astype, creation.copy, cumulative.cumprod, cumulative.cumsum, elementwise.clip,
    elementwise.conjugate, elementwise.round, indexing.take, matrices.diagonal, matrices.trace,
    filters.repeat, products.dot, reductions.all, reductions.any, reductions.argmax, reductions.argmin,
    reductions.max, reductions.min, reductions.prod, reductions.ptp, reductions.sum, filters.nonzero,
    sorting.argsort, statistics.mean,
    statistics.std, statistics.var, sorting.argpartition, editing.choose, searching.searchsorted,
    integers.byteswap, standard.to_device,
]  # fmt: skip
# Lists and tuples are here so that they raise: `x == [1, 2]` would otherwise be False.
_OPERANDS = (Array, float, int, np.ndarray, np.generic, complex, Size, list, tuple)


def is_operand(x: Any) -> bool:
    return isinstance(x, _OPERANDS) or is_array_like(x) or hasattr(type(x), "__jax_array__")


def _operator(name: str, reflected: bool = False) -> Callable[[Array, Any], Any]:
    function = without_boundary((BINARY | COMPARISONS)[name])

    def method(self: Array, other: Any) -> Any:
        if not is_operand(other):
            return scipy_sparse.operated(name, self, other, reflected)
        result = function(other, self) if reflected else function(self, other)
        return in_place.with_origin(result, self, other) if hasattr(self, "_origin") else result

    return method


def _view(function: Callable[[Any], Array]) -> property:
    """As with a slice, assigning to `x.T[0]` raises rather than leaving `x` as it was."""
    function = without_boundary(function)

    def get(self: Array) -> Array:
        result = function(self)
        result._home = None
        return result

    return property(boundary(in_place.keeping_origin(get)), doc=function.__doc__)


def _sharing(function: Callable[..., Array]) -> Callable[..., Array]:
    """A method whose result is a view in NumPy. Unlike a slice, it can be assigned to once its source is gone."""
    function = without_boundary(function)

    @functools.wraps(function)
    def method(self: Array, /, *args: Any, **kwargs: Any) -> Array:
        return updates.as_view(function(self, *args, **kwargs), self)

    return method


def _reshape(self: Array, *shape: Any, order: str = "C") -> Array:
    """The elements in a new shape, given as a tuple or as separate sizes."""
    return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)


def _transpose(self: Array, *axes: Any) -> Array:
    """Permute the axes, given as a tuple or separately. By default, reverse them."""
    return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def _compress(self: Array, condition: Any, *args: Any, **kwargs: Any) -> Array:
    """The slices along an axis for which `condition` holds."""
    return filters.compress(condition, self, *args, **kwargs)


def _round(self: Array, ndigits: int | None = None) -> Array:
    return elementwise.round(self, ndigits) if ndigits is not None else creation.astype(elementwise.round(self), int)


def _tobytes(self: Array, order: Any = "C") -> bytes:
    """The bytes of the elements."""
    return np.asarray(self).tobytes(order)


# For an `ndarray`, these give another.
_CLOSED: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in _METHODS},
    **{f.__name__: _sharing(f) for f in (shapes.ravel, shapes.squeeze, shapes.swapaxes, integers.view)},
    "__neg__": elementwise.negative,
    "__pos__": elementwise.positive,
    "__abs__": elementwise.absolute,
    "__invert__": logic.invert,
    "__getitem__": indexing.getitem,
    "compress": _compress,
    "conj": elementwise.conjugate,
    "flatten": shapes.ravel,
    "reshape": _sharing(_reshape),
    "transpose": _sharing(_transpose),
}
_MEMBERS: dict[str, Any] = {
    **{name: in_place.keeping_origin(without_boundary(function)) for name, function in _CLOSED.items()},
    **{f"__{name}__": _operator(name) for name in (*BINARY, *COMPARISONS)},
    **{f"__r{name}__": _operator(name, reflected=True) for name in BINARY},
    **{f"__i{name}__": in_place.augmented(_operator(name)) for name in BINARY if name != "divmod"},
    "sort": in_place.sorting(sorting.sort),
    "__round__": _round,
    "__setitem__": updates.setitem,
    "__contains__": lambda self, other: bool(reductions.any(logic.equal(self, other))),
    "__array__": scipy_sparse.deferring(Array.__array__),
    "__bool__": scipy_truth.answering(Array.__bool__),
    "__array_namespace__": standard.array_namespace,
    "__array_ufunc__": array_ufunc,
    "__array_function__": array_function,
    "device": property(lambda self: device_of([self._value])),
    "devices": lambda self: {self.device},
    "sharding": property(lambda self: SingleDeviceSharding(self.device)),
    "is_fully_addressable": True,
    "is_fully_replicated": True,
    "is_deleted": lambda self: False,
    "platform": lambda self: self.device.platform,
    "is_ready": lambda self: not isinstance(self._value, Resident) or self._value.is_ready(),
    "copy_to_host_async": lambda self: None,
    "clone": creation.copy,
    "tobytes": _tobytes,
    "at": property(updates.At),
    "T": _view(shapes.transpose),
    "mT": _view(shapes.matrix_transpose),
    "real": _view(elementwise.real),
    "imag": _view(elementwise.imag),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
}

# The operations that sizes lack and that can outgrow their operands, as they are on floats.
_GROWING: dict[Any, Callable[[Any, Any], Any]] = {operator.pow: operator.pow, operator.lshift: lambda a, b: a * 2.0**b}


def _apply_to_sizes(function: Callable[..., Any], kind: str, operands: Sequence[Any]) -> Any:
    def arrays(kind: str) -> list[Any]:
        return [Array(size_value(x.dim, dtypes.default(kind))) if isinstance(x, Size) else x for x in operands]

    is_whole = all(isinstance(x, int | np.integer | Size) for x in operands)
    if function in _GROWING and is_whole and Size in map(type, operands):  # Python's ints never wrap round.
        rough, dtype = _GROWING[function](*arrays("f")), dtypes.default("i")
        is_beyond = (abs(rough) >= float(np.iinfo(dtype).max + 1))._value
        check(is_beyond, size_value(0), OverflowError, f"a power of a size does not fit in {dtype}; use floats")
    return function(*arrays(kind))


add_operators(Array, _MEMBERS)
with_boundaries(Array, constructor=False)  # Users do not construct arrays, but we do.
hooks.apply_to_sizes = _apply_to_sizes
