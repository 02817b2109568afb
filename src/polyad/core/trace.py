"""Traces: interpreters that give primitives their meaning.

There is one current trace, and it points to its parent. Applying a primitive hands it to the current trace,
which deals with its own tracers and passes the rest of the work to its parent. At the root, NumPy computes.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from polyad.core.errors import ConcretizationTypeError, UnexpectedTracerError
from polyad.core.hooks import hooks
from polyad.core.values import Borrowed, Concrete, NDArray, Resident, Tangent, Value, contents
from polyad.diagnostics.source import Line
from polyad.limits import MOST_NESTED_TRACES, RECURSION_ADVICE, too_deep
from polyad.shapes.capacity import check_possible

T = TypeVar("T")
# A `core.primitive.Primitive`. That class lies above this module, since calling one hands it to the current trace.
Primitive: TypeAlias = Any


class CustomJvpCall(Protocol):
    """A Python function with its own derivative rule."""

    def function(self, *operands: Value) -> list[Value]: ...
    def rule(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> Sequence[Any]:
        """The results, as `Dual`s."""

    def staged(self, *operands: Value) -> list[Value]: ...


class Trace:
    name = "a transformation"
    # Whether this trace or an ancestor records everything, so that nothing runs on NumPy meanwhile.
    compiling = False
    # Whether every primal has contents, as under an eager derivative, so that Python may branch on them.
    concrete = True
    depth = 0
    # Whether this trace or an ancestor records a custom rule, which may close over the tracers of a finished one.
    late = False
    finished = False
    # Whether it has no tracers and records nothing, so that its arrays are simply its parent's.
    transparent = False
    # Whether a call of a jitted function may stay a call under it. Most traces need to see inside.
    keeps_calls = False
    # About how many arrays the root computes for each that is computed under this trace.
    copies: float = 1

    def __init__(self) -> None:
        self.parent = context.trace
        self.depth = self.parent.depth + 1
        if self.depth > MOST_NESTED_TRACES:
            raise too_deep("transformations and control flow", MOST_NESTED_TRACES, RECURSION_ADVICE)
        self.memory: dict[Hashable, Any] = {}
        self.compiling = self.compiling or self.parent.compiling
        self.concrete = self.concrete and self.parent.concrete
        self.late, self.copies = self.parent.late, self.copies * self.parent.copies

    @property
    def main(self) -> Trace:
        """With `Array._trace`, this is how equinox asks which derivative an array belongs to."""
        return self

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for this key under this trace or one around it, or else gives now."""
        trace = self
        while trace.parent is not trace:
            if key in trace.memory:
                return trace.memory[key]  # type: ignore[no-any-return]
            trace = trace.parent
        return make() if self is trace else self.memory.setdefault(key, make())

    @property
    def home(self) -> Trace:
        """The trace that its arrays belong to. Only there may they be assigned to."""
        return ROOT if self.parent is self else self.parent.home if self.transparent else self

    def descends_from(self, other: Trace) -> bool:
        return self is other or (self.parent is not self and self.parent.descends_from(other))

    def is_within(self, kind: type[Trace]) -> bool:
        """Whether this trace, or one around it, is of that kind."""
        return isinstance(self, kind) or (self.parent is not self and self.parent.is_within(kind))

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        raise NotImplementedError

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        if self.owns_any(operands):
            return call.staged(*operands)
        with under(self.parent):
            return self.parent.process_custom_jvp(call, operands)

    def checked_call(
        self, name: str, run: Callable[[], T], function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> T:
        """`run()`, which is a call of a jitted function or a derivative. `debug_nans` checks its result."""
        return run()

    def runs_directly(self, program: Any) -> bool:
        """Whether a jitted function's program may run as it does at the root, with no word to this trace."""
        return self is ROOT

    def accepts(self, program: Any, result: Any) -> bool:
        """Whether the result of such a run stands. If not, the call is made again, through this trace."""
        return True

    def reading(self, value: Value) -> None:
        """Python is about to take this value's numbers."""

    def owns_any(self, operands: Sequence[Value]) -> bool:
        for operand in operands:  # noqa: SIM110 (this runs for every primitive, and a generator is slower)
            if isinstance(operand, Tracer) and operand.trace is self:
                return True
        return False

    def delegate(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        context.trace = self.parent
        try:
            return self.parent.process(primitive, operands)
        finally:
            context.trace = self


class Tracer(Value):
    """Stands for a value inside one trace."""

    __slots__ = ("line", "trace")
    trace: Trace
    line: Line  # Where it was made, if its kind keeps that.

    def _peek_at(self, primal: Value, numbers: bool, carried: str) -> NDArray:
        """`peek`, for a kind that carries something beside its primal."""
        if self.trace.finished:
            raise escaped(self)
        if numbers:
            raise ConcretizationTypeError(
                f"converting a {self.type} array to a Python number or a NumPy array would drop its {carried}. "
                "Compute with polyad.numpy, or call lax.stop_gradient first if that is what you mean."
            )
        return contents(primal, numbers)


class EvalTrace(Trace):
    def __init__(self) -> None:
        self.parent = self

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if primitive.makes_tangents or Tangent in map(type, operands):
            return hooks.run_with_tangents(primitive, operands)
        if Resident.exist and (primitive.device or any(isinstance(operand, Resident) for operand in operands)):
            if tracers := [operand for operand in operands if isinstance(operand, Tracer)]:
                raise escaped(tracers[0])
            return hooks.run_on_device(primitive, operands)
        return self.on_host(primitive, operands)

    def on_host(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        try:
            arrays = [operand.data for operand in operands]  # type: ignore[attr-defined]
        except AttributeError:
            raise escaped(next(operand for operand in operands if isinstance(operand, Tracer))) from None
        types = primitive.infer(*[operand.type for operand in operands])
        borrowing = Borrowed in map(type, operands)
        if primitive.multiple_results:  # Among these are the user's callbacks, which need the user's context.
            with np.errstate(all="ignore"):
                results = primitive.evaluate(*arrays)
        else:
            try:
                result = QUIET.copy().run(primitive.evaluate, *arrays)
            except (ValueError, OverflowError):  # NumPy has several ways to refuse a shape, and none shows it.
                check_possible(types.shape)
                raise
            if not borrowing:
                return (Concrete(np.asarray(result), types.weak),)
            types, results = (types,), (result,)
        values: list[Value] = []
        for result_type, result in zip(types, results, strict=True):
            is_view = borrowing and (result.base is not None or any(result is array for array in arrays))
            values.append((Borrowed if is_view else Concrete)(np.asarray(result), result_type.weak))
        return values

    def process_custom_jvp(self, call: CustomJvpCall, operands: Sequence[Value]) -> Sequence[Value]:
        return call.function(*operands)


# A context in which NumPy warns of nothing. Entering it takes a sixth of the time of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


def escaped(tracer: Tracer) -> UnexpectedTracerError:
    made = f" It was made at {tracer.line}." if hasattr(tracer, "line") else ""
    error = UnexpectedTracerError(
        f"a {tracer.type} array from inside {tracer.trace.name} was used outside it.{made} Return it from the "
        "function (under grad, with has_aux=True), and do not store it in a global, an attribute or an outer list. "
        "Just to see its numbers, use pa.debug.print or pa.debug.callback."
    )
    error.trace = tracer.trace
    return error


ROOT = EvalTrace()


class _Context(threading.local):
    trace: Trace = ROOT
    # Under `disable_jit`.
    interpreting = False
    # The `core.axes.NamedAxis` of each named `vmap` around, outermost first.
    axes: tuple[Any, ...] = ()


context = _Context()


class under:
    """Makes a trace the current one. As a generator this would take three times as long."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    def __enter__(self) -> None:
        self.outer, context.trace = context.trace, self.trace

    def __exit__(self, *_: object) -> None:
        context.trace = self.outer
