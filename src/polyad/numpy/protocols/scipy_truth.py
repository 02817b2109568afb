"""The truth of an array, where SciPy asks for it under `jit`.

SciPy finds out whether it may branch on an array by trying to. Under `jit` a constant has contents but what is computed
from it has none, so the trial is made on something computed.

A wrapper round its statistics asks whether a sample holds a NaN, so as to return NaN at once. Up to 1.17 it spared any
array that failed the trial, and since then it spares JAX's alone. Ours answer no, and check that when the code runs,
since a statistic of ranks would pass over a NaN.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

from polyad.core.array import Array
from polyad.core.errors import ConcretizationTypeError
from polyad.core.size import size_value
from polyad.diagnostics.tracebacks import caller_of
from polyad.numpy.logic import logical_not
from polyad.primitives.checks import check

_HAS_NAN = "a sample holds a NaN, which scipy.stats cannot handle under jit or vmap. Remove it first."


def answering(truth: Callable[[Array], bool]) -> Callable[[Array], bool]:
    @functools.wraps(truth)
    def __bool__(self: Array) -> bool:
        asker = (caller := caller_of(sys._getframe())) and caller.f_code.co_name
        try:
            return not truth(logical_not(self)) if asker == "is_lazy_array" else truth(self)
        except ConcretizationTypeError:
            if asker != "axis_nan_policy_wrapper":
                raise
        check(self._value, size_value(0), ValueError, _HAS_NAN)
        return False

    return __bool__
