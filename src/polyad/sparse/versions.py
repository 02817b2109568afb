"""The pattern of a long loop of small trips, such as one over the elements of an array.

Following such a loop trip by trip costs a pass over its arrays for each trip. Instead, its body is batched, and
followed once for all trips. That says which elements of the carried arrays each trip reads and writes. Each
write makes a new *version* of an element, and each read is joined to the latest version before it. What an
element of a result may depend on is then whatever it reaches in that graph.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from polyad.control.deferred import evaluate
from polyad.control.higher_order import all_equations, keeping_outputs, merge
from polyad.control.loop_body import Body, partial_eval_body
from polyad.control.scan import Map, Scan
from polyad.core import dtypes
from polyad.core.dead_code import prune, used_inputs
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Batched, Effect
from polyad.core.program import Equation, Program, Term, Var, symbols_in
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.slicing import Slice
from polyad.primitives.views import ints
from polyad.sparse import knowledge
from polyad.sparse.knowledge import Bundles, Known, Pattern, Unknown, from_pairs, is_pattern, size_of, stacked
from polyad.transforms.batch import batch_program
from polyad.transforms.partial_eval import silenced_program

# A version costs a few microseconds in Python, and a trip that is followed alone some hundreds.
_MOST_WRITTEN = 64
# Batching makes each array of a trip as many times larger as there are trips.
_MOST_TOUCHED = 1024


class _Write(NamedTuple):
    """A trip's write into a carried array: a scatter, or with none, the array as a whole."""

    carried: int
    values: Term
    scatter: Equation | None

    @property
    def starts(self) -> Sequence[Term]:
        return self.scatter.operands[2:] if self.scatter else ()

    @property
    def adds(self) -> bool:
        return self.scatter is not None and self.scatter.primitive.parameters["combine"] is not None


def _writes(body: Body, tangents: Sequence[bool]) -> list[_Write]:
    """The writes into the carried tangents, in the order in which they happen."""
    program = body.program
    scatters: dict[Term, Equation] = {e.results[0]: e for e in program.equations if isinstance(e.primitive, Scatter)}
    owners: dict[Term, int] = {}
    whole = []
    for k in compress(range(body.carried), tangents):
        chain = [program.outputs[k]]
        while chain[-1] in scatters:
            chain.append(scatters[chain[-1]].operands[0])
        if chain.pop() is program.inputs[body.constants + k]:
            owners.update(dict.fromkeys(chain, k))
        else:
            whole.append(_Write(k, program.outputs[k], None))
    return [_Write(owners[var], e.operands[1], e) for var, e in scatters.items() if var in owners] + whole


def _are_unknown(known: Known) -> list[bool]:
    return [not isinstance(x, np.ndarray) for x in known]


def _known_part(scan: Scan, operands: Known, wanted: Sequence[Var]) -> Known:
    """What is known of the loop's results, and then of the value of each wanted input on each trip."""
    body = scan.body._replace(program=scan.program.with_outputs([*scan.program.outputs, *wanted]))
    stages = partial_eval_body(body, _are_unknown(operands))
    kept = [k < stages.late.count(False) for k in range(len(stages.first.program.outputs))]
    first = stages.first._replace(program=keeping_outputs(stages.first.program, kept))
    given = [x for x in compress(operands, opposite(stages.unknown)) if isinstance(x, np.ndarray)]
    found: Known = list(evaluate(scan.on(first).run, given)) if any(kept) else []
    return merge(stages.late, found, [Unknown.DATA] * sum(stages.late))


def _targets(write: _Write, whole: ArrayType, starts: Sequence[NDArray], trips: int) -> NDArray:
    """The element that each value of each trip is written to, or -1 if it is dropped."""
    numbers = np.arange(1, size_of(whole) + 1).reshape(ints(whole.shape))
    if write.scatter is None:
        return np.tile(numbers.ravel(), trips) - 1
    assert isinstance(write.scatter.primitive, Scatter)
    gather = Gather(write.scatter.primitive.axes, write.values.type.shape[write.starts[0].type.ndim :])

    def read(numbers: Value, *starts: Value) -> list[Value]:
        return [gather.batch(trips, Batched(numbers, False), *(Batched(start, True) for start in starts))]

    return evaluate(read, [numbers, *starts])[0].ravel() - 1


