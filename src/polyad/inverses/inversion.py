"""Running a program backwards: from its results and some of its inputs, to everything else.

Values spread from what is known. An equation whose operands are known runs forwards, and one whose result is
known gives its one missing operand. So a coupling layer, `(a + g(b), b)`, needs no rule: `b` is known, `g` runs
forwards, and the sum gives `a`. An array that was cut up is known once its pieces are.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple

from polyad.control.call import Call
from polyad.control.cond import Cond
from polyad.control.loop_body import Body, partial_eval_body
from polyad.control.scan import LoopPrimitive, Scan
from polyad.control.while_loop import While
from polyad.core.dead_code import prune
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.staging import Environment, replay, stage_closed
from polyad.core.types import same_shape
from polyad.core.values import Literal, Value
from polyad.custom.rules import Custom
from polyad.diagnostics.lines import call_at, current_line
from polyad.inverses.pieces import assembled, part_of, with_updates_as_joins, written
from polyad.primitives.cumulative import Cumulative, previous
from polyad.primitives.elementwise import Elementwise, convert
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.inverses import undo
from polyad.primitives.slicing import Concatenate, Slice
from polyad.primitives.views import Broadcast, Flip, Reshape, Transpose
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, product
from polyad.transforms.partial_eval import silenced_program
from polyad.transforms.transpose import Sum, total_of

Partial = Sequence[Value | None]


class NotInvertible(ValueError, TypeError):
    """A step of a function cannot be undone."""


class Recovery(NamedTuple):
    """`program` takes the known inputs and outputs to the variables that were `found`. `stuck` says why not all."""

    program: Program
    found: list[Var]
    stuck: str
    undone: dict[tuple[Var, ...], set[Term]]  # By an equation's results, the operands that they gave.

    def of(self, wanted: Sequence[Term]) -> Program:
        outputs: dict[Term, Term] = dict(zip(self.found, self.program.outputs, strict=True))
        if not all(isinstance(term, Literal) or term in outputs for term in wanted):
            raise NotInvertible(self.stuck)
        return prune(self.program.with_outputs(outputs.get(term, term) for term in wanted))


def _merged(program: Program) -> Program:
    """Without effects, and with one equation for each selection, so that `x[k:]` written twice is one value."""
    renamed: dict[Term, Term] = {}
    first: dict[Hashable, Equation] = {}
    kept = []
    for equation in silenced_program(program).equations:
        if equation.primitive.effect is Effect.READS:
            raise NotInvertible(f"cannot invert a function that reads input, at {equation.line}")
        equation = equation._replace(operands=tuple(renamed.get(term, term) for term in equation.operands))
        if isinstance(equation.primitive, Slice | Reshape | Transpose | Flip):
            earlier = first.setdefault(equation[:2], equation)
            renamed.update(zip(equation.results, earlier.results, strict=True))
        if equation.results and renamed.get(equation.results[0], equation.results[0]) is equation.results[0]:
            kept.append(equation)
    return prune(Program(program.inputs, tuple(kept), tuple(renamed.get(term, term) for term in program.outputs)))


def recover(program: Program, inputs: Sequence[bool], outputs: Sequence[bool]) -> Recovery:
    """All that follows from the chosen inputs and outputs of a `simple` program."""

    def derive() -> Recovery:
        solver = _Solver(program)
        given = [*compress(program.inputs, inputs), *compress(program.outputs, outputs)]
        staged = stage_closed(lambda *values: solver.solve(given, values), [term.type for term in given])
        found = [term for term in solver.values if isinstance(term, Var)]
        return Recovery(staged, found, solver.stuck(), solver.undone)

    return program.derived(("recover", tuple(inputs), tuple(outputs)), derive)


def simple(program: Program) -> Program:
    return program.derived("merged", lambda: _merged(with_updates_as_joins(program)))


def inverse_program(program: Program, known: Sequence[bool], outputs: Sequence[bool]) -> Program:
    """From the known inputs and outputs to the other inputs."""
    program = simple(program)
    return recover(program, known, outputs).of(list(compress(program.inputs, opposite(known))))


def _is_known(values: Partial) -> list[bool]:
    return [value is not None for value in values]


def _known(values: Partial) -> list[Value]:
    return [value for value in values if value is not None]


class _Solver(Environment):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.reasons: dict[int, str] = {}
        self.undone: dict[tuple[Var, ...], set[Term]] = {}
        self.touching: dict[Term, list[int]] = defaultdict(list)
        for position, equation in enumerate(program.equations):
            for term in (*equation.operands, *equation.results):
                self.touching[term].append(position)

    def get(self, terms: Sequence[Term]) -> list[Value | None]:
        return [term if isinstance(term, Literal) else self.values.get(term) for term in terms]

    def solve(self, given: Sequence[Term], values: Sequence[Value]) -> list[Value]:
        # Going in order, what needs no unknown is computed as it was, before anything is taken from a result.
        pairs = list(zip(given, values, strict=True))
        self.values.update((term, x) for term, x in reversed(pairs) if isinstance(term, Var))
        waiting = list(range(len(self.program.equations)))
        while waiting:
            position = heapq.heappop(waiting)
            equation, before = self.program.equations[position], len(self.values)
            try:
                call_at(equation.line, self.visit, equation)
            except NotInvertible as error:
                self.reasons[position] = str(error)
            for term in itertools.islice(reversed(self.values), len(self.values) - before):
                for other in self.touching[term]:
                    heapq.heappush(waiting, other)
        return list(self.values.values())

    def stuck(self) -> str:
        for position, equation in reversed(list(enumerate(self.program.equations))):
            missing = _is_known(self.get(equation.operands)).count(False)
            if missing and any(self.get(equation.results)):
                why = "more than one of its operands depends on the input" if missing > 1 else "it is not one-to-one"
                if isinstance(equation.primitive, Slice | Gather):
                    why = "the result does not have every element of the array, once"
                message = f"cannot invert {equation.primitive.name} at {equation.line}: {why}, as far as polyad knows"
                return self.reasons.get(position, f"{message}. If there is an inverse, give it with custom_inverse.")
        return "cannot invert the function, since its result does not depend on all of its input"

    def learn(self, terms: Sequence[Term], values: Partial) -> None:
        for term, value in zip(terms, values, strict=True):
            if value is not None and isinstance(term, Var) and term not in self.values:
                if not same_shape(value.shape, shape := term.type.with_sizes(self.sizes).shape):
                    raise ShapeError(f"an inverse rule at {current_line()} gave shape {value.shape}, and not {shape}")
                self.values[term] = convert(value, term.type.dtype, term.type.weak)

    def visit(self, equation: Equation) -> None:
        operands, results = self.get(equation.operands), self.get(equation.results)
        bound = (self.program.bound_symbols & equation.symbols) - {equation.primitive.binds}
        if not bound <= self.sizes.keys():
            return
        if all(operands):
            if not all(results):
                found = self.primitive(equation).bind(*_known(operands))
                self.define(equation, [old or new for old, new in zip(results, found, strict=True)])
        elif isinstance(equation.primitive, Slice | Gather):
            if all(results):
                self.from_pieces(equation.operands[0])
        elif any(results):
            primitive = equation.primitive.with_sizes(self.sizes)
            self.learn(equation.operands, _undone(primitive, equation, results, operands))
            if all(self.get(equation.operands)):
                self.undone[equation.results] = set(compress(equation.operands, opposite(_is_known(operands))))

    def from_pieces(self, whole: Term) -> None:
        selections = [self.program.equations[position] for position in self.touching[whole]]
        selections = [e for e in selections if isinstance(e.primitive, Slice | Gather) and e.operands[0] is whole]
        found = ((e.primitive.with_sizes(self.sizes), self.get([*e.results, *e.operands[1:]])) for e in selections)
        pieces = [(primitive, _known(parts)) for primitive, parts in found if all(parts)]
        self.learn([whole], [assembled(whole.type, pieces, NotInvertible)])
        for primitive, _, results, _ in selections:
            if isinstance(primitive, Slice) and not any(self.get([whole, *results])):
                self.learn(results, [part_of(primitive.with_sizes(self.sizes), pieces)])


def _undone(primitive: Primitive, equation: Equation, results: Partial, operands: Partial) -> Partial:
    """Those of the operands that follow."""
    types, missing = [term.type for term in equation.operands], opposite(_is_known(operands))
    nothing = [None] * len(operands)
    if all(results) and (found := primitive.invert(_known(results), *operands)) is not None:
        return found
    y, size = _known(results)[0], sum(map(product, (type.shape for type in types)), 0)
    match primitive:
        case Elementwise() if sum(missing) == 1 and types[position := missing.index(True)].shape == y.shape:
            return [undo(primitive, y, position, _known(operands), types[position].dtype)] * len(operands)
        case Reshape() | Transpose() | Flip() | Concatenate() | Broadcast() if _moves_only(primitive, size, y):
            sums = list(map(Sum, types))
            primitive.transpose(y, *sums)
            return list(map(total_of, sums))
        case Cumulative(combine="add", exclusive=False):
            return [y - previous(y, primitive.axis, primitive.reverse)]
        case Scatter(combine="add") if missing[0] and sum(missing) == 1:
            windows, *starts = _known(operands)
            return _filled(operands, [primitive(y, -windows, *starts)])
        case Scatter(combine=None) if missing[1] and not any(missing[2:]):
            return [None, written(primitive, types[1], y, _known(operands[2:]), NotInvertible), *operands[2:]]
        case Call() | Custom():
            program = primitive.program.with_sizes(dict(getattr(primitive, "sizes", ())))
            inverse = inverse_program(program, _is_known(operands), _is_known(results))
            return _filled(operands, replay(inverse, _known([*operands, *results])))
        case Cond() if operands[0] is not None:
            cases = tuple(inverse_program(b, _is_known(operands[1:]), _is_known(results)) for b in primitive.branches)
            return _filled(operands, Cond(cases).bind(*_known([*operands, *results])))
        case Scan() | While():
            return _undone_loop(primitive, results[isinstance(primitive, While) :], operands) or nothing
    return nothing


def _moves_only(primitive: Primitive, size: Dim, y: Value) -> bool:
    """Then its transpose is its inverse."""
    return not isinstance(primitive, Broadcast) or size == product(y.shape)


def _filled(operands: Partial, found: Sequence[Value]) -> Partial:
    remaining = iter(found)
    return [operand or next(remaining) for operand in operands]


def known_part(loop: Scan | While, operands: Partial) -> tuple[Dim | None, Partial]:
    """The number of trips, and the final values of what is carried with no help from the unknown operands."""
    counts = isinstance(loop, While)
    unknown = partial_eval_body(loop.body, opposite(_is_known(operands))).unknown
    stacks = len(loop.program.outputs) - loop.carried
    used = [True] * counts + opposite(loop.body.inputs(unknown)[1]) + [False] * stacks
    smaller, needed, made = loop.pruned(used, len(operands))
    if any(compress(unknown, needed)):
        return None, [None] * loop.carried
    found = iter(smaller.bind(*_known(list(compress(operands, needed)))) if any(made) else ())
    results = [next(found) if flag else None for flag in made]
    return _known(results)[0].shape[0] if isinstance(loop, While) else loop.length, results[counts:][: loop.carried]


def _undone_loop(loop: Scan | While, results: Partial, operands: Partial) -> Partial | None:
    body = Body(simple(loop.program), loop.constants, loop.carried)
    constants, initial, arrays = body.inputs(operands)
    if not all(constants):
        return None
    if isinstance(loop, Scan) and all(initial):
        return _sliced_inputs(loop, body, body.outputs(results)[1], operands)
    trips, computed = known_part(loop, operands)
    final = [a or b for a, b in zip(computed, results, strict=False)]
    if trips is None or not all(arrays):
        return None
    # What cannot be taken back a step, such as a running maximum, may not be needed.
    carried, kept = body.inputs(body.program.inputs)[1], _is_known(final)
    given = [True] * len(constants) + [False] * body.carried + [True] * len(arrays)
    while True:
        step = recover(body.program, given, kept + [False] * (len(results) - body.carried))
        if (fewer := [flag and var in step.found for flag, var in zip(kept, carried, strict=True)]) == kept:
            break
        step.of(list(compress(carried, (k and x is None for k, x in zip(kept, initial, strict=True)))))
        kept = fewer
    program = step.of(list(compress(carried, kept)))
    own, slices, later = chop(program.inputs, len(constants), len(arrays))
    back = Scan(program.with_inputs([*own, *later, *slices]), len(own), len(later), trips, not is_reversed(loop))
    found = iter(back.run(*_known([*constants, *compress(final, kept), *arrays])))
    return [*constants, *(next(found) if flag else None for flag in kept), *arrays]


def is_reversed(loop: LoopPrimitive) -> bool:
    return isinstance(loop, Scan) and loop.reverse


def _sliced_inputs(loop: Scan, body: Body, stacked: Partial, operands: Partial) -> Partial:
    """What a scan was run on, from what it gave: each trip's result gives its slice, and that the next carry."""
    known = _is_known(operands)
    step = recover(body.program, known, [False] * body.carried + _is_known(stacked))
    program = step.of([*body.program.outputs[: body.carried], *compress(body.program.inputs, opposite(known))])
    results = loop.on(body._replace(program=program)).run(*_known([*operands, *stacked]))
    return _filled(operands, results[body.carried :])
