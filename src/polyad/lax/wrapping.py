"""From a scalar primitive to the public function of the same name."""

from __future__ import annotations

import re
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from polyad.core.array import Array, type_of
from polyad.diagnostics.tracebacks import named_boundary
from polyad.lax.comparing import compared
from polyad.lax.operands import same_dtype
from polyad.primitives.elementwise import Scalar, eq, ge, gt, le, lt, ne


def apply(function: Scalar, *arrays: Any) -> Array:
    return Array(function(*same_dtype(function.name, *arrays)))


def unary(function: Scalar, doc: str, name: str = "") -> Callable[[Any], Array]:
    def wrapper(x: Any) -> Array:
        return apply(function, x)

    return named_boundary(wrapper, name or function.name, doc, "polyad.lax")


def _adapts_to_integers(x: Any, y: Any) -> bool:
    types = [type_of(0 if type(z) is int else z) for z in (x, y)]
    return all(type.kind in "iu" for type in types) and any(type.weak for type in types)


def binary(function: Scalar, doc: str, name: str = "") -> Callable[[Any, Any], Array]:
    compares = function in (eq, ne, lt, le, gt, ge)

    def wrapper(x: Any, y: Any) -> Array:
        if compares and _adapts_to_integers(x, y):
            return Array(compared(function, x, y))
        return apply(function, x, y)

    return named_boundary(wrapper, name or function.name, doc, "polyad.lax")


def with_accuracy(function: Scalar, doc: str) -> Callable[..., Array]:
    def wrapper(x: Any, *, accuracy: None = None) -> Array:
        if accuracy is not None:
            raise NotImplementedError(f"lax.{function.name} has one implementation; leave out accuracy=")
        return apply(function, x)

    return named_boundary(wrapper, function.name, doc, "polyad.lax")


def spelled(call: str, evaluate: Callable[..., Array], doc: str, module: str) -> Callable[..., Array]:
    """The function that `call` spells, such as "zeta(x, q)". It gives `evaluate` its name and then its arguments."""
    name, *names = re.findall(r"\w+", call)
    parameters = [Parameter(each, Parameter.POSITIONAL_OR_KEYWORD, annotation="Any") for each in names]
    signature = Signature(parameters, return_annotation="Array")

    def function(*args: Any, **kwargs: Any) -> Array:
        try:
            arrays = signature.bind(*args, **kwargs).args if kwargs or len(args) != len(names) else args
        except TypeError as error:
            raise TypeError(f"{call}: {error}") from None
        return evaluate(name, *arrays)

    function.__signature__ = signature  # type: ignore[attr-defined]
    return named_boundary(function, name, doc, module)