class _Trip:
    """A body without its scatters into carried tangents. Each state of such an array is an input instead.

    Its outputs are the `values`, those written and then those emitted, and then the writes' starts.
    """

    def __init__(self, body: Body, tangents: Sequence[bool]) -> None:
        program, carried = body.program, body.inputs(body.program.inputs)[1]
        self.writes = _writes(body, tangents)
        emitted = compress(body.outputs(program.outputs)[1], body.outputs(tangents)[1])
        self.values = [*(write.values for write in self.writes), *emitted]
        # Which carried array each state is of, and how many of the trip's writes it has seen.
        self.states = {var: (k, 0) for k, var in enumerate(carried) if tangents[k]}
        self.states |= {w.scatter.results[0]: (w.carried, seen) for seen, w in enumerate(self.writes, 1) if w.scatter}
        equations = tuple(e for e in program.equations if self.states.keys().isdisjoint(e.results))
        outputs = (*self.values, *(start for write in self.writes for start in write.starts))
        self.program = prune(Program(tuple(dict.fromkeys([*program.inputs, *self.states])), equations, outputs))

    def is_small(self, tangents: Iterable[Term]) -> bool:
        """Whether it does little with tangents, however large the arrays that it picks them from."""
        reached = {*tangents, *self.states}
        for primitive, operands, results, _ in self.program.equations:
            if not reached.isdisjoint(operands):
                reached.update(results)
                if not _are_small([*results, *operands[isinstance(primitive, Gather | Slice) :]]):
                    return False
        return sum(size_of(term.type) for term in self.values) <= _MOST_WRITTEN


def _are_small(terms: Sequence[Term]) -> bool:
    return not symbols_in(terms) and all(size_of(term.type) <= _MOST_TOUCHED for term in terms)


def _joined(arrays: Iterable[Any]) -> NDArray:
    return np.concatenate([np.zeros(0, np.int64), *arrays])


def _through_versions(
    trip: _Trip,
    steps: NDArray,
    initial: Mapping[int, Pattern],
    reads: Pattern,
    targets: Sequence[NDArray],
    bundles: Bundles,
) -> Pattern:
    """A row for each element emitted, and then for each of the final tangents.

    `reads` has the trip's values, each for all trips, in terms of the sources and then of the states' elements.
    `steps` says when each trip happens. The graph's nodes are the initial elements, those values, and the final ones.
    """
    count, sizes = len(trip.writes), {k: x.shape[0] for k, x in initial.items()}
    offsets = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    total, columns = sum(sizes.values()), reads.shape[1] - sum(sizes[k] for k, _ in trip.states.values())
    # Time counts the writes. A trip begins at a multiple of their number.
    begun = [np.repeat(steps * count, size_of(term.type)) for term in trip.values]
    written = (np.where(at < 0, -1, at + offsets[w.carried]) for w, at in zip(trip.writes, targets, strict=True))
    elements = _joined([np.arange(total), *written])
    times = _joined([np.zeros(total, int), *(begun[k] + k + 1 for k in range(count))])
    end = len(steps) * count
    versions = np.argsort(keys := elements * (end + 1) + times, kind="stable")

    def latest(elements: NDArray, times: NDArray | int) -> NDArray:
        found: NDArray = versions[np.searchsorted(keys[versions], elements * (end + 1) + times, "right") - 1]
        return found

    readers, read = reads[:, columns:].nonzero()
    element = _joined(offsets[k] + np.arange(sizes[k]) for k, _ in trip.states.values())[read]
    seen = _joined(np.full(sizes[k], seen) for k, seen in trip.states.values())[read]
    # A scatter-add also reads the version that it replaces.
    adds = _joined([np.zeros(total, int), *(np.full(len(begun[k]), w.adds) for k, w in enumerate(trip.writes))])
    (later,) = np.nonzero((adds * (elements >= 0))[versions])
    nodes = total + reads.shape[0] + total
    starts = total + readers, versions[later], np.arange(nodes - total, nodes)
    ends = latest(element, _joined(begun)[readers] + seen), versions[later - 1], latest(np.arange(total), end)
    sources = stacked([*initial.values(), reads[:, :columns], knowledge.empty(total, columns)])
    edges = from_pairs(_joined(starts), _joined(ends), (nodes, nodes))
    return bundles.of_graph(sources, edges, np.arange(len(times), nodes))


