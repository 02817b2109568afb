"""Finding a pattern by going through the program of a derivative, with what is known in place of each array."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from polyad.control.call import Call
from polyad.control.cond import Cond
from polyad.control.deferred import evaluate
from polyad.control.derived import Derived
from polyad.control.higher_order import HigherOrder
from polyad.control.loop_body import Body
from polyad.control.scan import Scan
from polyad.control.while_loop import While
from polyad.core import dtypes
from polyad.core.lists import chop
from polyad.core.primitive import Primitive
from polyad.core.program import Program, Term
from polyad.core.types import ArrayType
from polyad.core.values import Literal, NDArray
from polyad.custom.linear_map import LinearMap
from polyad.custom.linear_solve import LinearSolve
from polyad.custom.rules import WithRules
from polyad.ir.expressions import Source
from polyad.ir.tensors import Tensor, building
from polyad.linalg.solves import Solver
from polyad.primitives.fourier import Fft
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Dim, Symbol
from polyad.sparse.knowledge import (
    LONGEST_ROW,
    Bundles,
    Knowledge,
    Known,
    NeedsEachTrip,
    Pattern,
    Unknown,
    as_pattern,
    columns_of,
    cut,
    either,
    empty,
    identity,
    is_pattern,
    membership,
    same,
    size_of,
    stacked,
    union,
    unknown_from,
)
from polyad.sparse.reads import TensorPatterns
from polyad.sparse.versions import by_versions
from polyad.transforms.batch import stretch_from

# A loop of up to this many trips is followed trip by trip, which sees every zero in what it slices.
MOST_FOLLOWED = 16


class _SizeUnknown(Exception):
    """An equation binds a size that depends on floats, and it is needed."""


def follow(program: Program, inputs: Sequence[Knowledge], bundles: Bundles | None = None) -> Known:
    """What is known of the outputs, written out unless `bundles` are given. The sizes from outside are ints."""
    if bundles is None:
        own = Bundles(columns_of(inputs))
        return [own.written_out(x) if is_pattern(x) else x for x in follow(program, inputs, own)]
    known: dict[Term, Knowledge] = dict(zip(program.inputs, inputs, strict=True))
    sizes: dict[Symbol, Dim] = {}

    def look_up(terms: Sequence[Term]) -> Known:
        return [term.data if isinstance(term, Literal) else known[term] for term in terms]

    def types(terms: Sequence[Term]) -> list[ArrayType]:
        return [term.type.with_sizes(sizes) for term in terms]

    position = 0
    while position < len(program.equations):
        primitive, operands, results, _ = program.equations[position]
        position, targets = position + 1, list[Term](results)
        if not results:
            continue
        try:
            found = _apply(primitive.with_sizes(sizes), look_up(operands), types(operands), types(results), bundles)
            if primitive.binds is not None and isinstance(found[0], np.ndarray):
                sizes[primitive.binds] = len(found[0])
            elif primitive.binds is not None and stretch_from(program, position - 1)[0] > position:
                raise _SizeUnknown
        except _SizeUnknown:
            position, stretch = stretch_from(program, position - 1)
            found, targets = _dense(look_up(stretch.inputs), types(stretch.outputs), bundles), list(stretch.outputs)
        known.update(zip(targets, map(bundles.shortened, found), strict=True))
    return look_up(program.outputs)


def _apply(
    primitive: Primitive, operands: Known, given: list[ArrayType], types: list[ArrayType], bundles: Bundles
) -> Known:
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    if len(arrays) == len(operands) and not primitive.effect:
        return list(evaluate(primitive.bind, arrays))
    match primitive:
        case Call():
            return follow(primitive.program.with_sizes(dict(primitive.sizes)), operands, bundles)
        case WithRules():
            return follow(primitive.program, operands, bundles)
        case Cond():
            return _branch(primitive, bundles, *operands)
    if not any(map(is_pattern, operands)) and not (isinstance(primitive, While) and operands):
        return [Unknown.DATA if primitive.effect else unknown_from(operands)] * len(types)
    match primitive:
        case Scan():
            return _scan(primitive, operands, types, bundles)
        case While():
            return _while(primitive, operands, bundles)
        case LinearMap():
            return _transposed(primitive, operands)
        case Solver() if is_pattern(b := operands[-1]) and not any(map(is_pattern, operands[:-1])):
            return [_by_column(b, types[0], bundles)]
        case LinearSolve() if not any(map(is_pattern, operands[: primitive.constants])):
            return _solved(primitive, operands, types, bundles)
        case Derived() | Fft():
            core = len(primitive.lengths) if isinstance(primitive, Fft) else 2
            return _dense(operands, types, bundles, math.prod(ints(given[0].shape[:-core])))
        case HigherOrder():
            return _dense(operands, types, bundles)
    return _lowered(primitive, operands, given, bundles) or _dense(operands, types, bundles)


def _lowered(primitive: Primitive, operands: Known, types: Sequence[ArrayType], bundles: Bundles) -> Known | None:
    """By the primitive's own tensors, unless it calls code that they cannot show."""
    with building([Tensor(type.shape, type.dtype) for type in types]) as block:
        results = primitive.listed(primitive.lower(*block.parameters))
    known: dict[Source, Knowledge] = dict(zip(block.parameters, operands, strict=True))
    patterns = TensorPatterns(known, bundles)
    for node in block.nodes:
        if not isinstance(node, Tensor):
            return None
        patterns.add(node)
    return [known[result] for result in results]


