"""`mask` and `shapecheck`: a function traced at the sizes that specs name.

Sizes are run-time values here, so masking needs no rule per primitive. It is slice, call, pad.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from polyad import trees
from polyad.api.pickling import picklable
from polyad.core import dtypes
from polyad.core.array import as_value
from polyad.core.program import Program
from polyad.core.size import as_size, size_value
from polyad.core.staging import replay, stage
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.diagnostics.source import user_line
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable, wraps
from polyad.dispatch.declared import Declaration, mismatch
from polyad.primitives.checks import bind_size, check, require
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import Embed, Slice
from polyad.shapes.atoms import maximum, minimum
from polyad.shapes.bounds import nonnegative
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import LARGE, SizeScope
from polyad.shapes.polynomial import Dim, Shape, Symbol, substitute
from polyad.trees import FlatFunction, Structure, from_values, leaf_names, to_values

F = TypeVar("F", bound=Callable[..., Any])


def _check_results(
    declaration: Declaration, specs: Any, types: Sequence[ArrayType], result: Structure, own: Mapping[Symbol, Symbol]
) -> None:
    """Raise unless the results have the declared shapes once every size is large. `own` are the trace's symbols."""
    large = {symbol: symbol + LARGE for symbol in own.values()}  # So that `x[k:]` has size `n - k`.
    try:
        spread = trees.spread(specs, result, "the spec of the result")
    except ValueError as error:
        raise ShapeError(*error.args) from None
    for type, spec, name in zip(types, spread, leaf_names(result, "result"), strict=True):
        for axis, (dim, size) in enumerate(zip(declaration.shape(spec, type, name.__str__), type.shape, strict=True)):
            if substitute(substitute(dim, own), large) != substitute(size, large):
                raise mismatch(name, type, spec, f"axis {axis} has size {size}, not {dim}")


@boundary
def shapecheck(in_shapes: Any, out_shape: Any) -> Callable[[F], F]:
    """A decorator that raises `ShapeError` unless float arguments of `in_shapes` give a result of `out_shape`.

    It runs once, without data, taking each name to be large. It returns the function itself.
    """
    declaration = Declaration(in_shapes)

    def decorate(fun: F) -> F:
        check_callable("shapecheck", fun)
        specs, arguments = trees.flatten(declaration.specs)
        scope = SizeScope(user_line)
        own = {symbol: scope.declare(name) for name, symbol in declaration.symbols.items()}
        shapes = [
            tuple(Symbol("_") if dim is None else substitute(dim, own) for dim in declaration.parsed(spec))
            for spec in specs
        ]
        function = FlatFunction(fun, arguments)
        program, _ = stage(function, [ArrayType(shape, dtypes.default("f")) for shape in shapes], "shapecheck")
        _check_results(declaration, out_shape, program.output_types, function.result, own)
        return fun

    return decorate


def _logical_size(name: str, given: Any, padded: Dim) -> Dim:
    size = as_value(given)
    if size.ndim or size.type.kind not in "iu":
        raise TypeError(f"mask: the size {name} must be an integer scalar, but is {size.type}")
    count = convert(size, dtypes.INT64)
    message = f"mask: {name} is {{0}}, but must be from 0 to the padded size, {{1}}"
    if isinstance(count, Concrete):
        require([0, int(count.data), padded], ShapeError, message.format(count.data, padded))
    else:
        check((count < 0) | (count > size_value(padded)), count, ShapeError, message, padded)
    # Clamped, so that no slice can leave its array even if it is moved ahead of the check.
    return minimum(bind_size(count, name), padded)


def _require_room(shape: Shape, logical: Mapping[Symbol, Dim], padded: Mapping[Symbol, Dim]) -> None:
    """A dimension such as `m - n` can outgrow its storage although every name fits."""
    grown = {symbol: symbol + Symbol("padding") for symbol in logical}
    for dim in shape:
        if not (nonnegative(dim) and nonnegative(substitute(dim, grown) - dim)):
            sizes = [0, substitute(dim, logical), substitute(dim, padded)]
            require(sizes, ShapeError, f"mask: at these sizes, the dimension {dim} does not fit its padded storage")


def _resized(kind: type[Slice] | type[Embed], x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else kind((0,) * x.ndim, shape, (1,) * x.ndim)(x)


def _check_sizes_are_named(program: Program) -> None:
    if type := program.data_sized_output:
        raise ShapeError(f"mask: a result of type {type} has a size that depends on data, so it has no padded size")


@picklable
def mask(fun: Callable[..., Any], in_shapes: Any, out_shape: Any = None) -> Callable[..., Any]:
    """A function `(padded arguments, {name: size})` that gives what `fun` would for the arguments cut to size.

    Padding is never read. Sizes may be traced, and batched by `vmap`. A result is stored at its shape for the
    padded sizes, filled up with zeros. Without `out_shape`, the results' logical shapes are returned too.
    """
    check_callable("mask", fun)
    declaration = Declaration(in_shapes)
    names = {symbol: symbol for symbol in declaration.symbols.values()}
    for spec in trees.flatten(out_shape)[0]:
        declaration.parsed(spec)

    @wraps(fun)
    def masked(args: Sequence[Any], sizes: Mapping[str, Any]) -> Any:
        if not isinstance(args, tuple | list) or len(args) != len(declaration.specs):
            raise TypeError(
                f"a masked function takes a list of its {len(declaration.specs)} arguments, and their sizes"
            )
        if missing := [symbol.name for symbol in names if symbol.name not in sizes]:
            raise ShapeError(f"mask: no size is given for {', '.join(missing)}")
        values, arguments = to_values(tuple(args), "args")
        specs = [spec for position, x in enumerate(args) for spec in declaration.for_leaves(position, x)]
        name = lambda position: leaf_names(arguments, "args")[position]
        declared, solved = declaration.match(specs, [x.type for x in values], name)
        # Each call has symbols of its own, so that masks can nest.
        own = {symbol: Symbol(symbol.name) for symbol in names}
        padded = {own[symbol]: size for symbol, size in solved.items()}
        types = [type.with_sizes(own) for type in declared]
        function = FlatFunction(fun, arguments)
        program, captured = stage(function, types, "mask")
        _check_sizes_are_named(program)
        if out_shape is not None:
            _check_results(declaration, out_shape, program.output_types, function.result, own)

        logical = {symbol: _logical_size(symbol.name, sizes[symbol.name], size) for symbol, size in padded.items()}
        for type in (*types, *program.output_types):
            _require_room(type.shape, logical, padded)
        cut = map(functools.partial(_resized, Slice), values, [type.with_sizes(logical).shape for type in types])
        outputs = replay(program, [*captured, *cut], logical)
        storage = [tuple(maximum(dim, 0) for dim in t.with_sizes(padded).shape) for t in program.output_types]
        results = from_values(function.result, map(functools.partial(_resized, Embed), outputs, storage))
        if out_shape is not None:
            return results
        return results, function.result.unflatten(tuple(map(as_size, x.shape)) for x in outputs)

    return masked
