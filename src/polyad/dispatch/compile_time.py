"""Telling the user where compile time goes: while it lasts, if that is long, and afterwards by their lines."""

from __future__ import annotations

import contextlib
import linecache
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from polyad.compiler import pipeline
from polyad.control.higher_order import all_equations
from polyad.core.program import Program
from polyad.diagnostics.source import NOWHERE, Line
from polyad.ir.expressions import nodes_of
from polyad.ir.tensors import Node, Step, all_nodes, functions_of

PATIENCE_SECONDS = 2.0
_MOST_LINES = 5
# What a sum, a scatter or a step costs the compiler, in scalar operations.
_NEST = 10


class _State(threading.local):
    is_announcing = False


_state = _State()


def _is_watched() -> bool:
    with contextlib.suppress(AttributeError, ValueError):  # It may be None, or closed.
        return "ipykernel" in type(sys.stderr).__module__ or sys.stderr.isatty()
    return False


@contextlib.contextmanager
def announced(describe: Callable[[], str]) -> Iterator[None]:
    """On a terminal or in a notebook, say what this work is if it takes long. Work inside it says nothing."""
    if _state.is_announcing or not _is_watched():
        yield
        return
    timer = threading.Timer(PATIENCE_SECONDS, lambda: print(f"polyad: {describe()}", file=sys.stderr, flush=True))
    timer.daemon = _state.is_announcing = True
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        _state.is_announcing = False


def _traced(program: Program) -> Counter[Line]:
    return Counter(equation.line.forward for equation in all_equations(program))


def summary(program: Program) -> str:
    counts = _traced(program)
    busiest = [f", {count:,} of them from {line}" for line, count in counts.most_common(1) if line.file != NOWHERE.file]
    return f"{counts.total():,} operations{''.join(busiest)}"


def _size(node: Node) -> int:
    return _NEST if isinstance(node, Step) else len(nodes_of(*node.expressions)) + _NEST * len(node.updates)


def _compiled(program: Program) -> Counter[Line]:
    """The code that each line gave the compiler. What is repeated counts once, as it is compiled once."""
    block, sizes = pipeline.lower(program, origins=True, whole=False), Counter[Line]()
    for function in block, *functions_of(block):
        for _, node in all_nodes(function):
            sizes[min(node.origins, default=NOWHERE).forward] += _size(node)
    return sizes


def by_lines(program: Program, tracing: float, compiling: float) -> list[str]:
    """Both times are measured. Each is shared out among the lines by how much they gave to that stage."""
    seconds: dict[Line, float] = Counter()  # type: ignore[assignment]
    stages: list[tuple[float, Mapping[Line, int]]] = [(tracing, _traced(program))]
    for total, sizes in stages + ([(compiling, _compiled(program))] if compiling else []):
        whole = max(sum(sizes.values()), 1)
        for line, size in sizes.items():
            seconds[line] += total * size / whole
    most = sorted((line for line in seconds if line.file != NOWHERE.file), key=seconds.__getitem__, reverse=True)
    return [
        f"tracing took {1e3 * tracing:,.0f} ms" + f" and compiling {1e3 * compiling:,.0f} ms" * bool(compiling),
        *(
            f"  {seconds[line] / (tracing + compiling):4.0%} {line}  {linecache.getline(*line[:2]).strip()}".rstrip()
            for line in most[:_MOST_LINES]
        ),
    ]
