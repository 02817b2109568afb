"""Jaxprs: polyad's programs, for libraries that keep one to run later."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from polyad import trees
from polyad.api import inspection
from polyad.api.static import stage_call
from polyad.compat.arrays import array_of, is_key, operand, with_key_structs, without_key_structs
from polyad.compat.equations import ClosedJaxpr, Jaxpr
from polyad.core.array import Array, ShapeDtypeStruct, describe, type_of
from polyad.core.staging import Closure, replay
from polyad.dispatch.arguments import as_positions
from polyad.primitives.views import zeros
from polyad.settings import config


def are_keys(structure: trees.Structure) -> list[bool]:
    """For each array that compiled code sees in such a tree, whether it is the words of keys."""
    return list(map(is_key, trees.flatten(structure.unflatten([0] * structure.num_leaves), is_key)[0]))


def closed_jaxpr(closure: Closure, keys_out: Sequence[bool]) -> ClosedJaxpr:
    # With 64-bit types off, a library could narrow the words of a key. `eval_jaxpr` takes them in either form.
    narrow = not config.settings.enable_x64
    consts = [array_of(value, narrow and value.dtype == np.uint64) for value in closure.captured]
    return ClosedJaxpr(Jaxpr(closure.program, len(consts), keys_out), consts)


def eval_jaxpr(jaxpr: Jaxpr, consts: Sequence[Any], *args: Any, propagate_source_info: bool = True) -> list[Array]:
    program, values = jaxpr.program, list(map(operand, (*consts, *args)))
    given = [value.type for value in values]
    if [type.dtype for type in given] != [type.dtype for type in program.input_types]:
        raise TypeError(f"eval_jaxpr: the program takes {program.input_types}, but got {given}")
    return list(map(array_of, replay(program, values), jaxpr.keys_out))


def make_jaxpr(
    fun: Callable[..., Any], static_argnums: int | Iterable[int] = (), return_shape: bool = False
) -> Callable[..., Any]:
    @functools.wraps(fun, updated=())
    def traced(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = without_key_structs((args, kwargs))
        closure, _, result = stage_call("make_jaxpr", fun, as_positions(static_argnums), args, kwargs, type_of)
        jaxpr = closed_jaxpr(closure, are_keys(result))
        if not return_shape:
            return jaxpr
        return jaxpr, with_key_structs(result.unflatten(map(describe, closure.program.output_types)))

    return traced


def eval_shape(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`polyad.eval_shape`, whose function may also return structs."""

    def with_arrays(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.containers(without_key_structs(fun(*args, **kwargs)))
        return structure.unflatten(Array(zeros(x._type)) if isinstance(x, ShapeDtypeStruct) else x for x in leaves)

    args, kwargs = without_key_structs((args, kwargs))
    return with_key_structs(inspection.eval_shape(lambda given: with_arrays(*given[0], **given[1]), (args, kwargs)))