def _evenly(size: int, groups: int) -> NDArray:
    return np.arange(size) * groups // max(size, 1)


def _dense(operands: Known, types: Sequence[ArrayType], bundles: Bundles, examples: int = 1) -> Known:
    """Within each example, every result may depend on every operand."""
    patterns = [x for x in operands if is_pattern(x)]
    if not patterns:
        return [Unknown.DATA] * len(types)
    parts = (membership(_evenly(x.shape[0], examples), examples).T.tocsr() @ x for x in patterns)
    sources = bundles.shortened(union(parts))
    return [
        membership(_evenly(size_of(t), examples), examples) @ sources if dtypes.is_inexact(t.dtype) else Unknown.DATA
        for t in types
    ]


def _mixed(pattern: Pattern, groups: NDArray, bundles: Bundles) -> Pattern:
    """Each row with the union of the rows in its group."""
    members = membership(groups, int(groups.max(initial=0)) + 1)
    return members @ bundles.shortened(members.T.tocsr() @ pattern)


def _by_column(b: Pattern, type: ArrayType, bundles: Bundles) -> Pattern:
    """A solve keeps its right-hand sides apart."""
    *batch, _, columns = shape = ints(type.shape)
    sides = np.arange(math.prod(batch) * columns).reshape(*batch, 1, columns)
    return _mixed(b, np.broadcast_to(sides, shape), bundles)


def _solved(solve: LinearSolve, operands: Known, types: Sequence[ArrayType], bundles: Bundles) -> Known:
    """A solution mixes only the unknowns that the matrix connects, so the systems of a batch stay apart."""
    constants, b = chop(operands, solve.constants)
    products = _local(solve.matvec, operands, [False] * len(constants) + [True] * len(b))
    sizes = list(map(size_of, types[: len(b)]))
    matrix = stacked(list(map(as_pattern, products, types, repeat(sum(sizes)))))
    sources = stacked(list(map(as_pattern, b, types, repeat(columns_of(b)))))
    solution = _mixed(sources, csgraph.connected_components(matrix, directed=False)[1], bundles)
    return [*cut(solution, sizes), *_dense(operands, types[len(b) :], bundles)]


def _branch(cond: Cond, bundles: Bundles, index: Knowledge, *operands: Knowledge) -> Known:
    if isinstance(index, np.ndarray):
        return follow(cond.branches[int(index)], operands, bundles)
    if index is Unknown.WITHHELD:
        raise NeedsEachTrip
    cases = [follow(branch, operands, bundles) for branch in cond.branches]
    return [functools.reduce(either, column) for column in zip(*cases, strict=True)]


def _local(program: Program, inputs: Known, chosen: Sequence[bool]) -> Known:
    """The outputs' patterns in terms of the elements of the chosen inputs, taken one after another."""
    sizes = [size_of(type) * flag for type, flag in zip(program.input_types, chosen, strict=True)]
    rows = zip(inputs, chosen, sizes, np.cumsum([0, *sizes]), strict=False)
    return follow(program, [identity(size, sum(sizes), start) if flag else x for x, flag, size, start in rows])


def _transposed(linear: LinearMap, operands: Known) -> Known:
    """A VJP rule shows only its transpose."""
    fixed, tangents = chop(operands, linear.fixed)
    sizes, columns = list(map(size_of, linear.types)), columns_of(operands)
    chosen = [False] * len(fixed) + [True] * len(sizes)
    pulled = _local(linear.backward.program(), fixed + [Unknown.DATA] * len(sizes), chosen)
    parts = (p.T.tocsr() @ t for p, t in zip(pulled, tangents, strict=True) if is_pattern(p) and is_pattern(t))
    return list(cut(union([empty(sum(sizes), columns), *parts]), sizes))


