"""Absence through whole programs, and the choice between a program and its careful form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from polyad.absence import rules
from polyad.absence.rules import Flow
from polyad.control.call import Call
from polyad.control.cond import Cond
from polyad.control.higher_order import HigherOrder, all_equations
from polyad.control.loop_body import Body
from polyad.control.scan import LoopPrimitive, Map, Scan
from polyad.control.while_loop import While
from polyad.core.dead_code import prune
from polyad.core.dtypes import BOOL
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Program, Term
from polyad.core.staging import Environment, stage_closed
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.custom.compute import Compute
from polyad.custom.linear_map import LinearMap
from polyad.custom.linear_solve import LinearSolve
from polyad.custom.rules import WithRules
from polyad.diagnostics.lines import at_line
from polyad.primitives.markers import Marker, Seed
from polyad.primitives.products import Contract


class Kind(NamedTuple):
    """What a program must know of a `Flow`. One that is `masked` is passed as two values."""

    depth: int = 0
    masked: bool = False


Kinds = tuple[Kind, ...]


def _kinds(flows: Iterable[Flow]) -> Kinds:
    return tuple(Kind(x.depth, x.present is not None) for x in flows)


def _joined(rows: Iterable[Kinds]) -> Kinds:
    """The kind that can stand for all in each column. A primal among tangents is a filling, and so has a mask."""

    def join(*kinds: Kind) -> Kind:
        depth = min((kind.depth for kind in kinds if kind.depth), default=0)
        return Kind(depth, bool(depth) and any(kind.masked or not kind.depth for kind in kinds))

    return tuple(map(join, *rows))


def _packed(flows: Iterable[Flow], kinds: Kinds) -> list[Value]:
    return [v for x, kind in zip(flows, kinds, strict=True) for v in ((x.value, x.mask) if kind.masked else (x.value,))]


def _unpacked(values: Iterable[Value], kinds: Kinds) -> list[Flow]:
    remaining = iter(values)
    return [Flow(next(remaining), kind.depth, next(remaining) if kind.masked else None) for kind in kinds]


def _width(kinds: Sequence[Kind]) -> int:
    return sum(1 + kind.masked for kind in kinds)


def _interpret(program: Program, inputs: Sequence[Flow]) -> list[Flow]:
    environment, flows = Environment(), dict[Term, Flow](zip(program.inputs, inputs, strict=True))

    def read(terms: Sequence[Term]) -> list[Flow]:
        return [flows.get(term) or Flow(environment[term]) for term in terms]

    for equation in program.equations:
        with at_line(equation.line):
            results = through(environment.primitive(equation), read(equation.operands))
        environment.define(equation, [x.value for x in results])
        flows.update(zip(equation.results, results, strict=True))
    return read(program.outputs)


def _with_masks(program: Program, given: Kinds, wanted: Kinds | None = None) -> tuple[Program, Kinds]:
    """The program on packed values, and the kinds of its outputs, which are at least those `wanted`."""

    def derive() -> tuple[Program, Kinds]:
        found: list[Kinds] = []

        def run(*values: Value) -> list[Value]:
            outputs = _interpret(program, _unpacked(values, given))
            found.append(_kinds(outputs) if wanted is None else wanted)
            return _packed(outputs, found[0])

        pairs = zip(program.input_types, given, strict=True)
        types = [t for type, kind in pairs for t in (type, ArrayType(type.shape, BOOL))[: 1 + kind.masked]]
        return prune(stage_closed(run, types)), found[0]

    natural = wanted is not None and wanted == _with_masks(program, given)[1]
    return _with_masks(program, given) if natural else program.derived(("absence", given, wanted), derive)


def through(primitive: Primitive, operands: Sequence[Flow]) -> list[Flow]:
    """Apply any primitive under the current trace, which nothing may transform any further."""
    given = _kinds(operands)
    match primitive:
        case WithRules(program) | LinearSolve(solve=program):
            return _interpret(program, operands)
        case LinearMap():
            return _interpret(primitive.forward.program(), operands)
        case Call(program):
            masked, kinds = _with_masks(program, given)
            results = _unpacked(primitive.on(masked).bind(*_packed(operands, given)), kinds)
            is_worth_it = context.trace.compiling and any(kind.depth for kind in given) and _is_fused(primitive)
            return _unless_sound(primitive, operands, results) if is_worth_it else results
        case Cond(branches):
            kinds = _joined(_with_masks(branch, given[1:])[1] for branch in branches)
            choice = Cond(tuple(_with_masks(branch, given[1:], kinds)[0] for branch in branches))
            return _unpacked(choice.bind(*_packed(operands, given)), kinds)
        case LoopPrimitive():
            return _through_loop(primitive, operands)
    return rules.through(primitive, operands)


def _is_fused(call: Call) -> bool:
    """Whether it has a product whose operands must stay out of memory, as the windows of a convolution must."""
    classes = {type(equation.primitive) for equation in call.program.equations}
    is_plain = call.effect is Effect.NONE and not any(issubclass(cls, HigherOrder | Marker) for cls in classes)
    return isinstance(call, Compute) and Contract in classes and is_plain


def _unless_sound(call: Call, operands: Sequence[Flow], careful: Sequence[Flow]) -> list[Flow]:
    """Mending a product stores its operands, so the whole call is tried plainly first."""
    given, plain = _kinds(operands), call.bind(*(x.value for x in operands))
    masked, kinds = _with_masks(call.program, given)

    def again(*values: Value) -> list[Value]:
        return [x.value for x in _unpacked(call.on(masked).bind(*values), kinds)]

    values = rules.if_spoilt(plain, again, _packed(operands, given))
    return [x._replace(value=value) for x, value in zip(careful, values, strict=True)]


def _through_loop(loop: LoopPrimitive, operands: Sequence[Flow]) -> list[Flow]:
    constants, carried, slices = map(tuple, loop.body.inputs(_kinds(operands)))
    while True:
        given = constants + carried + slices
        returned, stacked = map(tuple, loop.body.outputs(_with_masks(loop.program, given)[1]))
        if (more := _joined([carried, returned])) == carried:
            break
        carried = more
    kinds, values = carried + stacked, _packed(operands, given)
    body = Body(_with_masks(loop.program, given, kinds)[0], _width(constants), _width(carried))
    if isinstance(loop, While):
        test = _with_masks(loop.condition, given)[0]
        witness, *results = loop.on(body, test).bind(*values)
        return [Flow(witness), *_unpacked(results, kinds)]
    assert isinstance(loop, Scan)
    if isinstance(loop, Map) and body.carried > loop.carried:  # Its trips may only add to what it carries.
        loop = Scan(*loop.body, loop.length)
    return _unpacked(loop.on(body).bind(*values), kinds)


def careful(program: Program) -> Program:
    """The same function, in which absent times anything is zero. It has no markers left."""
    primal = (Kind(),)
    return _with_masks(program, primal * len(program.inputs), primal * len(program.outputs))[0]


class _Memory:
    def __init__(self, program: Program) -> None:
        """What has effects cannot be tried twice."""
        equations = all_equations(program) if program.effect > Effect.RAISES else ()
        self.needs_care = any(isinstance(equation.primitive, Seed) for equation in equations)


def to_run(program: Program) -> Program:
    """The program itself until it has met a NaN, and from then on its careful form."""
    return careful(program) if program.derived("care", lambda: _Memory(program)).needs_care else program


def take_care(program: Program) -> None:
    program.derived("care", lambda: _Memory(program)).needs_care = True
