"""JAX's two ways to give a derivative rule to a function that closes over arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import polyad.numpy as pnp
from polyad import tree
from polyad.api.custom_rules import custom_vjp
from polyad.api.static import stage_call
from polyad.control.higher_order import merge
from polyad.core.array import Array, as_value, type_of
from polyad.core.staging import replay
from polyad.core.trace import Tracer
from polyad.trees import flatten, from_values

Function = Callable[..., Any]


def closure_convert(fun: Function, *example_args: Any) -> tuple[Function, list[Array]]:
    """The traced arrays that `fun` closes over, after a function that takes them as further arguments."""
    (program, captured), types, result = stage_call("closure_convert", fun, (), example_args, {}, type_of)
    traced, count = [isinstance(value, Tracer) for value in captured], len(example_args)
    constants = [value for value in captured if not isinstance(value, Tracer)]
    expected = flatten(example_args, tied=True)[1], [(type.shape, type.dtype) for type in types], sum(traced)

    def converted(*args: Any) -> Any:
        leaves, structure = flatten(args[:count], tied=True)
        values, hoisted = list(map(as_value, leaves)), list(map(as_value, args[count:]))
        if (structure, [(value.shape, value.dtype) for value in values], len(hoisted)) != expected:
            raise TypeError(
                f"closure_convert: the function takes arrays of types {types} in the structure of the examples, "
                f"and then the {sum(traced)} that were closed over, but got {args}"
            )
        return from_values(result, replay(program, [*merge(traced, constants, hoisted), *values]))

    return converted, [Array(value) for value in captured if isinstance(value, Tracer)]


def custom_gradient(fun: Function) -> Function:
    """`fun` returns its result and a pullback, which gives a cotangent for each argument."""

    def forward(*args: Any) -> tuple[Any, Any]:
        result, pullback = fun(*args)
        return result, closure_convert(pullback, tree.map(pnp.zeros_like, result))

    @functools.wraps(fun)
    def function(*args: Any) -> Any:
        def backward(residuals: tuple[Function, list[Array]], cotangent: Any) -> Any:
            pullback, closed = residuals
            cotangents = pullback(cotangent, *closed)
            bare = len(args) == 1 and tree.structure(cotangents) != tree.structure(args)
            return (cotangents,) if bare else cotangents

        ruled = custom_vjp(lambda *args: fun(*args)[0])
        ruled.defvjp(forward, backward)
        return ruled(*args)

    return function
