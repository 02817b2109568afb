"""Every derivative of a function between users' own types, which say themselves where their numbers are.

The wrapping functions are run twice: once to find the parts, and once to put other arrays in their places.
In between, the function is one from a list of arrays to another, and has an ordinary Jacobian.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from polyad import trees
from polyad.api.derivatives import check_kinds
from polyad.api.jacobians import jacfwd, jacrev
from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.types import ArrayType
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.primitives.views import transpose, zeros
from polyad.trees import PARAMETERS
from polyad.trees.instances import Kind, kind_of
from polyad.trees.slopes import only_slopes

Function = Callable[[Any], Any]
Wrapper = Callable[[Any, Function], Any] | None
Extractor = Callable[[Any, Any, Callable[[Any, Any], Array]], Any] | None


def _wrapped(x: Any, wrapper: Wrapper, root: str, replacements: Iterable[Array] = ()) -> tuple[Any, list[Array]]:
    """`x` with an `Array` for each wrapped part, and those. They are the replacements, if there are any."""
    parts: list[Array] = []
    remaining = iter(replacements)

    def wrap(part: Any) -> Any:
        leaves, structure = trees.flatten(part, view=PARAMETERS, tied=True, root=root)
        arrays = [next(remaining, None) for _ in leaves]
        if any(array is None for array in arrays):
            values = trees.to_values(part, root, PARAMETERS, tied=True)[0]
            if root == "x":
                check_kinds("derivative", values, structure, root, "fc", "Only floats can be differentiated.")
            arrays = list(map(Array, values))
        parts.extend(arrays)  # type: ignore[arg-type]
        return structure.unflatten(arrays)

    return wrap(x) if wrapper is None else wrapper(x, wrap), parts


def _each_number(function: Function, tree: Any) -> Any:
    def changed(x: Any) -> Any:
        return function(x) if kind_of(type(x)) in (Kind.ARRAY, Kind.NUMBER) or type(x) is int else x

    return trees.map_leaves(changed, tree, PARAMETERS)


def _blocks_in_place(x: Any, y: Any, d: Callable[[Any, Any], Array]) -> Any:
    return only_slopes(_each_number(lambda x_part: _each_number(lambda y_part: d(x_part, y_part), y), x))


def _primal_and_derivative(
    jacobian: Callable[..., Any], x: Any, f: Function, wrap_input: Wrapper, wrap_output: Wrapper, extract: Extractor
) -> tuple[Any, Any]:
    check_callable("derivative", f)
    wrapped_x, inputs = _wrapped(x, wrap_input, "x")

    def flat(arrays: list[Array]) -> tuple[list[Array], Any]:
        y, outputs = _wrapped(f(_wrapped(x, wrap_input, "x", arrays)[0]), wrap_output, "result")
        return [part for part in outputs if dtypes.is_inexact(part.dtype)], (y, outputs)

    rows, (y, outputs) = jacobian(flat, has_aux=True)(inputs)
    y, outputs = _wrapped(y, wrap_output, "result", outputs)
    varying = (part for part in outputs if dtypes.is_inexact(part.dtype))
    by_output = zip(varying, rows, strict=True)
    blocks = {(id(a), id(b)): block for b, row in by_output for a, block in zip(inputs, row, strict=True)}

    def d(x_part: Any, y_part: Any) -> Array:
        first, second = type_of(x_part), type_of(y_part)
        if (block := blocks.get((id(x_part), id(y_part)))) is None:
            return Array(zeros(ArrayType(first.shape + second.shape, dtypes.inexact(first.dtype))))
        return Array(transpose(as_value(block), [*range(second.ndim, block.ndim), *range(second.ndim)]))

    return y, (extract or _blocks_in_place)(wrapped_x, y, d)


@boundary
def primal_and_reverse_derivative(
    x: Any, f: Function, wrap_input: Wrapper = None, wrap_output: Wrapper = None, extract_derivative: Extractor = None
) -> tuple[Any, Any]:
    """`f(x)` and its derivative, by reverse mode. That is shaped like `x`, with an object like `f(x)` at each leaf.

    `wrap_input(x, wrap)` rebuilds `x` with `wrap` applied to the parts to differentiate, and `wrap_output(y, wrap)`
    does the same for the result. `extract_derivative(x, y, d)` gets those two objects and builds the derivative,
    where `d(x_part, y_part)` has shape `x_part.shape + y_part.shape`, and is zero for a part that was not wrapped.
    """
    return _primal_and_derivative(jacrev, x, f, wrap_input, wrap_output, extract_derivative)


@boundary
def primal_and_forward_derivative(
    x: Any, f: Function, wrap_input: Wrapper = None, wrap_output: Wrapper = None, extract_derivative: Extractor = None
) -> tuple[Any, Any]:
    """As `primal_and_reverse_derivative`, by forward mode, which suits few inputs."""
    return _primal_and_derivative(jacfwd, x, f, wrap_input, wrap_output, extract_derivative)


@boundary
def reverse_derivative(
    x: Any, f: Function, wrap_input: Wrapper = None, wrap_output: Wrapper = None, extract_derivative: Extractor = None
) -> Any:
    """The derivative alone. See `primal_and_reverse_derivative`."""
    return _primal_and_derivative(jacrev, x, f, wrap_input, wrap_output, extract_derivative)[1]


@boundary
def forward_derivative(
    x: Any, f: Function, wrap_input: Wrapper = None, wrap_output: Wrapper = None, extract_derivative: Extractor = None
) -> Any:
    """The derivative alone. See `primal_and_forward_derivative`."""
    return _primal_and_derivative(jacfwd, x, f, wrap_input, wrap_output, extract_derivative)[1]
