"""The thread pool. The caller takes chunks from the front of a job, and workers take them from the back.

The chunks that are left are one word, `first << 32 | last`, which a thread claims from by compare-and-swap.
A worker reads the job only after claiming a chunk, when the job cannot end without it. Workers spin briefly
and then sleep, since long spins would fight BLAS's threads. A job that finds the pool busy runs by itself.

Every atomic is sequentially consistent, so nothing rests on x86's strong ordering. A job and its operands are written
before `_LEFT` is set and read after it is claimed from, and its results are written before `_FINISHED` counts them.
Holding `_BUSY` orders one job after another. A worker adds to `_SLEEPERS` and then reads `_LEFT`, and a caller does
the reverse, so one of them sees the other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import optree

from polyad.backends.cpu.llvm.builder import Function, Module, function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand
from polyad.backends.cpu.runtime import status, system
from polyad.compiler.loop_passes.parallelize import MOST_CHUNKS
from polyad.compiler.target import Target

# The words of `state`, with those that are polled on cache lines of their own. The last two are the system's.
_WANTED, _STARTED, _BUSY, _FUNCTION, _ENVIRONMENT, _SLEEPERS = range(6)
_LEFT, _FINISHED = 16, 32  # A line has 128 bytes on Apple's processors.
_MUTEX, _WAKE, WORDS = (48 + k * system.OBJECT_WORDS for k in range(3))
# Polls before a worker sleeps: some 100 microseconds.
_SPINS = 300_000


def _word(function: Function, which: int) -> Operand:
    return function.address("state").offset(which, I64)


def _has_work(left: Operand) -> Operand:
    return (left >> 32) < (left & 0xFFFFFFFF)


def _poll_at_times(report: Operand, chunk: Operand) -> None:
    """Many chunks that are each too short to ask whether to stop may together be long."""
    with function_of(report).when(report.ne(0) & (chunk & 15).eq(15)):
        status.call_back(report, status.POLL)


def _define_drain(module: Module) -> None:
    """drain(from the back, status or null): run chunks until none is left to claim."""
    function = module.function("drain", None, [I64, PTR])
    backwards = function.parameters[0].ne(0)
    with function.forever() as end:
        left = function.atomic_load(_word(function, _LEFT))
        function.jump(end, ~_has_work(left))
        claimed = backwards.select(left - 1, left + (1 << 32))
        with function.when(function.compare_and_swap(_word(function, _LEFT), left, claimed)):
            job, environment = (function.load(PTR, _word(function, k)) for k in (_FUNCTION, _ENVIRONMENT))
            function.run(job, environment, backwards.select((left & 0xFFFFFFFF) - 1, left >> 32))
            function.atomic("add", _word(function, _FINISHED), 1)
            _poll_at_times(function.parameters[1], left >> 32)


def _define_worker(module: Module, target: Target) -> None:
    function = module.function("worker", PTR, [PTR])
    calls = system.calls(function, target)
    mutex, left, sleepers = (_word(function, k) for k in (_MUTEX, _LEFT, _SLEEPERS))
    with function.forever():
        with function.loop(0, _SPINS):
            function.jump("work", _has_work(function.atomic_load(left)))
        calls.lock(mutex)
        function.atomic("add", sleepers, 1)
        with function.when(~_has_work(function.atomic_load(left))):
            calls.wait(_word(function, _WAKE), mutex)
        function.atomic("sub", sleepers, 1)
        calls.unlock(mutex)
        function.label("work")
        function.run("drain", function.operand(1, I64), function.operand(0, PTR))


def _define_run(module: Module, target: Target) -> None:
    """run(function, environment, chunks, status or null): call `function(environment, chunk)` for each chunk."""
    function = module.function("run", None, [PTR, PTR, I64, PTR])
    job, environment, chunks, report = function.parameters
    calls, mutex, wake, started = (
        system.calls(function, target),
        *(_word(function, k) for k in (_MUTEX, _WAKE, _STARTED)),
    )
    wanted = function.load(I64, _word(function, _WANTED))
    can_share = (chunks > 1) & (wanted > 0)
    with function.when(can_share), function.when(function.compare_and_swap(_word(function, _BUSY), 0, 1)):
        with function.when(function.load(I64, started).eq(0)):
            calls.prepare(mutex, wake)
            with function.loop(0, wanted):
                calls.start_thread(function.address("worker"))
            function.store(started, wanted)
        function.store(_word(function, _FUNCTION), job)
        function.store(_word(function, _ENVIRONMENT), environment)
        function.atomic("xchg", _word(function, _FINISHED), 0)
        function.atomic("xchg", _word(function, _LEFT), chunks)
        with function.when((sleepers := function.atomic_load(_word(function, _SLEEPERS))) > 0):
            calls.lock(mutex)
            with function.loop(0, sleepers.min(chunks - 1)):
                calls.wake_one(wake)
            calls.unlock(mutex)
        function.run("drain", function.operand(0, I64), report)
        with function.forever() as end:
            function.jump(end, function.atomic_load(_word(function, _FINISHED)).eq(chunks))
            calls.give_way()
            with function.when(report.ne(0)):  # A worker may be in an endless loop.
                status.call_back(report, status.POLL)
        function.atomic("xchg", _word(function, _BUSY), 0)
        function.give()
    with function.loop(0, chunks) as chunk:
        function.run(job, environment, chunk)
        _poll_at_times(report, chunk)


def share(count: Operand, chunks: Operand, body: Callable[..., None], *given: Any) -> None:
    """Emit `body(first, stop, *given)` for up to so many ranges that together make `count`, on any threads.

    The body is written into a function of its own, so it may use no operands but those in `given`.
    """
    function = function_of(count)
    tree: Any = count, chunks.min(count).min(MOST_CHUNKS).max(1), given
    leaves, structure = optree.tree_flatten(tree)
    passed = [function.operand(word, I64) for word in leaves]
    chunk = Function(function.module, "chunk", None, [PTR, I64])
    words, number = chunk.parameters
    tree = structure.unflatten(chunk.unpack(words, passed))
    whole, parts, inside = tree
    body(whole * number / parts, whole * (number + 1) / parts, *inside)
    address = function.address(function.module.add(chunk))
    function.run("pool.run", address, function.pack(passed), passed[1], function.operand(0, PTR))


def definition(target: Target) -> Module:
    """Whoever loads this sets the first word of `state` to the number of workers, and the rest to zero."""
    module = Module()
    module.reserve("state", 8 * WORDS)
    _define_drain(module)
    _define_worker(module, target)
    _define_run(module, target)
    threads = module.function("threads", I64, [])  # How many a job would have that started now.
    is_free = threads.atomic_load(_word(threads, _BUSY)).eq(0)
    threads.give(is_free.select(threads.load(I64, _word(threads, _WANTED)), 0) + 1)
    return module
