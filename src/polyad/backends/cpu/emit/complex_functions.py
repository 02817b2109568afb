"""The common functions of complex numbers, from real ones on vectors of parts, in float64.

Each formula holds where no step overflows or underflows. The few lanes beyond that take C's answer.
"""

from __future__ import annotations

from collections.abc import Callable

from polyad.backends.cpu.llvm.operands import Operand
from polyad.backends.cpu.maths.floats import exact_product, patch

NAMES = frozenset(["exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh"])
Call = Callable[..., Operand]


def apply(name: str, z: Operand, call: Call, from_libm: Callable[[], Operand]) -> Operand:
    x, y = z.parts()
    if name in ("log", "sqrt"):
        size = abs(x) + abs(y)
        usual, is_usual = (_log if name == "log" else _sqrt)(x, y, call), (size > 1e-140) & (size < 1e140)
    else:
        growing, turning = (y, x) if name in ("sin", "cos") else (x, y)
        usual, is_usual = _periodic(name, growing, turning, call), (abs(growing) < 300) & (abs(turning) < 1e300)
    return patch(usual, ~is_usual, from_libm)


def _log(x: Operand, y: Operand, call: Call) -> Operand:
    """Beside the unit circle, the squares are kept exact."""
    a, b = abs(x).max(abs(y)), abs(x).min(abs(y))
    (large, first), (small, second) = exact_product(a, a), exact_product(b, b)
    is_near = (large + small > 0.5) & (large < 2)
    near, far = call("log1p", (large - 1 + small) + (first + second)), call("log", large + small)
    return (is_near.select(near, far) * 0.5).join(call("atan2", y, x))


def _sqrt(x: Operand, y: Operand, _: Call) -> Operand:
    root = ((abs(x) + x.intrinsic("fmuladd", x, y * y).intrinsic("sqrt")) * 0.5).intrinsic("sqrt")
    other = abs(y) / (2 * root)
    return (x < 0).select(other, root).join((x < 0).select(root, other).intrinsic("copysign", y))


def _periodic(name: str, growing: Operand, turning: Operand, call: Call) -> Operand:
    sin, cos = (call(part, turning, pair=("sin", "cos")) for part in ("sin", "cos"))
    if name == "exp":
        return ((size := call("exp", growing)) * cos).join(size * sin)
    sinh, cosh = call("sinh", growing), call("cosh", growing)
    match name:
        case "sin":
            return (cosh * sin).join(sinh * cos)
        case "cos":
            return (cosh * cos).join(-(sinh * sin))
        case "sinh":
            return (sinh * cos).join(cosh * sin)
        case "cosh":
            return (cosh * cos).join(sinh * sin)
    divisor = sinh.intrinsic("fmuladd", sinh, cos * cos)
    return (sinh * cosh / divisor).join(sin * cos / divisor)
