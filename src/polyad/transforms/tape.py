"""A gradient outside `jit`, where an operation costs one lookup of its linearization and one entry on a tape.

The second time that a primitive meets the same types, its rules are recorded as two short lists of NumPy calls. One
gives the result and the residuals, and the other the terms of the operands' cotangents. They are the very operations
that the rules would run, in the same order, so no bit of a gradient depends on what was cached.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from polyad.core.dead_code import prune
from polyad.core.primitive import Accumulator, Dual, Primitive
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.staging import Closure, Staged, stage_closed
from polyad.core.trace import QUIET, ROOT, Trace, context, under
from polyad.core.types import ArrayType
from polyad.core.values import Computed, Concrete, Literal, NDArray, Value, contents
from polyad.diagnostics.lines import call_at, current_line
from polyad.diagnostics.source import Line
from polyad.primitives.markers import Marker
from polyad.settings import config
from polyad.shapes.polynomial import Shape
from polyad.threads import cached_property
from polyad.transforms.jvp import JVPTrace, JVPTracer, jvp
from polyad.transforms.linearize import linearize
from polyad.transforms.partial_eval import PartialEvalTrace
from polyad.transforms.transpose import Sum, total_of, transpose

_MOST_REMEMBERED = 4096
_ON_HOST = frozenset([Concrete, Computed, Literal])

Arrays = Callable[[list[NDArray]], list[NDArray]]
# It takes the residuals and a cotangent to some terms. With each goes its operand's number, and whether it is weak.
_Backward = tuple[Arrays, list[tuple[int, bool]]]


class _Unsuited(Exception):
    """The rules do more than NumPy calls can."""


def _check_suited(program: Program) -> None:
    if any(p.multiple_results or p.effect or isinstance(p, Marker) for p, *_ in program.equations):
        raise _Unsuited


def _on_numpy(program: Program) -> Arrays:
    """The program as a function of a list, which it takes over."""
    terms = [term for equation in program.equations for term in equation.operands] + list(program.outputs)
    literals = [term for term in terms if isinstance(term, Literal)]
    made = [var for equation in program.equations for var in equation.results]
    place = {term: k for k, term in enumerate[Term]([*program.inputs, *literals, *made])}
    _check_suited(program)
    steps = [
        (e.primitive.on_numpy(*(x.type for x in e.operands)), [place[term] for term in e.operands])
        for e in program.equations
    ]
    constants, outputs, asarray = [x.data for x in literals], [place[term] for term in program.outputs], np.asarray

    def run(arrays: list[NDArray]) -> list[NDArray]:
        arrays += constants
        get, append = arrays.__getitem__, arrays.append
        for evaluate, operands in steps:
            append(asarray(evaluate(*map(get, operands))))
        return [*map(get, outputs)]

    return run


class _Terms(Sum):
    """Notes each term that is added, with the number of its operand."""

    def __init__(self, type: ArrayType, number: int, found: list[tuple[int, Value]]) -> None:
        super().__init__(type)
        self.number, self.found = number, found

    def add(self, cotangent: Value, aligned: Shape | None = None) -> None:
        self.found.append((self.number, self.reduced(cotangent, aligned)))

    def add_at(self, update: Callable[[Value], Value]) -> None:
        raise _Unsuited


class _Rules:
    """`forward` gives the result and the residuals. `linear` takes those and the tangents of the distinct tracers."""

    def __init__(self, primitive: Primitive, operands: Sequence[Value], primals: Sequence[Value]) -> None:
        distinct = dict(zip(operands, primals, strict=True))
        perturbed = [operand for operand, primal in distinct.items() if operand is not primal]

        def first(*values: Value) -> list[Value]:
            inputs = dict(zip(operands[::-1], values[::-1], strict=True)) | {
                x: x for x in operands if type(x) is Literal
            }

            def apply(*tracers: Value) -> list[Value]:
                return [primitive(*map((inputs | dict(zip(perturbed, tracers, strict=True))).__getitem__, operands))]

            outputs, _, (self.linear, residuals) = linearize(apply, [inputs[x] for x in perturbed])
            return outputs + residuals

        with under(ROOT):
            forward = prune(stage_closed(first, [x.type for x in primals]))
        self.forward, (result, *self.residuals) = _on_numpy(forward), forward.output_types
        _check_suited(self.linear)
        tangents, outputs = self.linear.inputs[len(self.residuals) :], self.linear.outputs
        self.weak, self.tangent = result.weak, outputs[0].type if outputs else None
        # If the result has an operand's own tangent, which one.
        self.passed = tangents.index(outputs[0]) if outputs and outputs[0] in tangents else None

    @cached_property
    def backward(self) -> list[_Backward | None]:
        """For a strong and a weak cotangent."""
        return [self._transposed(weak) for weak in (False, True)]

    def _transposed(self, weak: bool) -> _Backward | None:
        found: list[tuple[int, Value]] = []
        count, (cotangent,) = len(self.residuals), self.linear.output_types

        def terms(*values: Value) -> list[Value]:
            sums = [_Terms(type, k, found) for k, type in enumerate(self.linear.input_types[count:])]
            transpose(self.linear, [*values[:count], *sums], values[count:])
            return [term for _, term in found]

        try:
            run = _on_numpy(prune(stage_closed(terms, [*self.residuals, cotangent._replace(weak=weak)])))
        except _Unsuited:
            return None
        return run, [(number, term.type.weak) for number, term in found]


class _Entry(Var):
    """An entry on the tape, which is also the tangent of its result."""

    __slots__ = ("line", "operands", "residuals", "rules")
    line: Line
    operands: list[Var]
    residuals: list[NDArray]
    rules: _Rules


class _Linear(Primitive):
    """An entry as an equation, for the general `transpose`. It has no other rule."""

    name = "entry"
    entry: _Entry

    def transpose(self, cotangent: Value, *operands: Accumulator) -> None:
        rules = self.entry.rules
        residuals = map(Concrete, self.entry.residuals, (type.weak for type in rules.residuals))
        transpose(rules.linear, [*residuals, *operands], [cotangent])


def _as_equation(step: Equation | _Entry) -> Equation:
    if isinstance(step, Equation):
        return step
    vars(linear := _Linear())["entry"] = step
    return Equation(linear, tuple(step.operands), (step,), step.line)


class _Taped(JVPTracer):
    """Its tangent is only a variable until a rule asks for it."""

    __slots__ = ("primal", "var")

    def __init__(self, trace: Trace, primal: Value, var: Var, line: Line) -> None:
        self.trace, self.primal, self.var, self.type, self.line = trace, primal, var, primal.type, line

    @property
    def dual(self) -> Dual:  # type: ignore[override]
        return Dual(self.primal, Staged(self.trace.parent, self.var, self.line))  # type: ignore[arg-type]


# False stands for what was met once, and None for what is unsuited.
_known: dict[Hashable, _Rules | bool | None] = {}


class Tape(JVPTrace):
    """What has no entry goes to the rules, and their equations lie on the tape between the entries."""

    parent: PartialEvalTrace

    def lift(self, dual: Dual, line: Line | None = None) -> Value:
        if (tracer := super().lift(dual, line)) is dual.primal or not self.parent.is_unknown(dual.tangent):
            return tracer
        return _Taped(self, dual.primal, dual.tangent.var, tracer.line)  # type: ignore[union-attr, attr-defined]

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        key: list[Any] = [primitive, config.settings]
        arrays: list[NDArray] = []
        tangents: list[Var] = []
        for x in operands:
            first = operands.index(x)
            if type(x) is _Taped and x.trace is self and type(primal := x.primal) in _ON_HOST:
                key += x.type, first
                tangents += (x.var,) * (first == len(arrays))
            elif type(primal := x) in _ON_HOST:
                key += x.type, ~first, type(x) is Literal and x.data.tobytes()
            else:
                return super().process(primitive, operands)
            arrays.append(primal.data)  # type: ignore[attr-defined]
        if not tangents:
            return self.delegate(primitive, operands)
        if type(rules := _known.get(whole := tuple(key))) is not _Rules:
            return self._by_rules(whole, primitive, operands)
        residuals = QUIET.copy().run(rules.forward, arrays)
        result = Concrete(residuals.pop(0), rules.weak)
        if rules.tangent is None:
            return (result,)
        if rules.passed is not None:
            return (_Taped(self, result, tangents[rules.passed], current_line()),)
        entry = _Entry(rules.tangent)
        entry.rules, entry.operands, entry.residuals, entry.line = rules, tangents, residuals, current_line()
        self.parent.equations.append(entry)  # type: ignore[arg-type]
        return (_Taped(self, result, entry, entry.line),)

    def _by_rules(self, key: Hashable, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        results = super().process(primitive, operands)
        if len(_known) >= _MOST_REMEMBERED:
            _known.clear()
        if (state := _known.get(key, True)) is True and not primitive.multiple_results:
            _known[key] = False
        elif state is False:
            _known[key] = None
            with contextlib.suppress(_Unsuited):
                _known[key] = _Rules(primitive, operands, [self.dual(x).primal for x in operands])
        return results


class Recording:
    """A function's run under a `Tape`, at the root."""

    def __init__(self, function: Callable[..., Sequence[Value]], inputs: Sequence[Value]) -> None:
        trace = context.trace = self._staging = PartialEvalTrace("a derivative")
        try:
            duals = jvp(function, [Dual(x, trace.new_input(x.type)) for x in inputs], Tape)
        finally:
            context.trace, trace.finished = ROOT, True
        self.outputs = [dual.primal for dual in duals]
        self._tangent = duals[0].tangent if duals and trace.is_unknown(duals[0].tangent) else None

    def closure(self) -> Closure:
        """The linear program of the first output."""
        self._staging.equations = list(map(_as_equation, self._staging.equations))
        return self._staging.finish([self._tangent] if self._tangent else [])

    def pull(self, seed: Concrete, is_plain: Callable[[Primitive], bool]) -> list[Value] | None:
        """The inputs' cotangents, given the first output's. It declines if an equation on the tape is not plain."""
        trace = self._staging
        steps: list[Any] = trace.equations
        if not _ON_HOST.issuperset(map(type, trace.captured)) or not self._tangent:
            return None
        if not all(is_plain(step.primitive) for step in steps if type(step) is not _Entry):
            return None
        backward = _Backpropagation({var: value for value, var in trace.captured.items()})
        backward.totals[self._tangent.var] = seed.data, seed.weak  # type: ignore[attr-defined]
        QUIET.copy().run(backward.run, steps)
        return [total_of(backward.opened(var)) for var in trace.inputs]


