"""The trace that carries a series beside each value.

Linear primitives, products and quotients have rules here. Every other needs none: if y = f(x), then y' is what the
`jvp` rule of f gives for x and x', and coefficient k of y is coefficient k - 1 of that, over k. So the `jvp` rule is
run on series, and what it applies is expanded in the same way, to one order less.

Within that, a primitive that is applied again to the same operands gives the same series. The expansion of most
functions therefore closes: that of `sin` finds `cos`, which finds `sin`, and n orders cost n**2. One that goes on,
as from each `polygamma` to the next, costs n**3.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from polyad.control.call import Call, Checkpoint, Placed
from polyad.control.cond import Cond
from polyad.control.higher_order import either
from polyad.control.loop_body import Body
from polyad.control.scan import LoopPrimitive, Scan
from polyad.control.while_loop import While
from polyad.core import dtypes
from polyad.core.dead_code import prune
from polyad.core.primitive import Dual, Effect, Primitive
from polyad.core.program import Program, Var
from polyad.core.staging import replay, stage_closed
from polyad.core.trace import CustomJvpCall, Trace, Tracer, under
from polyad.core.values import Literal, NDArray, Value
from polyad.custom.compute import Compute
from polyad.custom.linear_map import LinearMap
from polyad.custom.piecewise import Partial
from polyad.primitives.arithmetic import StopGradient
from polyad.primitives.cumulative import Cumulative
from polyad.primitives.elementwise import Convert, Scalar, Select, Weigh, mul
from polyad.primitives.gather import Scatter
from polyad.primitives.markers import Marker, absent
from polyad.primitives.peaks import PinPeak
from polyad.primitives.products import Contract
from polyad.primitives.reductions import Reduce
from polyad.primitives.slicing import Concatenate
from polyad.primitives.support import Linear
from polyad.primitives.vanishing import TimesOrZero
from polyad.primitives.views import zeros
from polyad.shapes.polynomial import Symbol
from polyad.taylor.series import Further, Series, product, quotient, scaled, through_slope
from polyad.transforms.partial_eval import silenced

_LINEAR_FUNCTIONS = "abs", "add", "clamp", "complex", "conj", "imag", "max", "min", "neg", "real", "rem", "sub"


def _is_locally_linear(primitive: Primitive) -> bool:
    match primitive:
        case Scalar(function):
            return function in _LINEAR_FUNCTIONS
        case Reduce(combine) | Cumulative(combine) | Scatter(combine):
            return combine != "mul"
    return isinstance(primitive, Concatenate | Convert | Linear | Marker | PinPeak | Select | StopGradient)


class SeriesTracer(Tracer):
    __slots__ = ("series",)

    def __init__(self, trace: Trace, series: Series) -> None:
        self.trace, self.series, self.type = trace, series, series.primal.type

    def peek(self, numbers: bool) -> NDArray:
        return self._peek_at(self.series.primal, numbers, "series")


class TaylorTrace(Trace):
    name = "jet"

    def __init__(self, order: int) -> None:
        super().__init__()
        self.order = order
        # While one of the function's own primitives is being expanded: what each application in its rules gave.
        self._applied: dict[Hashable, Sequence[Value]] | None = None

    def series(self, value: Value) -> Series:
        return value.series if type(value) is SeriesTracer and value.trace is self else Series([value])

    def lift(self, series: Series) -> Value:
        return SeriesTracer(self, series) if dtypes.is_inexact(series.primal.dtype) else series.primal

    def completed(self, series: Series) -> Value:
        """With all its coefficients, and with nothing that they were made from."""
        terms = series.terms(self.order)
        return self.lift(Series([series.primal, *terms])) if any(terms) else series.primal

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.staged(*operands)

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if self._applied is not None:
            return self._in_rule(self._applied, primitive, operands)
        if not self.owns_any(operands):
            return self.delegate(primitive, operands)
        with under(self.parent):
            if isinstance(primitive, Call | Cond | LoopPrimitive):
                return list(map(self.completed, _control(primitive, list(map(self.series, operands)), self.order)))
            self._applied = {}
            try:
                self._applied[_key(primitive, operands)] = results = self._apply(primitive, operands)
                return [self.completed(self.series(x)) for x in results]
            finally:
                self._applied = None

    def _in_rule(
        self, applied: dict[Hashable, Sequence[Value]], primitive: Primitive, operands: Sequence[Value]
    ) -> Sequence[Value]:
        """A rule computes its primal again, but that must have its effects only once."""
        if (key := _key(primitive, operands)) not in applied:
            if primitive.effect is Effect.READS:
                raise NotImplementedError("jet cannot expand a derivative rule that takes input from outside")
            if primitive.effect is Effect.WRITES and not primitive.infer(*(x.type for x in operands)):
                return []
            with under(self.parent):
                is_ours, primitive = self.owns_any(operands), silenced(primitive)
                applied[key] = self._apply(primitive, operands) if is_ours else primitive.bind(*operands)
        return applied[key]

    def _apply(self, primitive: Primitive, operands: Sequence[Value]) -> list[Value]:
        """The primals are computed now, and the other coefficients when they are asked for."""
        series = list(map(self.series, operands))
        primals = primitive.bind(*(x.primal for x in series))
        if not any(dtypes.is_inexact(x.dtype) for x in primals):
            return primals
        if primitive == Scalar("div"):
            return [self.lift(quotient(primals[0], *series))]
        furthers = self._furthers(primitive, operands, series, len(primals))
        return [self.lift(Series([primal], further)) for primal, further in zip(primals, furthers, strict=True)]

    def _furthers(
        self, primitive: Primitive, operands: Sequence[Value], series: Sequence[Series], count: int
    ) -> Sequence[Further]:
        match primitive:
            case Scalar("mul") | TimesOrZero() | Weigh():
                return [product(mul, *series[:2])]
            case Contract():
                return [product(replace(primitive, constant=None), *series)]
            case Call() | Cond() | LoopPrimitive():  # In a rule, where the operands may wait for these results.
                to_order = functools.cache(lambda k: _control(_with_own_trips(primitive), series, k))
                return [functools.partial(lambda j, k: to_order(k)[j][k], j) for j in range(count)]
        if _is_locally_linear(primitive):
            return [through_slope(primitive, series)]
        if formula := _formula(primitive):
            same = self._when_needed(lambda: list(formula(*operands)))
            return [functools.partial(lambda j, k: same()[j][k], j) for j in range(count)]
        slopes = self._when_needed(lambda: self._slopes(primitive, operands))
        return [functools.partial(lambda j, k: (y := slopes()[j]) and scaled(y[k - 1], 1 / k), j) for j in range(count)]

    def _when_needed(self, function: Callable[[], Sequence[Value | None]]) -> Callable[[], list[Any]]:
        """Runs the function under this trace, at the first call. It gives a series for each value."""

        @functools.cache
        def run() -> list[Series | None]:
            with under(self):
                return [None if x is None else self.series(x) for x in function()]

        return run

    def _slopes(self, primitive: Primitive, operands: Sequence[Value]) -> list[Value | None]:
        duals = [Dual(x, self._derivative(x)) for x in operands]
        if not any(dual.tangent for dual in duals):
            return [None] * len(primitive.listed(primitive.infer(*(x.type for x in operands))))
        return [dual.tangent for dual in primitive.listed(primitive.jvp(*duals))]

    def _derivative(self, x: Value) -> Value | None:
        """Along the curve."""
        if not self.owns_any([x]):
            return None
        assert self._applied is not None
        if (key := ("derivative", x)) not in self._applied:
            series = self.series(x)
            with under(self.parent):
                first = series[1] or absent(x.type)
            self._applied[key] = [self.lift(Series([first], lambda k: scaled(series[k + 1], k + 1)))]
        return self._applied[key][0]


def _key(primitive: Primitive, operands: Sequence[Value]) -> Hashable:
    return primitive, *((x.type, x.data.tobytes()) if type(x) is Literal else x for x in operands)


def _formula(primitive: Primitive) -> Callable[..., Sequence[Value]] | None:
    """The same function in other primitives, where the rules of its rules would multiply without closing."""
    match primitive:
        case Scalar("over_squares"):
            return lambda x, y: [x / (x * x + y * y)]
        case Partial(function, taken) if taken:
            held = lambda k, x: x if function.slopes.get(k, True) else StopGradient()(x)
            return lambda *operands: [primitive.formula(*itertools.starmap(held, enumerate(operands)))]
        case LinearMap():
            return primitive.forward
    return None


def _with_own_trips(primitive: Call | Cond | LoopPrimitive) -> Call | Cond | LoopPrimitive:
    return replace(primitive, trips=Symbol(primitive.trips.name)) if isinstance(primitive, While) else primitive


def jet(function: Callable[..., Sequence[Value]], inputs: Sequence[Series], order: int) -> list[Series]:
    trace = TaylorTrace(order)
    try:
        values = list(map(trace.completed, inputs))
        with under(trace):
            return list(map(trace.series, function(*values)))
    finally:
        trace.finished = True


# Programs take and give each series that is `moving` as its primal and then `order` coefficients.


def _moving(series: Sequence[Series], order: int) -> list[bool]:
    return [any(x.terms(order)) for x in series]


def _flat(series: Sequence[Series], moving: Sequence[bool], order: int) -> list[Value]:
    pairs = zip(series, moving, strict=True)
    return [x[k] or zeros(x.primal.type) for x, moves in pairs for k in range(1 + order * moves)]


def _gathered(values: Sequence[Value], moving: Sequence[bool], order: int) -> list[Series]:
    remaining = iter(values)
    return [Series(next(remaining) for _ in range(1 + order * moves)) for moves in moving]


def _widened(variables: Sequence[Var], moving: Sequence[bool], order: int) -> Iterator[Var]:
    for var, moves in zip(variables, moving, strict=True):
        yield from [var, *(Var(var.type) for _ in range(order * moves))]


def jet_program(
    program: Program, moving: Sequence[bool], order: int, wanted: Sequence[bool] | None = None
) -> tuple[Program, list[bool]]:
    """The program on series, and which of its outputs move. One that is `wanted` does so even if it is constant."""
    forced = tuple(wanted or [False] * len(program.outputs))

    def derive() -> tuple[Program, list[bool]]:
        def run(*values: Value) -> list[Value]:
            outputs = jet(lambda *xs: replay(program, xs), _gathered(values, moving, order), order)
            found.extend(either([forced, _moving(outputs, order)]))
            return _flat(outputs, found, order)

        found: list[bool] = []
        return prune(stage_closed(run, [var.type for var in _widened(program.inputs, moving, order)])), found

    return program.derived(("jet", tuple(moving), order, forced), derive)


def _control(primitive: Call | Cond | LoopPrimitive, operands: Sequence[Series], order: int) -> list[Series]:
    moving = _moving(operands, order)
    joint: Primitive
    if isinstance(primitive, Call):
        program, found = jet_program(primitive.program, moving, order)
        is_plain = type(primitive) in (Checkpoint, Compute, Placed)  # Others know something of their very program.
        joint = primitive.on(program) if is_plain else Call(program, primitive.sizes)
    elif isinstance(primitive, Cond):
        found = either(jet_program(branch, moving[1:], order)[1] for branch in primitive.branches)
        joint = Cond(tuple(jet_program(branch, moving[1:], order, found)[0] for branch in primitive.branches))
    else:
        moving, wanted = primitive.body.settle(moving, lambda flags: jet_program(primitive.program, flags, order)[1])
        program, found = jet_program(primitive.program, moving, order, wanted)
        constants, carried, _ = (len(flags) + order * sum(flags) for flags in primitive.body.inputs(moving))
        if isinstance(primitive, While):
            condition = primitive.condition.with_inputs(_widened(primitive.condition.inputs, moving, order))
            joint, found = primitive.on(Body(program, constants, carried), condition), [False, *found]
        else:
            assert isinstance(primitive, Scan)
            joint = primitive.on(Body(program, constants, carried))
    return _gathered(joint.bind(*_flat(operands, moving, order)), found, order)
