"""The trace behind `debug_nans`. It takes the place of the root, so nothing else need ask whether it is on.

Everything runs as it does at the root, and then its results are searched. A NaN is harmless until it reaches a result
of the user's. Only then does the interpreter go over what led to it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from polyad.backends.devices import CPU
from polyad.control.higher_order import HigherOrder
from polyad.core.array import Array
from polyad.core.primitive import Primitive
from polyad.core.program import Program
from polyad.core.trace import ROOT, EvalTrace, Trace, context, under
from polyad.core.values import Concrete, Resident, Value
from polyad.diagnostics.lines import current_line, line_of
from polyad.diagnostics.source import Line
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.dispatch.arguments import wraps
from polyad.nans.backlog import Suspect, put_off, with_marks
from polyad.nans.journal import Journal, can_be_noted, is_repeatable, noted, opened
from polyad.nans.marking import NO_CALL, Marking, UsersCall, at_root, flattened, named_leaves
from polyad.nans.marks import Marked, has_nan
from polyad.nans.report import finding
from polyad.nans.stepping import has_steps

T = TypeVar("T")


class NanTrace(Marking):
    """It puts off all that `Marking` would do about a NaN."""

    def __init__(self) -> None:
        super().__init__()
        self.nesting = 0  # Of calls and loops. At 0, the user's own eager code is running.
        # What eager code has made and not used yet, and what it made last.
        self.unused = weakref.WeakSet[Suspect]()
        self.latest: Sequence[Value] = ()
        self.doubted: Program | None = None  # The last that gave a NaN when it ran directly.

    def computed(self, primitive: Primitive, given: Sequence[Value], operands: list[Concrete]) -> list[Concrete]:
        self.nesting += 1
        try:
            if isinstance(primitive, HigherOrder) and _can_wait(primitive, operands):
                results = self._at_once(primitive, operands, line_of(primitive, given))
            else:
                results = super().computed(primitive, given, operands)
        finally:
            self.nesting -= 1
        for x in operands:
            if type(x) is Suspect:
                self.unused.discard(x)
        if not self.nesting:
            self.latest = [x for x in results if type(x) is Suspect]
            for x in self.latest:
                self.unused.add(x)
        return results

    def _at_once(self, primitive: HigherOrder, operands: list[Concrete], line: Line) -> list[Concrete]:
        journal, later = Journal(), Marking(self.trips, self.call)
        if not all(map(is_repeatable, primitive.programs)):
            primitive = primitive.map_programs(noted)
        with opened(journal, to_read=False):
            results = at_root(primitive, operands)

        def work(operands: list[Concrete]) -> list[Concrete]:
            with under(later), opened(journal.copy(), to_read=True):
                return later.retraced(primitive, operands, results, line)

        return put_off(work, operands, results) if any(map(has_nan, results)) else results

    def marked(self, primitive: Primitive, operands: Sequence[Concrete], result: Concrete, line: Line) -> Concrete:
        later = Marking(self.trips, self.call)
        return put_off(lambda operands: [later.marked(primitive, operands, result, line)], operands, [result])[0]

    def seen(self, value: Concrete, line: Line) -> Concrete:
        if type(value) is Suspect or not has_nan(value):
            return value
        later = Marking(self.trips, self.call)

        def work(_: list[Concrete]) -> list[Concrete]:
            return [later.seen(value, line)]

        return put_off(work, [], [value])[0]

    def runs_directly(self, program: Program) -> bool:
        """Only `computed` can tell that an argument has been used."""
        return program is not self.doubted and not self.unused and is_repeatable(program)

    def accepts(self, program: Program, result: Any) -> bool:
        if _has_nans(result):
            self.doubted = program
        return program is not self.doubted

    def checked_call(
        self, name: str, run: Callable[[], T], function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> T:
        if self.nesting:
            return run()
        self.nesting, self.call, self.latest = 1, UsersCall(function, args, kwargs), ()
        try:
            if _has_nans(result := run()):
                values = [(name, x._value) for name, x in named_leaves(result, name) if type(x) is Array]
                self._check([(name, self.seen(x, current_line())) for name, x in values if isinstance(x, Concrete)])
        finally:
            self.nesting, self.call = 0, NO_CALL
        return result

    def reading(self, value: Value) -> None:
        if not self.nesting:
            self._check([("an array that Python read", value)])

    def finish(self) -> None:
        if self.unused or self.latest:
            results, self.latest = [*self.latest, *self.unused], ()
            self._check([("a result of the block", value) for value in results])

    def _check(self, results: Sequence[tuple[str, Value]]) -> None:
        with under(ROOT):  # Naming an argument reads it, which must not be checked in turn.
            found = [(name, x, with_marks(x)) for name, x in results if type(x) is Suspect]
        if wrong := [(name, x, marked) for name, x, marked in found if isinstance(marked, Marked)]:
            name, value, marked = max(wrong, key=lambda found: found[2].marks.max())
            self.unused.discard(value)
            self.latest = ()
            raise finding(marked, name)


def _can_wait(primitive: HigherOrder, operands: Sequence[Concrete]) -> bool:
    """Whether stepping through it can be left till later. A device calls back on threads of its own."""
    if not has_steps(primitive, operands):
        return False
    if primitive.device not in (None, CPU) or any(isinstance(x, Resident) for x in operands):
        return all(map(is_repeatable, primitive.programs))
    return all(is_repeatable(program) or can_be_noted(program) for program in primitive.programs)


def _has_nans(tree: Any) -> bool:
    for leaf in (tree,) if type(tree) is Array else flattened(tree)[0]:
        if type(leaf) is Array and isinstance(value := leaf._value, Concrete) and has_nan(value):
            return True
    return False


def is_on() -> bool:
    return context.trace.is_within(NanTrace)


def switch(enable: bool) -> None:
    """Turn it on or off in this thread. A transformation that has begun keeps the root that it began with."""
    if isinstance(context.trace, EvalTrace):
        if enable != is_on():
            context.trace = NanTrace() if enable else ROOT
    elif enable and not is_on():
        raise RuntimeError(f"debug_nans cannot begin inside {context.trace.name}. Put it around the outermost call.")


@with_boundaries
class debug_nans:
    """Inside, raise `FloatingPointError` when a NaN reaches a result or a gradient, and say where it was made.

    A NaN that is discarded on the way is let be. Code runs compiled, and is interpreted only to explain
    one that is not. It applies to the current thread, and can also decorate a function.
    """

    def __init__(self, enable: bool = True) -> None:
        self._enable, self._outer = bool(enable), list[Trace]()

    def __enter__(self) -> None:
        outer = context.trace
        switch(self._enable)
        self._outer.append(outer)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        trace, context.trace = context.trace, self._outer.pop()
        if kind is None and trace is not context.trace and isinstance(trace, NanTrace):
            trace.finish()

    def __call__(self, function: Callable[..., T]) -> Callable[..., T]:
        @wraps(function)
        def watched(*args: Any, **kwargs: Any) -> T:
            with debug_nans(self._enable):
                return context.trace.checked_call("result", lambda: function(*args, **kwargs), function, args, kwargs)

        return watched
