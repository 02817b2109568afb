"""Things of Python's own that have parts but no fields: methods, partials, functions and a few containers.

Each comes apart into a `Shell` and its parts, which are named by the step that leads to them.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from polyad.trees.instances import is_instance


@dataclass(frozen=True)
class Shell:
    """All of a wrapper but its parts. Those with equal keys are interchangeable."""

    key: Any
    around: Callable[[Sequence[Any]], Any] = field(compare=False)


Unwrapped: TypeAlias = tuple[Shell, dict[str, Any]]


def _numbered(step: str, parts: Sequence[Any]) -> dict[str, Any]:
    return {f"{step}[{k}]": part for k, part in enumerate(parts)}


def _named(step: str, parts: Any) -> dict[str, Any]:
    return {f"{step}[{name!r}]": part for name, part in parts.items()}


def _method(x: types.MethodType) -> Unwrapped:
    function = x.__func__
    return Shell(function, lambda parts: types.MethodType(function, *parts)), {".__self__": x.__self__}


def _partial(x: functools.partial[Any]) -> Unwrapped:
    cls, count, names, attributes = type(x), 1 + len(x.args), tuple(x.keywords), dict(vars(x))

    def around(parts: Sequence[Any]) -> Any:
        made = functools.partial.__new__(cls, *parts[:count], **dict(zip(names, parts[count:], strict=True)))
        vars(made).update(attributes)
        return made

    return Shell(cls, around), {".func": x.func} | _numbered(".args", x.args) | _named(".keywords", x.keywords)


def _mapping_proxy(x: types.MappingProxyType[Any, Any]) -> Unwrapped:
    keys = tuple(x)
    return Shell(keys, lambda parts: types.MappingProxyType(dict(zip(keys, parts, strict=True)))), _named("", x)


def _object_array(x: np.ndarray[Any, Any]) -> Unwrapped:
    shape = x.shape
    return Shell(shape, lambda parts: np.fromiter(parts, object).reshape(shape)), _numbered(".flat", list(x.flat))


def _function(x: types.FunctionType) -> Unwrapped:
    code, names, cells, defaults = x.__code__, x.__globals__, x.__closure__ or (), x.__defaults__ or ()
    attributes = {name: getattr(x, name) for name in functools.WRAPPER_ASSIGNMENTS} | vars(x)
    keywords, first, second = tuple(x.__kwdefaults__ or ()), len(cells), len(cells) + len(defaults)

    def around(parts: Sequence[Any]) -> Any:
        made = types.FunctionType(code, names, None, tuple(parts[first:second]) or None, tuple(parts[:first]))
        made.__kwdefaults__ = dict(zip(keywords, parts[second:], strict=True)) or None
        for name, value in attributes.items():
            setattr(made, name, value)
        return made

    parts = _numbered(".__closure__", cells) | _numbered(".__defaults__", defaults)
    return Shell((code, id(names)), around), parts | _named(".__kwdefaults__", x.__kwdefaults__ or {})


_CELL = Shell(types.CellType, lambda parts: types.CellType(*parts))
_TRANSFORMED = Shell("transformed", lambda parts: parts[0]())


def contents_of(cell: types.CellType, unbound: Any = None) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return unbound


def recipe_of(x: Any) -> Any:
    """The call that made one of our transformed functions, and None for anything else."""
    return getattr(x, "__dict__", {}).get("_again") if type(x).__module__.startswith("polyad.") else None


def as_holder(x: Any) -> Unwrapped | None:
    """One whose parts belong to the object that holds it, as its fields do."""
    cls = type(x)
    if cls is types.MethodType:
        return _method(x) if is_instance(x.__self__) else None
    if issubclass(cls, functools.partial):
        return _partial(x)
    if cls is np.ndarray:
        return _object_array(x) if x.dtype.kind == "O" and not {str}.issuperset(map(type, x.flat)) else None
    return _mapping_proxy(x) if cls is types.MappingProxyType else None


def as_reference(x: Any) -> Unwrapped | None:
    """One through which a function may refer to an object."""
    if type(x) is types.FunctionType:
        return _function(x)
    if type(x) is types.CellType:
        return _CELL, {".cell_contents": contents_of(x)}
    if (recipe := recipe_of(x)) is not None:
        return _TRANSFORMED, {"._again": recipe}
    return as_holder(x)
