"""Recording a function as a program, and replaying a program under the current trace."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from polyad.core.errors import ConcretizationTypeError
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program, Term, Var
from polyad.core.source import NOWHERE
from polyad.core.trace import Trace, context, escaped, line_of, under
from polyad.core.types import ArrayType
from polyad.core.values import Literal, NDArray, Tracer, Value, owned
from polyad.limits import MOST_NESTED_PROGRAMS, RECURSION_ADVICE, too_deep
from polyad.shapes.capacity import check_rank
from polyad.shapes.polynomial import Dim, Symbol


class Staged(Tracer):
    __slots__ = ("var",)

    def __init__(self, trace: Trace, var: Var) -> None:
        self.trace, self.var, self.type = trace, var, var.type

    def peek(self, numbers: bool) -> NDArray:
        assert isinstance(self.trace, StagingTrace)
        if self.trace.finished:
            raise escaped(self)
        made = [f" (made at {e.line})" for e in self.trace.equations if self.var in e.results]
        raise ConcretizationTypeError(
            f"Python needs the contents of a {self.type} array{''.join(made)}, which are not known inside "
            f"{self.trace.name}. Branch with pnp.where or lax.cond, compute with polyad.numpy, or pass "
            "the value as a static argument."
        )


class Closure(NamedTuple):
    """A program whose first inputs are the values that the function closed over."""

    program: Program
    captured: list[Value]


class StagingTrace(Trace):
    """Records every primitive. Values from outside become further inputs."""

    compiling = True
    concrete = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.finished = False
        self.inputs: list[Var] = []
        self.equations: list[Equation] = []
        self.captured: dict[Value, Var] = {}

    def new_input(self, type: ArrayType) -> Value:
        self.inputs.append(Var(type))
        return Staged(self, self.inputs[-1])

    def term(self, value: Value) -> Term:
        if type(value) is Staged and value.trace is self:
            return value.var
        if type(value) is Literal:
            return value
        if value not in self.captured:
            self.captured[value] = Var(value.type)
        return self.captured[value]

    def record(self, primitive: Primitive, operands: Sequence[Value]) -> list[Value]:
        types = primitive.infer(*[operand.type for operand in operands])
        results = tuple(map(Var, types)) if primitive.multiple_results else (Var(types),)
        line = line_of(primitive, operands)
        for var in results:
            check_rank(len(var.type.shape))
        self.equations.append(Equation(primitive, tuple(map(self.term, operands)), results, line))
        return [Staged(self, var) for var in results]

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        return self.record(primitive, operands)

    def finish(self, outputs: Iterable[Value]) -> Closure:
        terms = tuple(map(self.term, outputs))
        program = Program((*self.captured.values(), *self.inputs), tuple(self.equations), terms)
        if program.depth > MOST_NESTED_PROGRAMS:
            raise too_deep("loops, branches and custom rules", MOST_NESTED_PROGRAMS, RECURSION_ADVICE)
        captured = list(map(owned, self.captured))
        self.finished, self.equations, self.captured = True, [], {}
        return Closure(program, captured)


def stage(function: Callable[..., Sequence[Value]], types: Iterable[ArrayType], name: str) -> Closure:
    trace = StagingTrace(name)
    with under(trace):
        return trace.finish(function(*map(trace.new_input, types)))


def stage_closed(function: Callable[..., Sequence[Value]], types: Iterable[ArrayType]) -> Program:
    """Record one of our own functions, which closes over no arrays."""
    program, captured = stage(function, types, "a transformation")
    assert not captured
    return program


class Environment:
    """The values and sizes of a program while an interpreter goes through it."""

    def __init__(self, sizes: Mapping[Symbol, Dim] | None = None) -> None:
        self.values: dict[Term, Value] = {}
        self.sizes: dict[Symbol, Dim] = dict(sizes or {})

    def __getitem__(self, term: Term) -> Value:
        return term if type(term) is Literal else self.values[term]

    def primitive(self, equation: Equation) -> Primitive:
        if (symbol := equation.primitive.binds) is not None:
            self.sizes[symbol] = Symbol(symbol.name)  # Each replay binds a size of its own.
        return equation.primitive.with_sizes(self.sizes)

    def define(self, equation: Equation, results: Sequence[Value]) -> None:
        if (symbol := equation.primitive.binds) is not None:
            self.sizes[symbol] = results[0].shape[0]
        self.values.update(zip(equation.results, results, strict=True))

    def run(self, equation: Equation) -> None:
        outer = context.line
        context.line = outer if equation.line is NOWHERE else equation.line
        try:
            self.define(equation, self.primitive(equation).bind(*map(self.__getitem__, equation.operands)))
        finally:
            context.line = outer


def replay(program: Program, inputs: Sequence[Value], sizes: Mapping[Symbol, Dim] | None = None) -> list[Value]:
    environment = Environment(sizes)
    environment.values.update(zip(program.inputs, inputs, strict=True))
    for equation in program.equations:
        environment.run(equation)
    return [environment[term] for term in program.outputs]
