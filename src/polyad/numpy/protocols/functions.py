"""`__array_function__`: the functions of `numpy`, `numpy.linalg` and `numpy.fft` that are not ufuncs.

Ours have JAX's signatures, which differ from NumPy's in small ways. So a call is first read by NumPy's signature,
and then passed on by keyword, less whatever only repeats a default or asks for a layout.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from polyad.api.ragged import Ragged
from polyad.core.array import Array
from polyad.numpy.in_place import as_numpy_would_give
from polyad.numpy.logic import where
from polyad.numpy.protocols.arguments import as_numpy, as_operand, assign, counterpart, is_traced
from polyad.numpy.updates import as_view

_MODULES = {name: f"polyad.{name}" for name in ("numpy", "numpy.linalg", "numpy.fft")}
# The parameters for which a list stands for one array, and not for several or for a shape.
_ARRAYS = frozenset([
    "A", "a", "a1", "a2", "a_max", "a_min", "append", "ar1", "ar2", "arr", "array", "ary", "b", "bins", "c",
    "condition", "element", "f", "fill_value", "fp", "indices", "m", "mask", "max", "min", "p", "prepend", "q", "start",
    "stop", "test_elements", "u", "v", "val", "vals", "values", "w", "weights", "where", "x", "x1", "x2", "xp", "y",
])  # fmt: skip
# These choose an algorithm or the result's class, or allow scratch use of an argument. Our sorts are stable.
_WITHOUT_EFFECT = frozenset(["kind", "overwrite_input", "subok", "casting"])
# In functions whose names end so, `order` is a layout in memory. Elsewhere it changes the result.
_LAYOUTS = ("array", "copy", "einsum", "empty", "full", "ones", "zeros", "_like")
# NumPy's name for a parameter, and ours if we do not have that one.
_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape", "rcond": "rtol"}
# These change their first argument. Ours return its new value.
_IN_PLACE = frozenset(["copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"])
# In NumPy, these give a view of their first argument.
_VIEWS = frozenset([
    "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis", "ravel", "reshape", "rollaxis", "rot90",
    "squeeze", "swapaxes", "transpose", "array_split", "dsplit", "hsplit", "split", "unstack", "vsplit",
])  # fmt: skip
# Before NumPy 2.4, functions written in C have no signature.
_IN_C: dict[str, Callable[..., None]] = {
    "bincount": lambda x, /, weights=None, minlength=0: None,
    "concatenate": lambda arrays, /, axis=0, out=None, **options: None,
    "copyto": lambda dst, src, casting=None, where=True: None,
    "dot": lambda a, b, out=None: None,
    "empty_like": lambda prototype, /, dtype=None, order=None, subok=True, shape=None, **options: None,
    "inner": lambda a, b, /: None,
    "putmask": lambda a, /, mask, values: None,
    "vdot": lambda a, b, /: None,
    "where": lambda condition, x=None, y=None, /: None,
}


def array_function(
    self: Array, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if Ragged in types:
        return NotImplemented
    target = args[0] if args and function.__name__ in _IN_PLACE else kwargs.get("out")
    if type(target) is Array or is_traced((self, args, *kwargs.values())):
        return by_polyad(function, args, kwargs)
    if all(issubclass(kind, Array) or kind is np.ndarray for kind in types):
        # Without a second dispatch, which would come back here for an array in some other kind of container.
        function = getattr(function, "_implementation", function)
    return function(*as_numpy(args), **{name: as_numpy(x) for name, x in kwargs.items()})


def by_polyad(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, module = function.__name__, function.__module__
    shown = f"{module}.{name}"
    ours = _copied if function is np.copyto else counterpart(shown, name, _MODULES.get(module))
    accepted = _signature(ours).parameters
    required, options = _read(function, args, kwargs)
    options = {
        key if key in accepted else _RENAMED.get(key, key): x
        for key, x in options.items()
        if key not in _WITHOUT_EFFECT and not (key == "order" and name.endswith(_LAYOUTS))
    }
    # NumPy reads one triangle of a symmetric matrix.
    options |= {key: False for key in ("symmetrize_input", "inplace") if key in accepted}
    target = options.pop("out", None)
    result = ours(*required, **options)
    if name in _IN_PLACE:
        assign(shown, required[0], result)
        return None
    if name in _VIEWS and type(required[0]) is Array:
        for part in [result] if type(result) is Array else result:
            as_view(part, required[0])
    return as_numpy_would_give(result, name) if target is None else assign(shown, target, result)


def _copied(dst: Any, src: Any, **options: Any) -> Any:
    return where(options.get("where", True), as_operand(src), dst)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(_IN_C.get(function.__name__, lambda *args, **kwargs: None))


def _read(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments to pass by position, and the others that differ from their defaults."""
    signature, required = _signature(function), []
    options: dict[str, Any] = {}
    for name, given in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        x = as_operand(given) if name in _ARRAYS and parameter.kind != parameter.VAR_POSITIONAL else given
        if parameter.kind == parameter.VAR_POSITIONAL:
            required += x
        elif parameter.kind == parameter.VAR_KEYWORD:
            options |= x
        elif parameter.kind == parameter.POSITIONAL_ONLY or parameter.default is parameter.empty:
            required.append(x)
        elif x is not parameter.default and x is not np._NoValue:
            options[name] = x
    return required, options
