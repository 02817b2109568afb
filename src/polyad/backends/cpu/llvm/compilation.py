"""Compiling a module's functions on other threads while the rest are still being written."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.compiler.target import Target

# In lines of optimised code. A module of its own costs LLVM as much as some hundred do.
LEAST_PART = 200


def _cost(function: Function) -> int:
    return 60 + function.lines if function.optimize else 20 + function.lines // 4


class Compilation:
    """How the functions are shared out depends on the clock, but the code of each does not."""

    def __init__(self, module: Module, target: Target, threads: int) -> None:
        self._module, self._target, self._threads = module, target, threads
        self._pool = ThreadPoolExecutor(threads)
        self._parts: list[Future[bytes]] = []
        self._started: set[Function] = set()
        self._waiting: list[Function] = []
        module.on_added = self._offer  # type: ignore[method-assign]

    def _start(self, functions: Sequence[Function]) -> None:
        self._started.update(functions)
        emit = machine.prepared(self._module.text(functions, has_globals=False), self._target)
        try:
            self._parts.append(self._pool.submit(emit))
        except RuntimeError:  # No thread can start, as once the main one has ended.
            self._parts.append(done := Future[bytes]())
            done.set_result(emit())

    def _offer(self, function: Function) -> None:
        """Take a finished function. One core is the caller's, so the others must have caught up."""
        self._waiting.append(function)
        if (
            sum(map(_cost, self._waiting)) >= LEAST_PART
            and sum(not part.done() for part in self._parts) < self._threads - 1
        ):
            self._start(self._waiting)
            self._waiting = []

    def finish(self) -> list[bytes]:
        """The object code of the whole module."""
        rest = sorted((f for f in self._module.functions.values() if f not in self._started), key=_cost, reverse=True)
        count = min(self._threads, len(rest), 1 + sum(map(_cost, rest[1:])) // LEAST_PART) or 1
        parts, totals = [list[Function]() for _ in range(count)], [0] * count
        for function in rest:
            parts[lightest := totals.index(min(totals))].append(function)
            totals[lightest] += _cost(function)
        for part in parts[:-1]:
            self._start(part)
        last = machine.prepared(self._module.text(parts[-1], has_globals=True), self._target)()
        return [*(part.result() for part in self._parts), last]

    def close(self) -> None:
        del self._module.on_added
        self._pool.shutdown()
