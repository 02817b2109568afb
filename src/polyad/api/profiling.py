"""Where a compiled function spends its time and memory."""

from __future__ import annotations

import html
import linecache
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from polyad.api.jit import Jitted, jit, traced_for
from polyad.backends.cpu.emit.probes import Row
from polyad.backends.cpu.python.executable import NativeExecutable
from polyad.backends.cpu.python.libraries import memory_usage
from polyad.backends.devices import CPU
from polyad.core.primitive import Effect
from polyad.core.program import Program
from polyad.core.values import Concrete
from polyad.diagnostics.source import NOWHERE, Line
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.attempts import attempt
from polyad.ir import loops
from polyad.ir.loops import Parallel, Perform, Statement, walk
from polyad.ir.tensors import Routine
from polyad.shapes.guards import Guard

# Calls are repeated for this long.
_SECONDS = 0.1
_MOST_ROWS, _MOST_LINES = 20, 3

# Equal programs share their code, and with it the table of figures.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Kernel:
    """One nest of loops, light loop of the user's, or call of a library, in one call of the function.

    `written` is the bytes of the arrays that it writes, and `held` all the bytes that the call holds just after it.
    `lines` are the user's, as (file, number), and `phases` are among "forward", "tangent" and "backward".
    """

    kind: str
    seconds: float
    runs: int
    written: int
    held: int
    lines: tuple[tuple[str, int], ...]
    phases: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Profile:
    """The mean time of a call, the most bytes that it holds, and its kernels, slowest first. It prints as a table."""

    seconds: float
    peak: int
    kernels: tuple[Kernel, ...]

    def _table(self) -> list[list[str]]:
        def row(kind: str, seconds: float, *rest: str) -> list[str]:
            return [kind, f"{1e6 * seconds:,.1f} µs", f"{seconds / self.seconds:.0%}", *rest]

        shown = self.kernels[:_MOST_ROWS]
        rest = max(self.seconds - sum(kernel.seconds for kernel in shown), 0)
        table = [["kernel", "time", "share", "runs", "writes", "held", "phases", "lines"]]
        for k in shown:
            figures = f"{k.runs:,}", _bytes(k.written), _bytes(k.held), ", ".join(k.phases), _lines(k.lines)
            table.append(row(k.kind, k.seconds, *figures))
        return [*table, row("the rest", rest, *[""] * 5), row("total", self.seconds, "", "", _bytes(self.peak), "", "")]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
        leads = ["".join(map("{:{}{}}  ".format, row, "<>>>>><", widths)) for row in table]
        rows = (lead + row[-1].replace("\n", "\n" + " " * len(lead)) for lead, row in zip(leads, table, strict=True))
        return "\n".join(map(str.rstrip, rows))

    def _repr_html_(self) -> str:
        def cells(row: list[str], tag: str) -> str:
            return "".join(f'<{tag} style="white-space: pre; text-align: left">{html.escape(x)}</{tag}>' for x in row)

        head, *body = self._table()
        return f"<table><tr>{cells(head, 'th')}</tr>{''.join('<tr>' + cells(r, 'td') + '</tr>' for r in body)}</table>"


def _bytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB" if count >= 1e3 else f"{count} B"


def _lines(lines: tuple[tuple[str, int], ...]) -> str:
    quoted = [f"{os.path.basename(file)}:{number}  {linecache.getline(file, number).strip()}" for file, number in lines]
    others = len(quoted) - _MOST_LINES
    return "\n".join(quoted if others < 2 else [*quoted[:_MOST_LINES], f"and {others} more lines"])


def _origins(statement: Statement) -> Iterable[Line]:
    for inner in walk([statement]):
        yield from getattr(inner.step if isinstance(inner, Perform) else inner, "origins", ())


def _kernel(statement: Statement, row: Row, calls: int, live_before: int) -> Kernel:
    if isinstance(statement, Perform):
        kind = statement.step.name if isinstance(statement.step, Routine) else "callback"
    else:
        inner = statement.body[0] if isinstance(statement, Parallel) else statement
        kind = "parallel " * (inner is not statement) + ("nest" if isinstance(inner, loops.Kernel) else "loop")
    origins = [line for line in _origins(statement) if line.file != NOWHERE.file]
    lines = tuple(sorted({line.forward[:2] for line in origins}))
    phases = tuple(phase for phase in ("forward", "tangent", "backward") if any(x.phase == phase for x in origins))
    held = max(row.live - live_before, 0)
    return Kernel(kind, row.nanoseconds / calls / 1e9, round(row.runs / calls), row.written, held, lines, phases)


@boundary
def profile(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Compile `fun` for the CPU as `jit` does, and measure each kernel of it on these arguments.

    The result prints as a table, and displays as one in a notebook. The function is called repeatedly for a tenth
    of a second, or just once if it has effects, such as prints.
    """
    variant, arrays = traced_for(fun if isinstance(fun, Jitted) else jit(fun), args, kwargs)
    return attempt(variant.program, CPU, arrays, lambda form: _measured(form.program, variant.guards, arrays))


def _measured(program: Program, guards: Sequence[Guard], arrays: Sequence[Concrete]) -> Profile:
    executable = NativeExecutable(program, guards, probed=True)
    repeatable = program.effect < Effect.WRITES
    with _one_at_a_time:
        if repeatable:
            executable.run(CPU, arrays)
        executable.take_measurements()
        before, start, calls = memory_usage().live, time.perf_counter(), 0
        while not calls or (repeatable and time.perf_counter() - start < _SECONDS):
            executable.run(CPU, arrays)
            calls += 1
        seconds, peak = (time.perf_counter() - start) / calls, memory_usage().peak - before
        measured = executable.take_measurements()
    kernels = [_kernel(statement, row, calls, before) for statement, row in measured.items() if row.runs]
    return Profile(seconds, peak, tuple(sorted(kernels, key=lambda kernel: -kernel.seconds)))
