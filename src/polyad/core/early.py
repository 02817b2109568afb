"""Computing while tracing, where the operands are known."""

from __future__ import annotations

from collections.abc import Sequence

from polyad.core.primitive import Primitive
from polyad.core.trace import ROOT, CustomJvpCall, Trace, under
from polyad.core.values import Concrete, Value


class EarlyTrace(Trace):
    """Runs at once whatever needs no traced array, and leaves the rest to its parent."""

    transparent = True

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if primitive.symbols or not all(isinstance(operand, Concrete) for operand in operands):
            return self.delegate(primitive, operands)
        with under(ROOT):
            return ROOT.process(primitive, operands)

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.staged(*operands)
