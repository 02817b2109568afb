"""Batching: record what one example does, then replay it on all of them, the batch axis always first.

Recording first lets irregular stretches be found. Where a primitive has no batched form, or a size differs
from one example to the next, that stretch of the program becomes a loop over the examples.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

from polyad.core.choices import Choices
from polyad.core.errors import ConcretizationTypeError
from polyad.core.hooks import hooks
from polyad.core.primitive import Batched, Primitive
from polyad.core.program import Equation, Program, Term, free_variables, symbols_in
from polyad.core.staging import Environment, open_choices, stage, stage_closed
from polyad.core.trace import CustomJvpCall, under
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.diagnostics.lines import call_at
from polyad.primitives.views import mapped
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Symbol, estimate
from polyad.transforms.partial_eval import PartialEvalTrace


class _ExampleTrace(PartialEvalTrace):
    """Stages what depends on the example, and effects, which must keep their order."""

    concrete = False

    def __init__(self, size: Dim) -> None:
        self.copies = estimate(size)
        super().__init__("vmap")
        self.bound: set[Symbol] = set()

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if self.owns_any(operands) or primitive.effect or (self.bound and self.bound & primitive.symbols):
            if primitive.binds is not None:
                self.bound.add(primitive.binds)
            return self.record(primitive, operands)
        return self.delegate(primitive, operands)

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.staged(*operands)


def example_type(x: Batched) -> ArrayType:
    return x.value.type.with_shape(x.value.shape[1:]) if x.mapped else x.value.type


def stage_example(function: Callable[..., Sequence[Value]], inputs: Sequence[Batched]) -> tuple[Program, list[Batched]]:
    """What the function does for one example, and that program's inputs, the shared ones first."""
    trace = _ExampleTrace(next((x.value.shape[0] for x in inputs if x.mapped), 1))
    trace.choices = None if open_choices() else Choices()
    with under(trace):
        outputs = function(*[trace.new_input(example_type(x)) if x.mapped else x.value for x in inputs])
    program, captured = trace.finish(outputs)
    if trace.choices and trace.choices.places:  # Only whole programs can be compared, with what the examples share.
        try:
            stage(function, map(example_type, inputs), "vmap")
        except ConcretizationTypeError as error:
            raise trace.choices.error() from error
    return program, [*(Batched(x, False) for x in captured), *(x for x in inputs if x.mapped)]


def vmap(function: Callable[..., Sequence[Value]], size: Dim, inputs: Sequence[Batched]) -> list[Batched]:
    program, operands = stage_example(function, inputs)
    return replay_batched(program, size, operands)


def replay_batched(
    program: Program, size: Dim, inputs: Sequence[Batched], apart: Callable[[Equation], bool] = lambda _: False
) -> list[Batched]:
    """An equation that is `apart` runs for each example in turn, even if it has a batched form."""
    environment = Environment()
    environment.values.update((var, x.value) for var, x in zip(program.inputs, inputs, strict=True))
    varying: set[Term] = {var for var, x in zip(program.inputs, inputs, strict=True) if x.mapped}

    def read(terms: Sequence[Term]) -> list[Batched]:
        return [Batched(environment[term], term in varying) for term in terms]

    def step(start: int) -> int:
        """Run the equation at `start`, or a stretch from there, and say where the next one is."""
        equation, stop = program.equations[start], start + 1
        if varying.isdisjoint(equation.operands):
            environment.run(equation)
            return stop
        primitive, targets = environment.primitive(equation), equation.results
        results = NotImplemented if apart(equation) else primitive.batch(size, *read(equation.operands))
        if results is NotImplemented:
            stop, stretch = stretch_from(program, start)
            if equation.primitive.binds is not None:
                del environment.sizes[equation.primitive.binds]
            stacked = hooks.loop_over_examples(stretch.with_sizes(environment.sizes), size, read(stretch.inputs))
            results, targets = [Batched(x, True) for x in stacked], stretch.outputs  # type: ignore[assignment]
        else:
            results = results if primitive.multiple_results else [Batched(results, True)]
            environment.define(equation, [result.value for result in results])
        environment.values.update((var, x.value) for var, x in zip(targets, results, strict=True))
        varying.update(compress(targets, (result.mapped for result in results)))
        return stop

    position = 0
    while position < len(program.equations):
        position = call_at(program.equations[position].line, step, position)
    return read(program.outputs)


def stretch_from(program: Program, start: int) -> tuple[int, Program]:
    """The shortest run of equations from `start` that no size of its own outlives, and where it ends."""
    stop, bound = start + 1, {program.equations[start].primitive.binds} - {None}
    for position in range(stop, len(program.equations) if bound else stop):
        equation = program.equations[position]
        if not bound.isdisjoint(equation.primitive.symbols | symbols_in(equation.operands)):
            bound |= {e.primitive.binds for e in program.equations[stop : position + 1]} - {None}
            stop = position + 1
    if not bound.isdisjoint(symbols_in(program.outputs)):
        raise ShapeError(
            f"vmap: a result's size differs between examples (see {program.equations[start].line}), so the "
            "results cannot be stacked. Reduce it or pad it inside the function."
        )
    equations = program.equations[start:stop]
    defined = [var for equation in equations for var in equation.results]
    later = {term for equation in program.equations[stop:] for term in equation.operands}.union(program.outputs)
    return stop, Program(free_variables(equations), equations, tuple(var for var in defined if var in later))


def batch_program(
    program: Program, size: Dim, varying: Sequence[bool], wanted: Sequence[bool] | None = None
) -> tuple[Program, list[bool]]:
    """The program with a batch axis on each `varying` input, and which outputs have one.

    An output that is `wanted` has one even if the examples share it.
    """
    forced = tuple(wanted or [False] * len(program.outputs))

    def derive() -> tuple[Program, list[bool]]:
        flags = list(forced)

        def batched(*values: Value) -> list[Value]:
            outputs = replay_batched(program, size, list(map(Batched, values, varying)))
            flags[:] = [force or output.mapped for force, output in zip(forced, outputs, strict=True)]
            return [mapped(size, x) if flag else x.value for x, flag in zip(outputs, flags, strict=True)]

        types = [t.with_shape((size, *t.shape)) if v else t for t, v in zip(program.input_types, varying, strict=True)]
        return stage_closed(batched, types), flags

    return program.derived(("batch", size, tuple(varying), forced), derive)


def batching_all_but(first: Sequence[Batched], size: Dim) -> Callable[[Program], Program]:
    """Gives a batch axis to every input and output of a program, except those of its `first` inputs that are shared."""

    def batched(program: Program) -> Program:
        varying = [x.mapped for x in first] + [True] * (len(program.inputs) - len(first))
        return batch_program(program, size, varying, [True] * len(program.outputs))[0]

    return batched
