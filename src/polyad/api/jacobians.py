"""Whole Jacobians: the derivative or its transpose, applied to every unit vector at once."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from polyad.absence.eager import Applying, Linear, plainly_first
from polyad.api.derivatives import Differentiated, Linearized, check_kinds, check_results, checked_as, chosen_inputs
from polyad.api.pickling import picklable
from polyad.core import dtypes
from polyad.core.primitive import Batched, Dual
from polyad.core.program import Program
from polyad.core.size import size_value
from polyad.core.staging import replay
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable, of_chosen, wraps
from polyad.primitives.elementwise import convert, eq
from polyad.primitives.markers import Seed, Settle, marked
from polyad.primitives.slicing import split_axis
from polyad.primitives.views import Iota, mapped, move_axis, reshape, tangent_of
from polyad.shapes.polynomial import Dim, product
from polyad.transforms import batch
from polyad.transforms.jvp import jvp, pair_up
from polyad.transforms.linearize import linearize
from polyad.trees import Structure, from_values
from polyad.trees.slopes import only_slopes


def _unit_vectors(types: Sequence[ArrayType]) -> tuple[Dim, list[Batched]]:
    """A batch with a one in each element of these arrays in turn, and its size."""
    sizes = [product(type.shape) for type in types]
    *starts, total = itertools.accumulate(sizes, operator.add, initial=0)
    rows = reshape(Iota(total, dtypes.INT64)(), (total, 1))
    ones = [eq(rows, Iota(n, dtypes.INT64)() + size_value(start)) for n, start in zip(sizes, starts, strict=True)]
    units = [reshape(convert(x, t.dtype), (total, *t.shape)) for x, t in zip(ones, types, strict=True)]
    return total, [Batched(x, True) for x in units]


def _images(apply: Linear, types: Sequence[ArrayType], program: Program, residuals: Sequence[Value]) -> list[Value]:
    """What a linear program makes of the unit vectors, which lie along the first axis."""
    total, units = _unit_vectors(types)

    def run(derivative: Applying) -> list[Value]:
        return [mapped(total, image) for image in batch.vmap(lambda *seeds: derivative(apply, seeds), total, units)]

    return plainly_first(run, program, residuals)


def _pieces(image: Value, types: Sequence[ArrayType]) -> list[Value]:
    """The image of the unit vectors, with the rows for each array apart."""
    return split_axis(image, 0, [product(type.shape) for type in types])


def assemble(
    blocks: Iterable[Iterable[Value]], result: Structure, arguments: Structure, argnums: Any, aux: tuple[Any, ...]
) -> Any:
    """A tree like the result, with a tree like the arguments at each leaf."""
    rows = [from_values(arguments, row) for row in blocks]
    matrix = only_slopes(result.unflatten(row[0] if isinstance(argnums, int | np.integer) else row for row in rows))
    return (matrix, *aux) if aux else matrix


def _push_unit_vectors(function: Differentiated, inputs: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """The function's outputs, and their tangents.

    Carrying the tangents through a loop stores nothing per trip. But outside `jit`, Python may look at what a
    loop gives, so there the primals run first.
    """
    if context.trace.concrete:
        outputs, nonzero, (program, residuals) = linearize(function, inputs)

        def push(tangents: Sequence[Value]) -> list[Value]:
            return list(map(tangent_of, pair_up(outputs, replay(program, [*residuals, *tangents]), nonzero)))

        return outputs, _images(push, [x.type for x in inputs], program, residuals)

    def both(*tangents: Value) -> list[Value]:
        duals = jvp(function, list(map(Dual, inputs, marked(Seed(), tangents))))
        return [x for dual in duals for x in (dual.primal, *marked(Settle(), [tangent_of(dual)]))]

    total, units = _unit_vectors([x.type for x in inputs])
    results = batch.vmap(both, total, units)
    return [primal.value for primal in results[::2]], [mapped(total, image) for image in results[1::2]]


@picklable
def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun` by forward mode, which suits few inputs.

    Each block has shape `result.shape + argument.shape`. With `has_aux`, the result is `(jacobian, aux)`.
    """
    check_callable("jacfwd", fun)

    @checked_as("jacobian")
    @wraps(fun)
    def forward(*args: Any, **kwargs: Any) -> Any:
        positions, inputs, structure = chosen_inputs("jacfwd", fun, argnums, args, holomorphic, allow_int=False)
        if not holomorphic:
            advice = "For a complex argument, use holomorphic=True, jacrev or jvp."
            check_kinds("jacfwd", inputs, structure, "differentiated arguments", "f", advice)
        function = Differentiated(of_chosen(fun, positions, args, kwargs), structure, has_aux)
        outputs, images = _push_unit_vectors(function, inputs)
        results, types = outputs[: function.result.num_leaves], [x.type for x in inputs]
        if holomorphic:
            check_results("jacfwd", results, function.result, holomorphic)
        blocks = (
            [
                reshape(move_axis(p, 0, y.ndim), y.shape + t.shape)
                for p, t in zip(_pieces(image, types), types, strict=True)
            ]
            for y, image in zip(results, images, strict=False)
        )
        return assemble(blocks, function.result, structure, argnums, function.aux(outputs))

    return forward


@picklable
def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun` by reverse mode, which suits few outputs.

    Each block has shape `result.shape + argument.shape`. With `has_aux`, the result is `(jacobian, aux)`.
    """
    check_callable("jacrev", fun)

    @checked_as("jacobian")
    @wraps(fun)
    def reverse(*args: Any, **kwargs: Any) -> Any:
        positions, inputs, structure = chosen_inputs("jacrev", fun, argnums, args, holomorphic, allow_int)
        linear = Linearized(of_chosen(fun, positions, args, kwargs), inputs, structure, has_aux)
        check_results("jacrev", linear.outputs, linear.result, holomorphic)
        images = _images(linear.pull, linear.output_types, linear.program, linear.residuals)
        columns = [_pieces(image, linear.output_types) for image in images]
        blocks = (
            [reshape(column[i], y.shape + x.shape) for x, column in zip(inputs, columns, strict=True)]
            for i, y in enumerate(linear.outputs)
        )
        return assemble(blocks, linear.result, structure, argnums, linear.aux)

    return reverse


jacobian = jacrev


@boundary
def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `fun`, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
