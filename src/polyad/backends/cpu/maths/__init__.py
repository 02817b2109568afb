"""The maths library of generated code, in float32 and float64.

LLVM's own vector `exp` and its kin run at scalar speed, and inlining ours would make up most of the compile
time. So each function is compiled once per type and width, when first linked, and called out of line. There
are three widths: one lane, one register and two registers. `call` pads or splits other vectors to fit.

Our own elementary functions are within 4 ulp over the whole range, subnormals included. On one machine, a
lane's result has the same bits at every width and whatever the other lanes hold, except that a NaN may be any
NaN. No input traps.
"""

from __future__ import annotations

from collections.abc import Sequence

from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import Operand, Type
from polyad.backends.cpu.maths import (
    error_function,
    exponential,
    gamma,
    lanewise,
    logarithm,
    power,
    trigonometric,
    zeta,
)
from polyad.backends.cpu.maths.tabled import TabledFunction
from polyad.compiler.target import Target
from polyad.ir.operations import OPERATIONS

_MODULES = {
    exponential: "exp expm1 logistic logistic_slope sech_squared sinh cosh tanh",
    logarithm: "log log1p asinh acosh atanh",
    power: "pow pow_less_one cbrt",
    trigonometric: "sin cos tan asin acos atan atan2",
    error_function: "erf erfc erf_inv",
    gamma: "lgamma digamma",
    zeta: "hurwitz_zeta",
    lanewise: "bessel_i0e bessel_i1e igamma igammac betainc",
}
# For each name, what emits the body.
_FUNCTIONS = {name: getattr(module, name) for module, names in _MODULES.items() for name in names.split()}

NAMES = frozenset(_FUNCTIONS)
# A function and its slope share most of their work. The function "f_and_g" gives the lanes of f and then of g.
PAIRS = ("sin", "cos"), ("tanh", "sech_squared"), ("logistic", "logistic_slope")


def call(name: str, *operands: Operand, register_bytes: int, pair: Sequence[str] = ()) -> Operand:
    """Emit the calls that apply a function to operands of one float type, with any number of lanes.

    Given the `pair` that it is in, the calls are those that its partner makes too.
    """
    function, type = operands[0].function, operands[0].type
    assert len(operands) == OPERATIONS[name].arity, (name, len(operands))
    assert type.kind == "f" and all(x.type == type for x in operands), (name, [x.type for x in operands])
    lanes, register = type.lanes, register_bytes * 8 // type.bits
    result = operands[0]
    for start in range(0, lanes, 2 * register):
        count = min(lanes - start, 2 * register)
        piece = type.times(1 if count == 1 else register if count <= register else 2 * register)
        # Padding repeats a real lane, so it takes no rare branch that the real lanes would not.
        chosen = [start + min(i, count - 1) for i in range(piece.lanes)]
        arguments = [x.shuffle(chosen) for x in operands]
        names = pair or [name]
        callee, joint = f"maths.{'_and_'.join(names)}.{piece.suffix}", piece.times(len(names) * piece.lanes)
        value = function.call(callee, joint, *arguments, pure=True).part(names.index(name) * piece.lanes, piece.lanes)
        if count == 1:
            result = result.with_lane(start, value)
            continue
        placed = value.shuffle([min(max(i - start, 0), count - 1) for i in range(lanes)])
        result = result.shuffle([i + lanes * (i >= start) for i in range(lanes)], placed) if start else placed
    return result


def definition(name: str, type: Type, target: Target) -> Module:
    """The module that defines one function or pair at one type and width."""
    parts, module, symbol = name.split("_and_"), Module(), f"maths.{name}.{type.suffix}"
    joint, kind = type.times(len(parts) * type.lanes), TabledFunction if target.is_arm else Function
    function = module.functions[symbol] = kind(module, symbol, joint, [type] * OPERATIONS[parts[0]].arity)
    first, *others = (_FUNCTIONS[part](*function.parameters) for part in parts)
    function.give(first.followed_by(*others) if others else first)
    return module
