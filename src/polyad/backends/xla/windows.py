"""A pass that finds reductions over sliding windows, so that XLA convolves or pools and no window is stored.

A convolution and the gradient of its filter *gather*. The gradient of its input, like a transposed one, *scatters*.

    y[b, g, f, p] += x[b, g, c, s*p + d*o] * w[g, f, c, o]
    y[b, g, f, s*p + d*o] += x[b, g, c, p] * w[g, f, c, o]

Each of b, g, f and c is any number of axes, so `vmap` only adds to one of them. There are one to three p and o.
Pooling has no w, and may combine in any way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polyad.core import dtypes
from polyad.ir import expressions
from polyad.ir.expressions import TRUE, Apply, Expr, IndexVariable, Read, Rewriter, Source, extents, index_variable
from polyad.ir.tensors import Block, Node, Routine, Tensor, Update, Widened, replace_tensors
from polyad.primitives.views import ints
from polyad.shapes.atoms import maximum
from polyad.shapes.polynomial import Dim, Shape, estimate, split_multiples, symbols_of

Variables = Sequence[IndexVariable]
# The nodes that do the work, and an update that takes their result.
Rewritten = tuple[list[Node], Update]

# cuDNN has no more.
_MOST_AXES = 3
# For b, g, f and c, whether x, w and y have the axis.
_ROLES = (1, 0, 1), (1, 1, 1), (0, 1, 1), (1, 1, 0)


class Convolution(NamedTuple):
    """The options of the routine. `counts` says how many axes each of b, g, f and c has."""

    counts: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    scatters: bool


class Pooling(NamedTuple):
    """The options of the routine, for windows of these `sizes` along the last axes."""

    combine: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]


class _Slide(NamedTuple):
    """The index `stride*position + dilation*offset`."""

    position: IndexVariable
    stride: int
    offset: IndexVariable
    dilation: int

    @property
    def place(self) -> IndexVariable:
        """A variable over the values of that index."""
        span = self.stride * (self.position.extent - 1) + self.dilation * (self.offset.extent - 1) + 1
        return index_variable(self.position.name + self.offset.name, maximum(span, 0))


class _Placing(Rewriter):
    """Puts the place of each slide wherever an index has a multiple of the slide."""

    def __init__(self, slides: Sequence[_Slide]) -> None:
        super().__init__({slide.position: slide.place for slide in slides})
        self.slides = slides

    def index(self, dim: Dim) -> Dim:
        for slide in self.slides:
            position, stride, offset, dilation = slide
            if isinstance(step := split_multiples(dim, position)[0], int):
                dim += step // stride * (slide.place - stride * position - dilation * offset)
        return dim


def _slides(indices: Sequence[Dim], variables: Variables) -> list[_Slide]:
    """Either way round. Windows that lie side by side are only a reshape."""
    found = []
    for index in indices:
        match [(v, split_multiples(index, v)[0]) for v in variables if v in symbols_of(index)]:
            case [(u, int(s)), (v, int(d))] if min(s, d) > 0 and s != d * v.extent and d != s * u.extent:
                found += [_Slide(u, s, v, d), _Slide(v, d, u, s)]
    return list(dict.fromkeys(found))


def _indices(value: Expr) -> list[Dim]:
    return [index for found in value.reads for index in found.indices]


def _renaming(old: Shape, new: Shape) -> Rewriter:
    return Rewriter({v: index for v, index in zip(old, new, strict=True) if isinstance(v, IndexVariable)})


def _through_views(source: Source, indices: Shape, predicate: Expr) -> Expr:
    """A read of windows, or of a copy of them with other axes, as one of what they slide over."""
    assert isinstance(source, Tensor)
    if (body := source.body) is not None and not source.updates and predicate is TRUE:
        if isinstance(body, Read) and {0, *source.indices}.issuperset(body.indices):
            return Rewriter({}, _through_views)(_renaming(source.indices, indices)(body))
        if _slides(_indices(body), expressions.variables_in(source.indices)):
            return _renaming(source.indices, indices)(body)
    return expressions.read(source, indices, predicate)


def _product(value: Expr, variables: Variables, widened: bool) -> tuple[list[Expr], Variables] | None:
    """The two factors of a sum's terms, and the variables of that sum. The terms may be sums themselves."""
    if isinstance(value, Apply) and value.name == "mul":
        return list(map(Rewriter({}, _through_views), value.operands)), variables
    if isinstance(value, Apply) and value.name == "convert" and widened:
        (inner,) = value.operands
        is_rounding = dtypes.is_inexact(inner.dtype) and (inner.dtype.kind == "c") == (value.dtype.kind == "c")
        return _product(inner, variables, widened) if is_rounding else None
    if not (isinstance(value, Read) and isinstance(source := value.source, Tensor) and source.body):
        return None
    at = _renaming(source.indices, value.indices)
    match source.updates:
        case []:
            return _product(at(source.body), variables, widened)
        case [Update(own, source.indices, term, "add", expressions.TRUE)] if expressions.is_zero(source.body):
            old = tuple(v for v in own if v not in source.indices)
            new = tuple(index_variable(f"s{len(variables) + k}", v.extent) for k, v in enumerate(old))
            term = _renaming(source.indices + old, value.indices + new)(term)
            return _product(term, (*variables, *new), widened)
    return None


