"""`jax.interpreters.partial_eval`: running what the known arguments determine, and staging the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from polyad.compat.arrays import ShapedArray, array_of, is_key, operand, typeof, value_in, without_key_structs
from polyad.compat.equations import Jaxpr
from polyad.compat.programs import closed_jaxpr
from polyad.compat.wrapped import WrappedFun
from polyad.core.array import Array, type_of
from polyad.core.trace import under
from polyad.transforms.partial_eval import PartialEvalTrace

__all__ = ["PartialVal", "trace_to_jaxpr_nounits"]


class PartialVal(NamedTuple):
    """The aval of an unknown array, or else a value."""

    aval: ShapedArray | None
    value: Any

    @classmethod
    def known(cls, const: Any) -> PartialVal:
        return cls(None, const)

    @classmethod
    def unknown(cls, aval: ShapedArray) -> PartialVal:
        return cls(aval, None)

    def is_known(self) -> bool:
        return self.aval is None


def trace_to_jaxpr_nounits(
    fun: WrappedFun, pvals: Sequence[PartialVal], instantiate: bool | Sequence[bool] = False
) -> tuple[Jaxpr, list[PartialVal], list[Any]]:
    """The program from the unknown arguments to the unknown results, then every result, then the constants."""
    trace = PartialEvalTrace("a function of arrays that have only a shape")

    def argument(aval: ShapedArray | None, value: Any) -> Any:
        if aval is None:
            return value
        struct = without_key_structs(aval)
        return array_of(trace.new_input(type_of(struct._words if is_key(struct) else struct)), is_key(struct))

    with under(trace):
        results = fun.call_wrapped(*(argument(*pval) for pval in pvals))
    forced = [instantiate] * len(results) if isinstance(instantiate, bool) else instantiate
    late = [f or (isinstance(x, Array) and trace.is_unknown(value_in(x))) for f, x in zip(forced, results, strict=True)]
    staged = list(compress(results, late))
    closed = closed_jaxpr(trace.finish(map(operand, staged)), list(map(is_key, staged)))
    found = [PartialVal.unknown(typeof(x)) if u else PartialVal.known(x) for x, u in zip(results, late, strict=True)]
    return closed.jaxpr, found, closed.consts
