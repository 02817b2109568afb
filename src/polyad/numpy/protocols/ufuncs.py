"""`__array_ufunc__`: the elementwise functions of NumPy and `scipy.special`, with their methods.

An operator with a NumPy array on its left comes here too, as `np.add(a, x)`, and cannot be told from that call.
So the ufuncs behind operators are always ours, and `a + x` is `x + a` whether or not anything is traced.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.numpy import creation, elementwise, logic, products
from polyad.numpy.protocols.arguments import NESTS, as_numpy, as_operand, assign, counterpart, is_traced

_OPERATORS: dict[Any, Callable[..., Any]] = {
    getattr(np, name): getattr(module, name)
    for module, names in (
        (elementwise, "add subtract multiply divide floor_divide remainder divmod power negative positive absolute"),
        (logic, "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"),
        (logic, "equal not_equal less less_equal greater greater_equal"),
        (products, "matmul"),
    )
    for name in names.split()
}
# The names of the functions that do the work of a method, as `sum` does that of `add.reduce`.
_FOLDS = {
    "reduce": {
        "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "fmax": "nanmax", "fmin": "nanmin",
        "logical_and": "all", "logical_or": "any",
    },
    "accumulate": {"add": "cumsum", "multiply": "cumprod"},
}  # fmt: skip
_UPDATES = {"add": "add", "subtract": "subtract", "multiply": "multiply", "maximum": "max", "minimum": "min"}
# These choose the result's layout and class, or which conversions are errors.
_WITHOUT_EFFECT = ("order", "subok", "casting")
_NUMPY, _SCIPY = ("polyad.numpy",), ("polyad.numpy.special", "polyad.numpy")


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    operator = _OPERATORS.get(ufunc) if method == "__call__" else None
    if operator and not options and type(inputs[0]) not in NESTS and type(inputs[-1]) not in NESTS:
        return operator(*inputs)  # Operators take this path, so it is kept short.
    targets = inputs[:1] if method == "at" else options.get("out", ())
    traced = is_traced((inputs, *options.values()))
    if traced or (operator and not targets) or Array in map(type, targets):
        return _by_polyad(ufunc, method, inputs, options)
    return getattr(ufunc, method)(*as_numpy(inputs), **{name: as_numpy(x) for name, x in options.items()})


def _by_polyad(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    shown = name if method == "__call__" else f"{name}.{method}"
    options = {key: value for key, value in options.items() if key not in _WITHOUT_EFFECT}
    if method == "at":
        assign(shown, inputs[0], _updated(ufunc, *inputs))
        return None
    operands, targets = list(map(as_operand, inputs)), options.pop("out", ())
    mask = True
    if method in ("__call__", "outer"):
        mask = options.pop("where", True)
        result = _applied(_ours(ufunc), _spread(*operands) if method == "outer" else operands, **options)
    else:
        result = _folded(ufunc, method, operands, {"axis": 0, **options})
    if not targets:
        return result  # What `where` leaves out is then arbitrary.
    stored = [
        part if target is None else assign(shown, target, logic.where(as_operand(mask), part, target))
        for target, part in zip(targets, result if ufunc.nout > 1 else [result], strict=True)
    ]
    return tuple(stored) if ufunc.nout > 1 else stored[0]


def _ours(ufunc: np.ufunc) -> Any:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return counterpart(f"numpy.{name}", name, _NUMPY)
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        # SciPy's `zeta` is a Python function over two private ufuncs.
        return counterpart(f"scipy.special.{name}", "zeta" if name.endswith("_zeta") else name, _SCIPY)
    return counterpart(f"the ufunc {name}", name, ())


def _applied(function: Callable[..., Any], operands: list[Any], dtype: Any = None, **options: Any) -> Any:
    """A `dtype` is the one to compute in, except that a boolean one is that of a predicate's result."""
    if dtype is None or np.dtype(dtype) == bool:
        return function(*operands, **options)
    return function(*(creation.asarray(x, dtype) for x in operands), **options)


def _spread(x: Any, y: Any) -> list[Any]:
    """The operands on separate axes, so that they broadcast to every pair."""
    return [creation.asarray(x)[(..., *[None] * creation.asarray(y).ndim)], y]


def _folded(ufunc: np.ufunc, method: str, operands: list[Any], options: dict[str, Any]) -> Any:
    if (mask := options.pop("where", True)) is not True:
        options["where"] = as_operand(mask)
    options = {key: x for key, x in options.items() if x is not None or key == "axis"}
    if name := _FOLDS.get(method, {}).get(ufunc.__name__):
        return counterpart(name, name, _NUMPY)(*operands, **options)
    if not hasattr(function := _ours(ufunc), method):
        raise TypeError(
            f"{ufunc.__name__}.{method} cannot take a traced array. Fold with lax.reduce or lax.associative_scan."
        )
    return getattr(function, method)(*operands, **options)


def _updated(ufunc: np.ufunc, target: Any, index: Any, *operands: Any) -> Any:
    """What `ufunc.at` leaves in its target."""
    places = creation.asarray(target).at[index]
    if not operands:
        return places.apply(_ours(ufunc))
    if ufunc.__name__ not in _UPDATES:
        raise TypeError(f"{ufunc.__name__}.at cannot change an Array; use a method of x.at[index]")
    return getattr(places, _UPDATES[ufunc.__name__])(*map(as_operand, operands))