def by_versions(
    scan: Scan, operands: Known, bundles: Bundles, follow: Callable[[Program, Known], Known]
) -> Known | None:
    """What is known of a loop's results, if its trips are small and it is known where they write."""
    program, (trips,), columns = scan.program, ints((scan.length,)), knowledge.columns_of(operands)
    reads_input = any(equation.primitive.effect is Effect.READS for equation in all_equations(program))
    if reads_input or any(x is Unknown.WITHHELD for x in operands):
        return None
    equations = tuple(equation for equation in silenced_program(program).equations if equation.results)
    body = scan.body._replace(program=Program(program.inputs, equations, program.outputs))
    late = partial_eval_body(body, list(map(is_pattern, operands))).late
    tangents = [flag and dtypes.is_inexact(t.dtype) for flag, t in zip(late, program.output_types, strict=True)]
    trip, given = _Trip(body, tangents), dict(zip(program.inputs, operands, strict=True))
    _, carried, slices = body.inputs(program.inputs)
    used = set(compress(trip.program.inputs, used_inputs(trip.program)))
    unknown = body.inputs(partial_eval_body(body, _are_unknown(operands)).unknown)[1]
    counters = [var for var in compress(carried, opposite(unknown)) if var in used]
    if not (_are_small(counters) and trip.is_small(var for var, x in given.items() if is_pattern(x))):
        return None
    varying = [var in counters or var in slices for var in trip.program.inputs]
    batched, _ = batch_program(trip.program, trips, varying, [True] * len(trip.program.outputs))
    if any(isinstance(equation.primitive, Map) for equation in all_equations(batched)):
        return None

    results, counted = chop(_known_part(scan.on(body), operands, counters), len(tangents))
    initial = {k: knowledge.as_pattern(given[var], var.type, columns) for k, var in enumerate(carried) if tangents[k]}
    *firsts, width = itertools.accumulate((size_of(var.type) for var in trip.states), initial=columns)
    given = {var: knowledge.widened(x, width) if is_pattern(x) else x for var, x in given.items()}
    given |= dict.fromkeys(carried, Unknown.DATA) | dict(zip(counters, counted, strict=True))
    for var, first in zip(trip.states, firsts, strict=True):
        given[var] = knowledge.identity(size_of(var.type), width, first)
    found = follow(batched, [given[var] for var in trip.program.inputs])
    values, *starts, _ = chop(found, len(trip.values), *(len(write.starts) for write in trip.writes))
    if any(_are_unknown(found[len(values) :])):
        return None

    patterns = (knowledge.as_pattern(x, t, width) for x, t in zip(values, batched.output_types, strict=False))
    reads = stacked([knowledge.empty(0, width), *patterns])
    targets = [_targets(w, carried[w.carried].type, at, trips) for w, at in zip(trip.writes, starts, strict=True)]
    rows = _through_versions(trip, np.arange(trips)[:: -1 if scan.reverse else 1], initial, reads, targets, bundles)
    sizes = [trips * size_of(term.type) for term in trip.values[len(targets) :]]
    parts = knowledge.cut(rows, [*sizes, *(x.shape[0] for x in initial.values())])
    return merge(tangents, compress(results, opposite(tangents)), [*parts[len(sizes) :], *parts[: len(sizes)]])
