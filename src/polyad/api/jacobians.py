"""Whole Jacobians: linearize once, and apply the linear map or its transpose to every unit vector at once."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad.api.arguments import check_callable, of_chosen, wraps
from polyad.api.derivatives import Linearized, check_kinds, check_results, chosen_inputs
from polyad.core import dtypes
from polyad.core.primitive import Batched
from polyad.core.size import size_value
from polyad.core.trees import from_values
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.elementwise import convert, eq
from polyad.primitives.slicing import slice_axis
from polyad.primitives.views import Iota, mapped, move_axis, reshape
from polyad.shapes.polynomial import Dim, product
from polyad.transforms import batch


def _on_unit_vectors(linear: Callable[[Sequence[Value]], list[Value]], types: Sequence[ArrayType]) -> list[list[Value]]:
    """For each argument of `linear` and each result, a matrix with a row per element of the argument."""
    sizes = [product(type.shape) for type in types]
    starts: list[Dim] = list(itertools.accumulate(sizes, operator.add, initial=0))
    total = starts.pop()
    rows = reshape(Iota(total, dtypes.INT64)(), (total, 1))
    bases = [
        reshape(convert(eq(rows, Iota(size, dtypes.INT64)() + size_value(start)), type.dtype), (total, *type.shape))
        for type, start, size in zip(types, starts, sizes, strict=True)
    ]
    images = batch.vmap(lambda *xs: linear(xs), total, [Batched(basis, True) for basis in bases])
    stacked = [mapped(total, image) for image in images]
    return [[slice_axis(x, 0, start, size) for x in stacked] for start, size in zip(starts, sizes, strict=True)]


def _assemble(linear: Linearized, block: Callable[[int, int], Value], argnums: Any) -> Any:
    """A tree like the result, with a tree like the arguments at each leaf."""

    def row(i: int, output: ArrayType) -> Any:
        blocks = [reshape(block(i, j), output.shape + x.shape) for j, x in enumerate(linear.input_types)]
        by_argument = from_values(linear.arguments, blocks)
        return by_argument[0] if isinstance(argnums, int | np.integer) else by_argument

    matrix = linear.result.unflatten(itertools.starmap(row, enumerate(linear.output_types)))
    return (matrix, *linear.aux) if linear.aux else matrix


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun` by forward mode, which suits few inputs.

    Each block has shape `result.shape + argument.shape`. With `has_aux`, the result is `(jacobian, aux)`.
    """
    check_callable("jacfwd", fun)

    @wraps(fun)
    def forward(*args: Any, **kwargs: Any) -> Any:
        positions, inputs, structure = chosen_inputs("jacfwd", argnums, args, holomorphic, allow_int=False)
        if not holomorphic:
            advice = "For a complex argument, use holomorphic=True, jacrev or jvp."
            check_kinds("jacfwd", inputs, structure, "differentiated arguments", "f", advice)
        linear = Linearized(of_chosen(fun, positions, args, kwargs), inputs, structure, has_aux)
        if holomorphic:
            check_results("jacfwd", linear, holomorphic)
        columns = _on_unit_vectors(linear.push, linear.input_types)
        return _assemble(linear, lambda i, j: move_axis(columns[j][i], 0, columns[j][i].ndim - 1), argnums)

    return forward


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

    @wraps(fun)
    def reverse(*args: Any, **kwargs: Any) -> Any:
        positions, inputs, structure = chosen_inputs("jacrev", argnums, args, holomorphic, allow_int)
        linear = Linearized(of_chosen(fun, positions, args, kwargs), inputs, structure, has_aux)
        check_results("jacrev", linear, holomorphic)
        rows = _on_unit_vectors(linear.pull, linear.output_types)
        return _assemble(linear, lambda i, j: rows[i][j], argnums)

    return reverse


jacobian = jacrev


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `fun`, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
