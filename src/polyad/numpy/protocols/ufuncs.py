"""`__array_ufunc__`: the elementwise functions of NumPy and `scipy.special`, with their methods.

An operator with a NumPy array on its left comes here too, as `np.add(a, x)`, and cannot be told from that call.
So the ufuncs behind operators are always ours, and `a + x` is `x + a` whether or not anything is traced.
`a += x` comes as `np.add(a, x, out=a)`, and Python binds `a` to what we return, so with a traced `x` it can rebind. The
call spelt out would lose that result, and only the caller's current instruction tells the two apart.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from polyad.api.ragged import Ragged
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import caller_of, without_boundary
from polyad.numpy import creation, elementwise, in_place, logic, products, ufuncs
from polyad.numpy.creation import NESTS
from polyad.numpy.protocols.arguments import as_numpy, as_operand, assign, counterpart, is_traced

_OPERATORS: dict[Any, Callable[..., Any]] = {
    getattr(np, name): without_boundary(getattr(module, name))
    for module, names in (
        (elementwise, "add subtract multiply divide floor_divide remainder divmod power negative positive absolute"),
        (logic, "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"),
        (logic, "equal not_equal less less_equal greater greater_equal"),
        (products, "matmul"),
    )
    for name in names.split()
}
# These choose the result's layout and class, or which conversions are errors.
_WITHOUT_EFFECT = ("order", "subok", "casting")


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    if Ragged in map(type, inputs):
        return NotImplemented
    operator = _OPERATORS.get(ufunc) if method == "__call__" else None
    if operator and not options and type(inputs[0]) not in NESTS and type(inputs[-1]) not in NESTS:
        result = operator(*inputs)  # Operators take this path, so it is kept short.
        return in_place.with_origin(result, *inputs) if hasattr(self, "_origin") else result
    if operator and "out" in options and (frame := caller_of(sys._getframe())) and _runs_an_operator(frame):
        result = in_place.into_numpy(frame, operator, inputs, is_traced(inputs))
        return ufunc(*as_numpy(inputs), **options) if result is None else result
    targets = inputs[:1] if method == "at" else options.get("out", ())
    traced = is_traced((inputs, *options.values()))
    if traced or (operator and not targets) or Array in map(type, targets):
        return _by_polyad(ufunc, method, inputs, options)
    return getattr(ufunc, method)(*as_numpy(inputs), **{name: as_numpy(x) for name, x in options.items()})


def _runs_an_operator(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "BINARY_OP"


def _by_polyad(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    shown, function = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", _ours(ufunc)
    if method != "__call__" and not isinstance(function, ufuncs.ufunc):
        function = ufuncs.ufunc(function, ufunc.nin, ufunc.nout, identity=ufunc.identity, call=function)
    if method == "at":  # Its index may be a tuple.
        assign(shown, inputs[0], function.at(*inputs, inplace=False))
        return None
    options = {key: value for key, value in options.items() if key not in _WITHOUT_EFFECT}
    operands, targets, mask = list(map(as_operand, inputs)), options.pop("out", ()), options.pop("where", True)
    if method in ("__call__", "outer"):
        result = _applied(getattr(function, method), operands, **options)
    else:
        selection, mask = {} if mask is True else {"where": as_operand(mask)}, True
        result = getattr(function, method)(*operands, **options, **selection)
    if not targets:
        return in_place.as_numpy_would_give(result, shown)  # What `where` leaves out is then arbitrary.
    stored = [
        part if target is None else assign(shown, target, logic.where(as_operand(mask), part, target))
        for target, part in zip(targets, result if ufunc.nout > 1 else [result], strict=True)
    ]
    return tuple(stored) if ufunc.nout > 1 else stored[0]


def _ours(ufunc: np.ufunc) -> Any:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return counterpart(f"numpy.{name}", name, "polyad.numpy")
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        # SciPy's `zeta` is a Python function over two private ufuncs.
        return counterpart(f"scipy.special.{name}", "zeta" if name.endswith("_zeta") else name, "polyad.scipy.special")
    return counterpart(f"the ufunc {name}", name, None)


def _applied(function: Callable[..., Any], operands: list[Any], dtype: Any = None, **options: Any) -> Any:
    """A `dtype` is the one to compute in, except that a boolean one is that of a predicate's result."""
    if dtype is None or np.dtype(dtype) == bool:
        return function(*operands, **options)
    return function(*(creation.asarray(x, dtype) for x in operands), **options)
