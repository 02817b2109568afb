"""`compute` and the reductions, as users call them.

Each opens some indices, runs the user's body on them, and closes them again into the axes of an array. A
reduction then reduces that array in the ordinary way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad import lax
from polyad import numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_shape
from polyad.core.trace import Tracer, context, under
from polyad.core.values import Value, literal
from polyad.custom.compute import BodyTrace, as_one_operator
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.ir.conditions import upper_bound
from polyad.ir.expressions import IndexVariable
from polyad.lax.operands import promoted
from polyad.lax.windows import widened
from polyad.primitives.arithmetic import maximum
from polyad.primitives.checks import bind_size
from polyad.primitives.combiners import numpy_identity
from polyad.primitives.elementwise import convert, select
from polyad.primitives.reductions import reduce_axes
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger
from polyad.shapes.polynomial import Dim, symbols_of
from polyad.transforms.grid import Axes, GridTrace
from polyad.trees import Structure, flatten, from_values, leaf_names, to_values

Body = Callable[..., Any]


def _in_notation(build: Callable[[GridTrace], Any]) -> Any:
    """Run `build` under the trace of the body that this is in, or else as an operator of its own."""
    if isinstance(context.trace, GridTrace):
        return build(context.trace)
    structures: list[Structure] = []

    def whole() -> list[Value]:
        trace = BodyTrace()
        try:
            with under(trace):
                outputs, structure = to_values(build(trace), "result")
                structures.append(structure)
                return trace.finish(outputs)
        finally:
            trace.finished = True

    outputs = as_one_operator(whole, "a te body")
    return from_values(structures[0], outputs)


def _indices(trace: GridTrace, axes: Axes) -> list[Array]:
    return [Array(convert(trace.from_index(axis), dtypes.default("i"))) for axis in axes]


def _scalars(who: str, what: str, tree: Any) -> tuple[list[Value], Structure]:
    values, structure = to_values(tree, what)
    for position, value in enumerate(values):
        if value.shape:
            raise ShapeError(
                f"te.{who}: {leaf_names(structure, what)[position]} is {value.type}, but must be a scalar. "
                "Give each array an index for every axis."
            )
    return values, structure


@boundary
def compute(shape: Any, body: Body) -> Any:
    """The array whose element at `i, j, ...` is `body(i, j, ...)`, or a tuple of them if `body` gives a tuple."""
    check_callable("te.compute", body)

    def build(trace: GridTrace) -> Any:
        axes = trace.new_axes(as_shape(shape))
        values, structure = _scalars("compute", "the body's result", body(*_indices(trace, axes)))
        return from_values(structure, [trace.close(value, axes) for value in values])

    return _in_notation(build)


def _range(who: str, trace: GridTrace, extent: Any) -> tuple[Dim, Value | None]:
    """A size that covers the extent for all outer indices, and the extent itself if it may be less."""
    if not (isinstance(extent, Array) and isinstance(value := extent._value, Tracer)):
        return larger(as_dim(extent), 0), None
    if value.shape or value.type.kind not in "iu":
        raise TypeError(f"te.{who}: an extent is an integer scalar, but got {value.type}")
    if (index := trace.index_of(value)) is not None:
        outer = [symbol for symbol in symbols_of(index) if isinstance(symbol, IndexVariable)]
        if (bound := upper_bound(index, outer)) is not None:
            return larger(bound, 0), value
    every = trace.everywhere(widened(value))
    with under(trace.parent):
        return bind_size(maximum(reduce_axes("max", every, range(every.ndim)), 0), "extent"), value


class _Terms:
    """The terms of a reduction, before its indices are closed."""

    def __init__(self, who: str, trace: GridTrace, extents: Any, body: Body, where: Body | None) -> None:
        check_callable(f"te.{who}", body)
        extents = extents if isinstance(extents, tuple | list) else [extents]
        ranges = [_range(who, trace, extent) for extent in extents]
        self.trace, self.axes = trace, trace.new_axes(tuple(size for size, _ in ranges))
        indices = _indices(trace, self.axes)
        self.values, self.structure = _scalars(who, "the body's result", body(*indices))
        # Innermost first, so that a range discards the reads of `where` as well.
        self.conditions = [as_value(i < Array(end)) for i, (_, end) in zip(indices, ranges, strict=True) if end]
        if where is not None:
            kept, structure = _scalars(who, "the result of where", where(*indices))
            if not structure.is_leaf() or kept[0].dtype != dtypes.BOOL:
                found = structure.unflatten(x.type for x in kept)
                raise TypeError(f"te.{who}: where must give one boolean, not {found}")
            self.conditions.insert(0, kept[0])

    def closed(self, value: Value, identity: Value) -> Array:
        for condition in self.conditions:
            value = select(condition, value, identity)
        return Array(self.trace.close(value, self.axes))


def _built_in(who: str, combine: str, finish: Body, extents: Any, body: Body, where: Body | None) -> Any:
    def build(trace: GridTrace) -> Any:
        terms = _Terms(who, trace, extents, body, where)

        def total(value: Value) -> Value:
            if combine == "add" and not terms.conditions and (product := trace.contracted(value, terms.axes)):
                return product
            return as_value(finish(terms.closed(value, literal(numpy_identity(combine, value.dtype), *value.type[1:]))))

        return from_values(terms.structure, list(map(total, terms.values)))

    return _in_notation(build)


def _extreme(combine: str) -> Body:
    """Unlike NumPy's, it gives the identity for no terms."""
    return lambda x: Array(reduce_axes(combine, as_value(x), range(x.ndim)))