class _AnyTrip:
    """A loop's body as one matrix for each output, good for every trip, from the inputs that are `chosen`."""

    def __init__(self, body: Body, inputs: Known) -> None:
        constants, *varying = body.inputs(inputs)
        hidden = constants + [unknown_from([x]) for group in varying for x in group]
        found: Known = []

        def spread(chosen: list[bool]) -> list[bool]:
            found[:] = _local(body.program, hidden, chosen)
            return list(map(is_pattern, found))

        self.chosen = body.settle(list(map(is_pattern, inputs)), spread)[0]
        self.matrices, self.types, self.columns = found, body.program.input_types, columns_of(inputs)

    def __call__(self, inputs: Known) -> Known:
        rows = zip(inputs, self.types, self.chosen, strict=True)
        sources = stacked([as_pattern(x, t, self.columns) for x, t, flag in rows if flag])
        return [matrix @ sources if is_pattern(matrix) else Unknown.DATA for matrix in self.matrices]

    def side_by_side(self, operands: Known, constants: int, trips: int) -> Known:
        """The stacked results of a loop that carries no tangent."""
        results: Known = []
        for matrix in self.matrices:
            parts, start = [], 0
            for k, (x, type) in enumerate(zip(operands, self.types, strict=True)):
                if self.chosen[k] and is_pattern(matrix):
                    repeats = np.ones((trips, 1), bool) if k < constants else identity(trips)
                    parts.append(sparse.kron(repeats, matrix[:, start : start + size_of(type)], "csr").astype(bool) @ x)
                    start += size_of(type)
            results.append(union(parts) if parts else Unknown.DATA)
        return results


def _slice(x: Knowledge, trip: int, trips: int) -> Knowledge:
    if is_pattern(x):
        return x[x.shape[0] // trips * trip : x.shape[0] // trips * (trip + 1)]
    return x[trip, ...] if isinstance(x, np.ndarray) else x


def _stack(pieces: Sequence[Knowledge], type: ArrayType) -> Knowledge:
    if any(map(is_pattern, pieces)):
        return stacked([as_pattern(x, type, columns_of(pieces)) for x in pieces])
    arrays = [x for x in pieces if isinstance(x, np.ndarray)]
    if len(arrays) < len(pieces):
        return unknown_from(pieces)
    return np.array(arrays, type.dtype).reshape(len(arrays), *ints(type.shape))


def _stacks(body: Body, rows: Sequence[Known]) -> Known:
    return [_stack([row[k] for row in rows], type) for k, type in enumerate(body.outputs(body.program.output_types)[1])]


def _scan(scan: Scan, operands: Known, types: Sequence[ArrayType], bundles: Bundles) -> Known:
    body, (trips,) = scan.body, ints((scan.length,))
    constants, carried, arrays = body.inputs(operands)
    step: Callable[[Known], Known] = functools.partial(follow, body.program, bundles=bundles)
    if trips > MOST_FOLLOWED:
        try:
            step = any_trip = _AnyTrip(body, operands)
        except NeedsEachTrip:
            pass
        else:
            if not any(body.inputs(any_trip.chosen)[1]):
                return any_trip.side_by_side(operands, body.constants, trips)
    # If every trip does the same to the patterns, they soon stop changing.
    steady = isinstance(step, _AnyTrip) and not any(map(is_pattern, arrays))
    if trips > MOST_FOLLOWED and not steady and (found := by_versions(scan, operands, bundles, follow)):
        return found
    order, rows = range(trips)[:: -1 if scan.reverse else 1], list[Known]()
    # Once the stacked rows would have more entries than this, each trip builds on the bundles of the one before.
    room = LONGEST_ROW * sum([*map(size_of, types), *(x.shape[0] for x in operands if is_pattern(x))])
    for trip in order:
        before = carried
        carried, emitted = body.outputs(step([*constants, *carried, *(_slice(x, trip, trips) for x in arrays)]))
        if steady and all(map(same, before, carried)):
            rows += [[bundles.shortened(x, chained=True) for x in emitted]] * (trips - len(rows))
            break
        rows.append(emitted)
        if (room := room - sum(x.nnz for x in emitted if is_pattern(x))) < 0:
            carried = [bundles.shortened(x, chained=True) for x in carried]
    return carried + _stacks(body, rows[:: -1 if scan.reverse else 1])


def _while(loop: While, operands: Known, bundles: Bundles) -> Known:
    """Follow the loop while its condition is known. From there on, any number of trips may follow."""
    body, rows = loop.body, list[Known]()
    constants, carried, _ = body.inputs(operands)
    while isinstance(going := follow(loop.condition, constants + carried)[0], np.ndarray):
        if not going:
            return [np.empty((len(rows), 0), bool), *carried, *_stacks(body, rows)]
        carried, emitted = body.outputs(follow(body.program, constants + carried, bundles))
        rows.append(emitted)
    if going is Unknown.WITHHELD:
        raise NeedsEachTrip
    if len(body.program.outputs) > body.carried:
        raise _SizeUnknown
    while True:
        before, carried = carried, list(map(either, carried, follow(body.program, constants + carried)))
        if all(map(same, before, carried)):
            return [Unknown.DATA, *carried]
