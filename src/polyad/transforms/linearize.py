"""Linearization: partial evaluation of `jvp`, with the primals known and the tangents not.

The staged program is linear in the tangents. Its residuals are primal values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from polyad.core import dtypes
from polyad.core.primitive import Dual
from polyad.core.staging import Closure
from polyad.core.trace import under
from polyad.core.values import Value
from polyad.transforms.jvp import jvp
from polyad.transforms.partial_eval import PartialEvalTrace


class Linearization(NamedTuple):
    """`linear` takes the inputs' tangents to those of the outputs that are `nonzero`."""

    outputs: list[Value]
    nonzero: list[bool]
    linear: Closure


def linearize(function: Callable[..., Sequence[Value]], inputs: Sequence[Value]) -> Linearization:
    trace = PartialEvalTrace("a derivative")
    with under(trace):
        tangents = [trace.new_input(x.type) for x in inputs]
        duals = jvp(function, list(map(Dual, inputs, tangents)))
    # A linear function of no unknown is zero.
    nonzero = [trace.is_unknown(tangent) and dtypes.is_inexact(primal.dtype) for primal, tangent in duals]
    linear = trace.finish(tangent for _, tangent in compress(duals, nonzero) if tangent is not None)
    return Linearization([dual.primal for dual in duals], nonzero, linear)
