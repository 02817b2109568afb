"""Recording a function as a program, and replaying a program under the current trace."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from polyad.core.choices import Choices, Orders
from polyad.core.constants import Constant
from polyad.core.errors import ConcretizationTypeError
from polyad.core.primitive import Effect, Primitive
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.sameness import same_computation
from polyad.core.trace import CustomJvpCall, Trace, Tracer, context, escaped, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Literal, NDArray, Value, owned
from polyad.diagnostics.lines import call_at, current_line, line_of
from polyad.diagnostics.source import NOWHERE, Line
from polyad.limits import MOST_NESTED_PROGRAMS, MOST_OPERATIONS, RECURSION_ADVICE, too_deep
from polyad.shapes.capacity import check_rank
from polyad.shapes.polynomial import Dim, Symbol

T = TypeVar("T")

# The name of the trace that records a custom rule.
RULE = "a custom rule"
# And of one that records what a transformation makes of a program.
_DERIVED = "a transformation"


class Staged(Tracer):
    __slots__ = ("var",)
    trace: StagingTrace

    def __init__(self, trace: StagingTrace, var: Var, line: Line) -> None:
        self.trace, self.var, self.type, self.line = trace, var, var.type, line

    def peek(self, numbers: bool) -> NDArray:
        if self.trace.finished:
            raise escaped(self)
        made = "" if self.var in self.trace.inputs else f" (made at {self.line})"
        raise ConcretizationTypeError(
            f"Python needs the contents of a {self.type} array{made}, which are not known inside {self.trace.name}: "
            f"it runs the function just once, to record it. {_instead(self.type, numbers)} {self._remedy()}".rstrip()
        )

    def _remedy(self) -> str:
        """How the contents could become known, which depends on where they come from."""
        trace, needed = self.trace, set[Term]([self.var])
        for equation in reversed(trace.equations):
            if not needed.isdisjoint(equation.results):
                if equation.primitive.effect is Effect.READS or equation.primitive.symbols:
                    return ""
                needed.update(equation.operands)
        if positions := [k for k, var in enumerate(trace.inputs) if var in needed]:
            if trace.input_name is None:
                return ""
            names = ", ".join(map(trace.input_name, positions[:3])) + ", ..." * (len(positions) > 3)
            static = " To keep an argument a plain Python value, list it in static_argnames."
            return f"It depends on {names}." + static * all(not trace.inputs[k].type.shape for k in positions)
        if outer := [x for x, var in trace.captured.items() if var in needed and isinstance(x, Tracer)]:
            return outer[0]._remedy() if len(outer) == 1 and type(outer[0]) is Staged else ""
        return "It depends on no argument, so you can also compute it beforehand, or with NumPy."


def _instead(type: ArrayType, numbers: bool) -> str:
    if numbers:
        return "Compute with polyad.numpy in place of float and math, and print with pa.debug.print."
    if type.kind in "iu":
        return "For range(n), write lax.fori_loop; for items[i], pnp.asarray(items)[i]; for if, lax.cond."
    return (
        "For if, write pnp.where(condition, a, b) or lax.cond; for while, lax.while_loop; for and, or and not, "
        "&, | and ~; for max and min, pnp.maximum and pnp.minimum."
    )


class Closure(NamedTuple):
    """A program whose first inputs are the values that the function closed over."""

    program: Program
    captured: list[Value]


class StagingTrace(Trace):
    """Records every primitive. Values from outside become further inputs."""

    compiling = True
    concrete = False
    # For errors: what the user calls each input, if that is an argument that could be static.
    input_name: Callable[[int], str] | None = None
    # Set if its function is run again for each order that a dict may have.
    choices: Choices | None = None
    # Whether the program can take no further inputs, so that arrays from outside become part of it.
    is_closed = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.late = name, self.late or name == RULE
        self.keeps_calls = self.keeps_calls or name in ("jit", _DERIVED)
        self.inputs: list[Var] = []
        self.equations: list[Equation] = []
        self.captured: dict[Value, Var] = {}

    def new_input(self, type: ArrayType) -> Value:
        self.inputs.append(Var(type))
        return Staged(self, self.inputs[-1], current_line())

    def term(self, value: Value) -> Term:
        if type(value) is Staged and value.trace is self:
            return value.var
        if type(value) is Literal:
            return value
        if self.is_closed and isinstance(value, Concrete):
            return self.term(*self.record(Constant(value.type, value.data.tobytes()), ()))
        if value not in self.captured:
            if isinstance(value, Tracer) and not (self.late or self.is_closed or self.descends_from(value.trace)):
                raise escaped(value)
            self.captured[value] = Var(value.type)
        return self.captured[value]

    def record(self, primitive: Primitive, operands: Sequence[Value]) -> list[Value]:
        types = primitive.infer(*[operand.type for operand in operands])
        results = tuple(map(Var, types)) if primitive.multiple_results else (Var(types),)
        line = line_of(primitive, operands)
        for var in results:
            check_rank(len(var.type.shape))
        if len(self.equations) == MOST_OPERATIONS:
            raise ValueError(
                f"the function has more than {MOST_OPERATIONS:,} operations, which is polyad's limit. Python's loops "
                "are unrolled, so write long ones with lax.scan, lax.fori_loop or array operations."
            )
        equation = Equation(primitive, tuple(map(self.term, operands)), results, line)
        self.equations.append(equation)
        return [Staged(self, var, line) for var in results]

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        return self.record(primitive, operands)

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.staged(*operands)

    def finish(self, outputs: Iterable[Value]) -> Closure:
        terms = tuple(map(self.term, outputs))
        program = Program((*self.captured.values(), *self.inputs), tuple(self.equations), terms)
        if program.depth > MOST_NESTED_PROGRAMS:
            raise too_deep("loops, branches and custom rules", MOST_NESTED_PROGRAMS, RECURSION_ADVICE)
        captured = list(map(owned, self.captured))
        self.finished, self.equations, self.captured, self.input_name = True, [], {}, None
        return Closure(program, captured)


def open_choices() -> Choices | None:
    """Those of the nearest function that can be traced again."""
    trace = context.trace
    while trace.parent is not trace:
        if isinstance(trace, StagingTrace) and trace.choices:
            return trace.choices
        trace = trace.parent
    return None


def one_of(who: str, options: Mapping[Orders, T]) -> T:
    """The option for this run. Where nothing is being traced, it is the first."""
    choices = open_choices() if len(options) > 1 else None
    return choices.choose(who, options) if choices else next(iter(options.values()))


def stage(
    function: Callable[..., Sequence[Value]], types: Iterable[ArrayType], name: str, closed: bool = False
) -> Closure:
    """If the function meets a dict whose order is open, it runs several times, and this is the last of them."""
    # What is traced once and kept cannot leave that to the function around it.
    types, choices = list(types), Choices() if name in ("jit", RULE) or not open_choices() else None

    def run() -> Closure:
        trace = StagingTrace(name)
        trace.choices, trace.is_closed = choices, closed
        with under(trace):
            return trace.finish(function(*map(trace.new_input, types)))

    closure = run()
    if choices:
        for _ in choices.other_runs():
            earlier, closure = closure, run()
            if not same_computation(earlier, closure):
                raise choices.error()
    return closure


def stage_closed(function: Callable[..., Sequence[Value]], types: Iterable[ArrayType]) -> Program:
    """Record a function that closes over no traced array."""
    program, captured = stage(function, types, _DERIVED, closed=True)
    for value in captured:
        assert isinstance(value, Tracer)
        error = escaped(value)
        error.add_note(
            "A derivative rule closes over it. Rules run when a derivative needs them, so the variables that they "
            "use must not change after the call. Pass the array as an argument instead."
        )
        raise error
    return program


class Environment:
    """The values and sizes of a program while an interpreter goes through it."""

    def __init__(self, sizes: Mapping[Symbol, Dim] | None = None) -> None:
        self.values: dict[Term, Value] = {}
        self.sizes: dict[Symbol, Dim] = dict(sizes or {})

    def __getitem__(self, term: Term) -> Value:
        return term if type(term) is Literal else self.values[term]

    def operands(self, equation: Equation) -> list[Value]:
        return [self[term] for term in equation.operands]

    def primitive(self, equation: Equation) -> Primitive:
        if (symbol := equation.primitive.binds) is not None:
            self.sizes[symbol] = Symbol(symbol.name)  # Each replay binds a size of its own.
        return equation.primitive.with_sizes(self.sizes)

    def define(self, equation: Equation, results: Sequence[Value]) -> None:
        if (symbol := equation.primitive.binds) is not None:
            self.sizes[symbol] = results[0].shape[0]
        self.values.update(zip(equation.results, results, strict=True))

    def run(self, equation: Equation) -> None:
        bind, operands, line = self.primitive(equation).bind, map(self.__getitem__, equation.operands), equation.line
        self.define(equation, bind(*operands) if line is NOWHERE else call_at(line, bind, *operands))


# For an equation, the results to use in place of its own, or None.
Instead = Callable[[Environment, Equation], Sequence[Value] | None]


def replay(
    program: Program, inputs: Sequence[Value], sizes: Mapping[Symbol, Dim] | None = None, instead: Instead | None = None
) -> list[Value]:
    environment = Environment(sizes)
    environment.values.update(zip(program.inputs, inputs, strict=True))
    for equation in program.equations:
        if instead and (results := call_at(equation.line, instead, environment, equation)) is not None:
            environment.define(equation, results)
        else:
            environment.run(equation)
    return [environment[term] for term in program.outputs]


def restaged(program: Program, instead: Instead) -> Program:
    return stage_closed(lambda *inputs: replay(program, inputs, None, instead), program.input_types)