def _stored(value: Expr, variables: Variables) -> Tensor:
    shape = extents(variables)
    return Tensor(shape, value.dtype, _renaming(tuple(variables), expressions.index_variables("i", shape))(value))


def _convolved(update: Update, x: Expr, w: Expr, variables: Variables) -> Rewritten | None:
    kept = symbols_of(*update.target)
    written = [s for s in _slides(update.target, variables) if s.position in x.symbols and s.position not in w.symbols]
    read = [s for s in _slides(_indices(x), variables) if s.position in kept and s.position not in w.symbols]
    slides = [s for s in written if s.offset not in x.symbols] or [s for s in read if s.offset not in kept]
    if not (slides := [s for s in slides if s.offset in w.symbols][:_MOST_AXES]):
        return None
    positions, strides, offsets, dilations = zip(*slides, strict=True)
    place, places, scatters = _Placing(slides), [s.place for s in slides], offsets[0] in kept
    if scatters and estimate(*extents(positions)) < estimate(*extents(offsets)):
        return None  # The other factor is the signal.
    x, outer = (x, update.rewritten(place, ())) if scatters else (place(x), update)
    others = [v for v in variables if v not in positions + offsets]
    groups = [[v for v in others if (v in x.symbols, v in w.symbols, v in kept) == role] for role in _ROLES]
    (b, g, f, c), (taken, given) = groups, (positions, places) if scatters else (places, positions)
    inputs, outputs = [*b, *g, *c, *taken], [*b, *g, *f, *given]
    is_clean = x.symbols.isdisjoint({*variables} - {*inputs})
    is_clean &= {*variables}.difference(outputs).isdisjoint(symbols_of(*outer.target) | outer.predicate.symbols)
    if not is_clean or sum(map(len, groups)) < len(others) or len({*positions, *offsets}) < 2 * len(slides):
        return None
    operands, result = [_stored(x, inputs), _stored(w, [*g, *f, *c, *offsets])], Tensor(extents(outputs), x.dtype)
    options = Convolution(tuple(map(len, groups)), strides, dilations, scatters)
    term = expressions.convert(result[outputs], update.value.dtype)
    nodes: list[Node] = [*operands, Routine(operands, [result], "convolution", (options,))]
    return nodes, Update(tuple(outputs), outer.target, term, "add", outer.predicate)


def _by_convolution(tensor: Tensor, update: Update) -> Rewritten | None:
    found = _product(update.value, update.variables, isinstance(tensor, Widened)) if update.combine == "add" else None
    if not found or update.value.dtype == dtypes.BOOL:
        return None
    (x, w), variables = found
    return _convolved(update, x, w, variables) or _convolved(update, w, x, variables)


def _by_pooling(update: Update) -> Rewritten | None:
    x, kept = Rewriter({}, _through_views)(update.value), symbols_of(*update.target)
    slides = [s for s in _slides(_indices(x), update.variables) if s.position in kept and s.offset not in kept]
    slides = [s for s in slides if isinstance(size := s.offset.extent, int) and size > 1]
    if not slides or update.predicate is not TRUE:
        return None
    positions, strides, offsets, dilations = zip(*slides, strict=True)
    x, others = _Placing(slides)(x), [v for v in update.variables if v not in positions + offsets]
    if not x.symbols.isdisjoint(positions + offsets) or len({*positions, *offsets}) < 2 * len(slides):
        return None
    assert update.combine is not None
    operand, outputs = _stored(x, [*others, *(s.place for s in slides)]), (*others, *positions)
    result = Tensor(extents(outputs), x.dtype)
    options = Pooling(update.combine, ints(extents(offsets)), strides, dilations)
    nodes: list[Node] = [operand, Routine([operand], [result], "pooling", (options,))]
    return nodes, Update(outputs, update.target, result[outputs], update.combine)


def _without_windows(tensor: Tensor) -> list[Node] | None:
    if len(tensor.updates) != 1 or (update := tensor.updates[0]).combine is None:
        return None
    found = _by_convolution(tensor, update) or _by_pooling(update)
    return found and [*found[0], tensor.redefined(tensor.body, found[1:])]


def find_windows(block: Block) -> Block:
    return replace_tensors(block, _without_windows)
