"""Calls whose backward pass rebuilds their states.

The backward pass goes through the equations from last to first, as any does. But the values that an equation's
derivative needs are recovered from the result just when they are needed, and die soon after. A loop becomes one
loop backwards, which carries the state beside its cotangent. At the end, what was recovered is compared with the input,
and if it has drifted, the gradient is taken again in the usual way.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

from polyad.control.call import Call, call
from polyad.control.cond import Cond
from polyad.control.deferred import Deferred, Function
from polyad.control.higher_order import Stage, flatten_duals, merge, perturbed_of
from polyad.control.loop_body import Body
from polyad.control.scan import Scan
from polyad.control.while_loop import While
from polyad.core import dtypes
from polyad.core.dead_code import prune
from polyad.core.lists import chop, opposite
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.staging import Environment, replay, stage_closed
from polyad.core.values import Literal, Value
from polyad.custom.linear_map import LinearMap
from polyad.diagnostics.lines import call_at
from polyad.inverses.drift import has_drifted
from polyad.inverses.inversion import Partial, is_reversed, known_part, recover, simple
from polyad.primitives.elementwise import convert
from polyad.primitives.views import mapped, tangent_of
from polyad.shapes.polynomial import Dim, Symbol
from polyad.transforms.batch import batch_program
from polyad.transforms.jvp import jvp, jvp_program, pair_up
from polyad.transforms.linearize import linearize
from polyad.transforms.partial_eval import Flags, silenced_program
from polyad.transforms.transpose import Sum, total_of, transpose

Targets = Sequence[Accumulator | None]


class _OnDemand(Environment):
    """Runs each equation of a program when its result is first asked for."""

    def __init__(self, program: Program, inputs: Sequence[Value]) -> None:
        super().__init__()
        self.values.update(zip(program.inputs, inputs, strict=True))
        self.program = program
        self.makers: dict[Term, Equation] = {var: e for e in program.equations for var in e.results}
        self.binders = {e.primitive.binds: e.results[0] for e in program.equations if e.primitive.binds}

    def demand(self, term: Term) -> Value:
        waiting = [term]
        while waiting:
            if isinstance(waiting[-1], Literal) or waiting[-1] in self.values:
                waiting.pop()
                continue
            equation = self.makers[waiting[-1]]
            bound = equation.symbols & self.binders.keys()
            sizes = [self.binders[symbol] for symbol in bound if symbol is not equation.primitive.binds]
            needed = [x for x in (*equation.operands, *sizes) if isinstance(x, Var) and x not in self.values]
            waiting += needed
            if not needed:
                self.run(equation)
        return self[term]


def _reached(program: Program, chosen: Sequence[bool]) -> set[Term]:
    reached: set[Term] = set(compress(program.inputs, chosen))
    for equation in program.equations:
        if not reached.isdisjoint(equation.operands):
            reached.update(equation.results)
    return reached


class _Backward:
    """The backward pass of a `simple` program, given its outputs and those of its inputs that are not None."""

    def __init__(self, program: Program, inputs: Partial, outputs: Partial) -> None:
        recovery = recover(program, [x is not None for x in inputs], [y is not None for y in outputs])
        self.program, self.undone = program, recovery.undone
        made = (var for equation in program.equations for var in equation.results if equation.primitive.binds is None)
        recovery.of([*program.inputs, *made])
        self.recovered = _OnDemand(recovery.program, [x for x in (*inputs, *outputs) if x is not None])
        self.places: dict[Term, Term] = dict(zip(recovery.found, recovery.program.outputs, strict=True))

    def value(self, term: Term) -> Value:
        return self.recovered.demand(self.places.get(term, term))

    def run(self, accumulators: Targets, cotangents: Partial) -> None:
        program = self.program
        sums: dict[Term, Accumulator] = {var: a for var, a in zip(program.inputs, accumulators, strict=True) if a}
        active = _reached(program, [accumulator is not None for accumulator in accumulators])
        binders = {e.primitive.binds: e.results[0] for e in program.equations if e.primitive.binds}

        def sum_for(term: Term) -> Accumulator | None:
            if term not in sums and term in active and dtypes.is_inexact(term.type.dtype):
                sums[term] = Sum(self.value(term).type)
            return sums.get(term)

        def step(equation: Equation, totals: list[Value | None]) -> None:
            sizes: dict[Symbol, Dim] = {
                s: Symbol(s.name) if s is equation.primitive.binds else self.value(binders[s]).shape[0]
                for s in equation.symbols & binders.keys()
            }
            primitive, targets = equation.primitive.with_sizes(sizes), list(map(sum_for, equation.operands))
            if not (isinstance(primitive, Scan | While) and self.loop(primitive, equation, targets, totals)):
                _pull_back(primitive.bind, list(map(self.value, equation.operands)), targets, totals)

        for term, cotangent in zip(program.outputs, cotangents, strict=True):
            if cotangent is not None and (total := sum_for(term)):
                total.add(cotangent)
        for equation in reversed(program.equations):
            totals = [sums.pop(var).take() if var in sums else None for var in equation.results]
            if any(totals):
                call_at(equation.line, step, equation, totals)

    def loop(self, loop: Scan | While, equation: Equation, targets: Targets, totals: Partial) -> bool:
        """Take a loop back trip by trip, if its first state is something that was recovered from its last."""
        body, skipped = Body(simple(loop.program), loop.constants, loop.carried), isinstance(loop, While)
        constants, initial, arrays = body.inputs(equation.operands)
        if equation.results not in self.undone or not self.undone[equation.results].issubset(initial):
            return False
        unknown = self.undone[equation.results]
        trips, _ = known_part(loop, [None if x in unknown else self.value(x) for x in equation.operands])
        assert trips is not None
        (summed, _, sliced), (final, stacked) = body.inputs(targets), body.outputs(totals[skipped:])
        states = list(map(self.value, equation.results[skipped:][: body.carried]))
        inexact = [dtypes.is_inexact(x.dtype) for x in states]
        groups = [
            list(map(self.value, constants)),
            states,
            [tangent_of(Dual(x, c)) for x, c in compress(zip(states, final, strict=True), inexact)],
            [total_of(total) for total in summed if total],
            list(map(self.value, arrays)),
            [cotangent for cotangent in stacked if cotangent is not None],
        ]

        def trip(*values: Value) -> list[Value]:
            own, later, carried, so_far, slices, emitted = chop(values, *map(len, groups[:-1]))
            before = _Backward(body.program, [*own, *[None] * len(later), *slices], later + [None] * len(stacked))
            started = merge(list(map(bool, summed)), [None] * len(summed), (Sum(x.type, x) for x in so_far))
            wanted = zip(later + slices, inexact + sliced, strict=True)
            fresh = [Sum(x.type) if flag else None for x, flag in wanted]
            given = merge(inexact + list(map(bool, stacked)), [None] * len(totals), carried + emitted)
            before.run(started + fresh, given)
            before.check()
            earlier = map(before.value, body.inputs(body.program.inputs)[1])
            sums = [*fresh[: len(later)], *started, *fresh[len(later) :]]
            return [*earlier, *(total_of(total) for total in sums if total)]

        operands, count = [x for group in groups for x in group], sum(map(len, groups[1:4]))
        whole, rows = chop(operands, len(constants) + count)
        types = [x.type for x in whole] + [x.type.with_shape(x.shape[1:]) for x in rows]
        back = Scan(prune(stage_closed(trip, types)), len(constants), count, trips, not is_reversed(loop))
        results = back.run(*operands)
        for term, state in zip(initial, results, strict=False):
            if term in unknown:
                self.recovered.values.setdefault(self.places[term], state)
        receivers = [*compress(body.inputs(targets)[1], inexact), *filter(None, summed), *filter(None, sliced)]
        for receiver, cotangent in zip(receivers, results[len(states) :], strict=True):
            if receiver:
                receiver.add(cotangent)
        return True

    def check(self) -> None:
        """Run the checks that recovering relies on."""
        for equation in self.recovered.program.equations:
            if not equation.results:
                equation.primitive.with_sizes(self.recovered.sizes).bind(*map(self.recovered.demand, equation.operands))


def _pull_back(function: Function, operands: Sequence[Value], targets: Targets, totals: Partial) -> None:
    active = [target is not None for target in targets]
    fixed = list(compress(operands, opposite(active)))
    varying = list(compress(operands, active))
    _, nonzero, linear = linearize(lambda *xs: function(*merge(active, fixed, xs)), varying)
    transpose(linear.program, [*linear.captured, *filter(None, targets)], list(compress(totals, nonzero)))


@dataclass(frozen=True)
class Reversible(Call):
    """A call whose last `lost` operands follow from its results and the others, as do all the values in between.

    A derivative saves those operands only to check that, and to fall back on. They and the results start with
    `batch_axes` of examples.
    """

    lost: int = 0
    tolerance: float | None = None
    batch_axes: int = 0

    def on(self, program: Program) -> Call:
        return Call(program)

    def jvp(self, *operands: Dual) -> list[Dual]:
        joint, nonzero = jvp_program(self.program, perturbed := perturbed_of(operands))
        results = ReversibleJvp(joint, (), self, tuple(perturbed)).bind(*flatten_duals(operands))
        return pair_up(results[: len(nonzero)], results[len(nonzero) :], nonzero)

    def batch(self, size: Dim, *operands: Batched) -> list[Batched]:
        varying = [x.mapped or k >= len(operands) - self.lost for k, x in enumerate(operands)]
        program, flags = batch_program(self.program, size, varying, [True] * len(self.program.outputs))
        values = (mapped(size, x) if flag else x.value for x, flag in zip(operands, varying, strict=True))
        return list(map(Batched, replace(self, program=program, batch_axes=self.batch_axes + 1).bind(*values), flags))

    def pruned(self, used: Sequence[bool], operands: int) -> None:  # type: ignore[override]
        """It takes all of the results to get the operands back."""


@dataclass(frozen=True)
class ReversibleJvp(Call):
    """The forward derivative of a `Reversible`, which is plain until its linear part is split off."""

    original: Reversible | None = None
    perturbed: tuple[bool, ...] = ()

    def on(self, program: Program) -> Call:
        return Call(program)

    def pruned(self, used: Sequence[bool], operands: int) -> None:  # type: ignore[override]
        """A loop prunes its body before the split, and a plain call would save all its states."""

    def partial_eval(self, stage: Stage, operands: Sequence[Value], unknown: Flags, invariant: Flags) -> list[Value]:
        assert self.original is not None
        primals, tangents = chop(operands, len(self.perturbed))
        if any(unknown[: len(primals)]):
            return super().partial_eval(stage, operands, unknown, invariant)
        program, kept = simple(self.original.program), len(primals) - self.original.lost
        results, nonzero = self.original.bind(*primals), jvp_program(self.original.program, self.perturbed)[1]
        saved, original = [*primals, *results], self.original

        def forward(*values: Value) -> list[Value]:
            duals = pair_up(values[: len(primals)], values[len(saved) :], self.perturbed)
            return list(map(tangent_of, compress(jvp(lambda *xs: replay(program, xs), duals), nonzero)))

        def backward(*values: Value) -> list[Value]:
            sums = [Sum(type) if flag else None for type, flag in zip(program.input_types, self.perturbed, strict=True)]
            known, inputs, outputs, cotangents = chop(values, kept, original.lost, len(results))
            rebuilding = _Backward(program, [*known, *[None] * original.lost], outputs)
            rebuilding.run(sums, merge(nonzero, [None] * len(nonzero), cotangents))
            rebuilding.check()
            rebuilt = list(map(rebuilding.value, program.inputs[kept:]))
            found = [total_of(total) for total in sums if total]
            if (drifted := has_drifted(inputs, rebuilt, outputs, original.tolerance, original.batch_axes)) is None:
                return found
            operands = [*known, *inputs, *cotangents, *found]
            branches = (stage_closed(f, [x.type for x in operands]) for f in (lambda *xs: xs[-len(found) :], exactly))
            return Cond(tuple(branches)).bind(convert(drifted, dtypes.INT64), *operands)

        def exactly(*values: Value) -> list[Value]:
            """The usual way, from the input. That stores states, or recomputes them if they pass the budget."""
            inputs, cotangents, _ = chop(values, len(primals), sum(nonzero))
            sums = [Sum(type) if flag else None for type, flag in zip(program.input_types, self.perturbed, strict=True)]
            totals = merge(nonzero, [None] * len(nonzero), cotangents)
            _pull_back(lambda *xs: replay(silenced_program(program), xs), inputs, sums, totals)
            return [total_of(total) for total in sums if total]

        def compiled(function: Function, linear: Sequence[Value]) -> Deferred:
            types = [x.type for x in (*saved, *linear)]
            build = functools.cache(lambda: prune(stage_closed(function, types)))
            return Deferred(build, self.symbols, lambda *values: call(build(), values, {}))

        outputs = list(compress(results, nonzero))
        types = tuple(y.type for y in outputs)
        linear = LinearMap(len(saved), types, compiled(forward, tangents), compiled(backward, outputs))
        return [*results, *stage(linear, [*saved, *tangents])]