@boundary
def sum(extents: Any, body: Body, where: Body | None = None) -> Any:
    """The sum of `body(j, ...)` over `0 <= j < extent`, taking only the terms for which `where(j, ...)` holds.

    `extents` is a size or a tuple of sizes. They may depend on outer indices, and a negative one counts as 0.
    """
    return _built_in("sum", "add", pnp.sum, extents, body, where)


@boundary
def prod(extents: Any, body: Body, where: Body | None = None) -> Any:
    """The product of the terms. See `sum`."""
    return _built_in("prod", "mul", pnp.prod, extents, body, where)


@boundary
def max(extents: Any, body: Body, where: Body | None = None) -> Any:
    """The largest term, or the least number of its type if there is none. See `sum`."""
    return _built_in("max", "max", _extreme("max"), extents, body, where)


@boundary
def min(extents: Any, body: Body, where: Body | None = None) -> Any:
    """The smallest term, or the greatest number of its type if there is none. See `sum`."""
    return _built_in("min", "min", _extreme("min"), extents, body, where)


def _like_terms(what: str, tree: Any, terms: _Terms) -> list[Value]:
    values, structure = _scalars("reduce", what, tree)
    if structure != terms.structure:
        raise TypeError(f"te.reduce: the body gives {terms.structure}, but {what} is {structure}")
    return values


@boundary
def reduce(
    combine: Callable[[Any, Any], Any],
    identity: Any,
    extents: Any,
    body: Body,
    where: Body | None = None,
    init: Any = None,
) -> Any:
    """Combine the terms, and `init` if given, with an associative and commutative function. See `sum`.

    The terms, `identity` and `init` are scalars, or tuples of scalars that are alike.
    """
    check_callable("te.reduce", combine)

    def build(trace: GridTrace) -> Any:
        terms = _Terms("reduce", trace, extents, body, where)
        groups = terms.values, _like_terms("identity", identity, terms)
        first = groups[1] if init is None else _like_terms("init", init, terms)
        columns: Sequence[Sequence[Value]] = [promoted(*map(Array, row)) for row in zip(*groups, first, strict=True)]
        arrays = terms.structure.unflatten(terms.closed(value, neutral) for value, neutral, _ in columns)
        start = from_values(terms.structure, [column[2] for column in columns])
        if not terms.axes:
            return combine(start, arrays)
        total = lax.reduce(arrays, start, combine, range(len(terms.axes)))
        return terms.structure.unflatten(flatten(total)[0])

    return _in_notation(build)
