"""The operators and methods of `Array`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.core.size import Size
from polyad.numpy import creation, cumulative, indexing, products, reductions, shapes, statistics, updates
from polyad.numpy import elementwise as e

_BINARY = {
    "add": e.add,
    "sub": e.subtract,
    "mul": e.multiply,
    "truediv": e.divide,
    "floordiv": e.floor_divide,
    "mod": e.remainder,
    "pow": e.power,
    "matmul": products.matmul,
    "and": e.bitwise_and,
    "or": e.bitwise_or,
    "xor": e.bitwise_xor,
}
_COMPARISONS = {
    "eq": e.equal,
    "ne": e.not_equal,
    "lt": e.less,
    "le": e.less_equal,
    "gt": e.greater,
    "ge": e.greater_equal,
}
_OPERANDS = (Array, float, int, np.ndarray, np.generic, complex, Size)


def _is_operand(x: Any) -> bool:
    """A list counts, so that it raises: `x == [1, 2]` would otherwise be False."""
    return isinstance(x, (*_OPERANDS, list, tuple)) or hasattr(x, "__array__") or hasattr(x, "__dlpack__")


def _operator(function: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    return lambda self, other: function(self, other) if _is_operand(other) else NotImplemented


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    return lambda self, other: function(other, self) if _is_operand(other) else NotImplemented


def _reshape(self: Array, *shape: Any, order: str = "C") -> Array:
    return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)


def _transpose(self: Array, *axes: Any) -> Array:
    return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def _late(module: Any, name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: getattr(module, name)(*args, **kwargs)


_MEMBERS: dict[str, Any] = {
    **{f"__{name}__": _operator(function) for name, function in (_BINARY | _COMPARISONS).items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    "__neg__": e.negative,
    "__pos__": e.positive,
    "__abs__": e.absolute,
    "__invert__": e.invert,
    "__getitem__": _late(indexing, "getitem"),
    "__setitem__": _late(updates, "setitem"),
    "at": property(_late(updates, "At")),
    "take": _late(indexing, "take"),
    "cumsum": _late(cumulative, "cumsum"),
    "cumprod": _late(cumulative, "cumprod"),
    "T": property(shapes.transpose),
    "mT": property(shapes.matrix_transpose),
    "reshape": _reshape,
    "transpose": _transpose,
    "flatten": shapes.ravel,
    **{
        function.__name__: function
        for function in (
            *(creation.astype, creation.copy, products.dot, shapes.ravel, shapes.squeeze, shapes.swapaxes),
            *(reductions.all, reductions.any, reductions.argmax, reductions.argmin, reductions.max),
            *(reductions.min, reductions.prod, reductions.ptp, reductions.sum, statistics.mean),
        )
    },
}

for _name, _member in _MEMBERS.items():
    setattr(Array, _name, _member)