class _Backpropagation:
    """`transpose` on NumPy's arrays. A total is an array and whether it is weak."""

    def __init__(self, captured: dict[Var, Value]) -> None:
        self.captured = captured
        self.totals: dict[Term, tuple[NDArray, bool]] = {}
        self.updates: dict[Term, list[Callable[[Value], Value]]] = {}

    def opened(self, var: Term) -> Sum:
        total = self.totals.pop(var, None)
        accumulator = Sum(var.type, total and Concrete(np.asarray(total[0]), total[1]))
        accumulator.updates = self.updates.pop(var, [])
        return accumulator

    def run(self, steps: Sequence[Equation | _Entry]) -> None:
        totals = self.totals
        for step in reversed(steps):
            if type(step) is not _Entry:
                self._by_rules(step)
                continue
            if step in self.updates:
                self._close({step: Sum(step.type, self.opened(step).take())})
            if (total := totals.get(step)) is None:
                continue
            if (backward := step.rules.backward[total[1]]) is None:
                self._by_rules(step)
                continue
            del totals[step]
            run, places = backward
            for (number, weak), term in zip(places, run([*step.residuals, np.asarray(total[0])]), strict=False):
                earlier = totals.get(var := step.operands[number])
                totals[var] = (term, weak) if earlier is None else (earlier[0] + term, weak and earlier[1])

    def _by_rules(self, step: Equation | _Entry) -> None:
        primitive, operands, results, line = _as_equation(step)
        cotangents = [self.opened(var).take() for var in results]
        if any(cotangents):
            sums = {x: self.opened(x) for x in dict.fromkeys(operands) if isinstance(x, Var) and x not in self.captured}
            given = [sums.get(x) or self.captured.get(x, x) for x in operands]  # type: ignore[arg-type]
            line = line.in_derivative("backward", line.operation or primitive.name)
            call_at(line, primitive.transpose, cotangents if primitive.multiple_results else cotangents[0], *given)
            self._close(sums)

    def _close(self, sums: dict[Var, Sum]) -> None:
        for var, accumulator in sums.items():
            if accumulator.total is not None:
                self.totals[var] = contents(accumulator.total), accumulator.total.type.weak
            if accumulator.updates:
                self.updates[var] = accumulator.updates
