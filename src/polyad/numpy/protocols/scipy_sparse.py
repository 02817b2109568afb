"""Operators between SciPy's sparse matrices and traced arrays, such as `A @ x` in a function that closes over `A`.

SciPy has no protocol for this. Its operators call `np.asanyarray` on the other operand, and defer to that if they get
an array of one object. So a traced array, which otherwise refuses the conversion, gives them such an array.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.core.hooks import hooks
from polyad.core.values import Concrete, NDArray
from polyad.diagnostics.tracebacks import caller_of
from polyad.trees import PARAMETERS
from polyad.trees.instances import is_scipy_matrix

_DEFERRING = "__matmul__", "__mul__", "__truediv__"


def _is_an_operator(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse._"):
        if frame.f_code.co_name in _DEFERRING:
            return True
        frame = frame.f_back
    return False


def deferring(convert: Callable[..., NDArray]) -> Callable[..., NDArray]:
    @functools.wraps(convert)
    def __array__(self: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if not isinstance(self._value, Concrete) and _is_an_operator(caller_of(sys._getframe())):
            return np.array(None)
        return convert(self, dtype, copy)

    return __array__


def operated(name: str, x: Array, other: Any, reflected: bool) -> Any:
    """`x op other`, or the other way round. What is not traced is left to SciPy."""
    if isinstance(x._value, Concrete) or not is_scipy_matrix(other):
        return NotImplemented
    if name == "mul" and x.ndim and sys.modules["scipy.sparse"].isspmatrix(other):  # There `*` is the matrix product.
        name = "matmul"
    matrix, function = hooks.adopt_matrix(other, PARAMETERS), getattr(operator, f"__{name}__", divmod)
    return function(matrix, x) if reflected else function(x, matrix)
