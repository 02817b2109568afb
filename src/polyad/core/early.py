"""Computing while tracing, where the operands are known."""

from __future__ import annotations

from collections.abc import Sequence

from polyad.core.primitive import Effect, Primitive
from polyad.core.trace import ROOT, CustomJvpCall, Trace, under
from polyad.core.values import Concrete, Value


class EarlyTrace(Trace):
    """Runs at once whatever needs no traced array, symbolic size or callback with effects. Its parent gets the rest."""

    transparent = True

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        waits = primitive.effect > Effect.RAISES or primitive.symbols - {primitive.binds}
        if waits or not _are_known(operands):
            return self.delegate(primitive, operands)
        with under(ROOT):
            return ROOT.process(primitive, operands)

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.function(*operands) if _are_known(operands) else call.staged(*operands)


def _are_known(operands: Sequence[Value]) -> bool:
    return all(isinstance(operand, Concrete) for operand in operands)
