"""SciPy's statistics under `jit`.

A wrapper round them asks whether a sample holds a NaN, so as to return NaN at once. Up to 1.17 it spared any array
whose contents are not known, and since then it spares JAX's alone. Ours answer no, so that a NaN spreads by
arithmetic. The wrapper has by then refused any `nan_policy` but "propagate".
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

from polyad.core.array import Array
from polyad.core.errors import ConcretizationTypeError
from polyad.diagnostics.tracebacks import caller_of


def without_nans(truth: Callable[[Array], bool]) -> Callable[[Array], bool]:
    @functools.wraps(truth)
    def __bool__(self: Array) -> bool:
        try:
            return truth(self)
        except ConcretizationTypeError:
            if (caller := caller_of(sys._getframe())) and caller.f_code.co_name == "axis_nan_policy_wrapper":
                return False
            raise

    return __bool__
