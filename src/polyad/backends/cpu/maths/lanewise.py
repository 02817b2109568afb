"""Functions that we borrow from SciPy, called on one lane after another.

`scipy.special.cython_special` exports C functions that need no GIL, as capsules named by their signatures.
Code refers to them by name alone, so it can be cached on disk, and SciPy is imported only when such code is
linked.
"""

from __future__ import annotations

from collections.abc import Callable

from polyad.backends.cpu.llvm.builder import function_of
from polyad.backends.cpu.llvm.operands import F64, I32, Operand


def _each_lane(callee: str, *operands: Operand) -> Operand:
    """Apply a scalar C function whose result has the type of its first argument."""
    function, type = function_of(operands[0]), operands[0].type
    # Going through memory spares saving the vectors around each call.
    slots = [function.variable(operand.type, operand) for operand in operands]
    results = function.variable(type)
    with function.loop(0, type.lanes) as lane:
        arguments = []
        for slot in slots:
            scalar = slot.type.times(1)
            at = slot.address.offset(lane if slot.type.lanes > 1 else 0, scalar)
            arguments.append(function.load(scalar, at))
        result = function.call(callee, type.times(1), *arguments)
        function.store(results.address.offset(lane, result.type), result)
    return results.get()


def _from_scipy(name: str) -> Callable[..., Operand]:
    """The function of that name in `scipy.special`, computed in float64."""

    def emit(*operands: Operand) -> Operand:
        skip_dispatch = operands[0].function.operand(0, I32)  # Cython adds this to every signature.
        result = _each_lane(f"special.{name}", *(x.to(F64) for x in operands), skip_dispatch).to(operands[0].type)
        for x in operands:  # In SciPy 1.14, `gammainc(nan, 0)` is 0.
            result = x.ne(x).select(x, result)
        return result

    return emit


bessel_i0e, bessel_i1e = map(_from_scipy, ("i0e", "i1e"))
igamma, igammac, betainc = map(_from_scipy, ("gammainc", "gammaincc", "betainc"))
