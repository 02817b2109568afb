"""What compiled code must do differently on each operating system: threads, the clock, and C's complex functions.

Only types and constants that the systems document are relied on. An opaque object gets `OBJECT_WORDS` of room,
which is twice the largest: the 64 bytes of a mutex on macOS, and of a thread's attributes there and on aarch64.
"""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import F64, I32, I64, PTR, U8, Operand
from polyad.compiler.target import Target

OBJECT_WORDS = 16
# As much as Linux usually gives. Left to themselves, macOS gives a thread 512 KiB, and musl 128 KiB.
STACK_BYTES = 8 << 20


class System:
    """Writes calls of the system into one function. These are POSIX's, as on Linux and macOS."""

    def __init__(self, function: Function, target: Target) -> None:
        self.function, self.triple, self.null = function, target.triple, function.operand(0, PTR)

    def start_thread(self, routine: Operand) -> None:
        """If the system refuses, there is one thread fewer."""
        function, attributes = self.function, self.function.stack(I64, OBJECT_WORDS)
        function.call("pthread_attr_init", I32, attributes)
        function.call("pthread_attr_setstacksize", I32, attributes, function.operand(STACK_BYTES, I64))
        function.call("pthread_create", I32, function.stack(I64), attributes, routine, self.null)
        function.call("pthread_attr_destroy", I32, attributes)

    def this_thread(self) -> Operand:
        """What Python knows as its `ident`."""
        return self.function.call("pthread_self", I64)

    def give_way(self) -> None:
        self.function.call("sched_yield", I32)

    def prepare(self, mutex: Operand, condition: Operand) -> None:
        self.function.call("pthread_mutex_init", I32, mutex, self.null)
        self.function.call("pthread_cond_init", I32, condition, self.null)

    def lock(self, mutex: Operand) -> None:
        self.function.call("pthread_mutex_lock", I32, mutex)

    def unlock(self, mutex: Operand) -> None:
        self.function.call("pthread_mutex_unlock", I32, mutex)

    def wait(self, condition: Operand, mutex: Operand) -> None:
        self.function.call("pthread_cond_wait", I32, condition, mutex)

    def wake_one(self, condition: Operand) -> None:
        self.function.call("pthread_cond_signal", I32, condition)

    def nanoseconds(self) -> Operand:
        function, now = self.function, self.function.stack(I64, 2)
        # CLOCK_MONOTONIC, except that Apple's counts whole microseconds, where its CLOCK_UPTIME_RAW does not.
        clock = 8 if "apple" in self.triple else 4 if "freebsd" in self.triple else 1
        function.call("clock_gettime", I32, function.operand(clock, I32), now)
        return function.load(I64, now) * 10**9 + function.load(I64, now.offset(1, I64))

    def complex_function(self, name: str, parts: list[Operand]) -> list[Operand]:
        """On x86-64 and aarch64, a `double complex` is passed as two doubles, and returned so."""
        function, pair = self.function, "{double, double}"
        function.module.declarations[name] = f"declare {pair} @{name}({', '.join(['double'] * len(parts))})"
        both = function.effect(F64, f"call {pair} @{name}({', '.join(map(str, parts))})")
        return [function.effect(F64, f"extractvalue {pair} {both.text}, {k}") for k in range(2)]


class Windows(System):
    _ONLY_RESERVE_THE_STACK, _FOREVER = 0x10000, -1

    def start_thread(self, routine: Operand) -> None:
        function = self.function
        size, flags = function.operand(STACK_BYTES, I64), function.operand(self._ONLY_RESERVE_THE_STACK, I32)
        thread = function.call("CreateThread", PTR, self.null, size, routine, self.null, flags, self.null)
        with function.when(thread.ne(0)):
            function.call("CloseHandle", I32, thread)

    def this_thread(self) -> Operand:
        return self.function.call("GetCurrentThreadId", I32).view("u").to(I64)

    def give_way(self) -> None:
        self.function.call("SwitchToThread", I32)

    def prepare(self, mutex: Operand, condition: Operand) -> None:
        self.function.run("InitializeSRWLock", mutex)
        self.function.run("InitializeConditionVariable", condition)

    def lock(self, mutex: Operand) -> None:
        self.function.run("AcquireSRWLockExclusive", mutex)

    def unlock(self, mutex: Operand) -> None:
        self.function.run("ReleaseSRWLockExclusive", mutex)

    def wait(self, condition: Operand, mutex: Operand) -> None:
        timeout, flags = (self.function.operand(word, I32) for word in (self._FOREVER, 0))
        self.function.call("SleepConditionVariableSRW", I32, condition, mutex, timeout, flags)

    def wake_one(self, condition: Operand) -> None:
        self.function.run("WakeConditionVariable", condition)

    def nanoseconds(self) -> Operand:
        ticks, per_second = (self.function.variable(I64) for _ in range(2))
        self.function.call("QueryPerformanceCounter", I32, ticks.address)
        self.function.call("QueryPerformanceFrequency", I32, per_second.address)
        count, rate = ticks.get(), per_second.get()
        return count / rate * 10**9 + count % rate * 10**9 / rate

    def complex_function(self, name: str, parts: list[Operand]) -> list[Operand]:
        """On x86-64, what is wider than a word goes by reference, and so does the result."""
        if not self.triple.startswith("x86"):
            return super().complex_function(name, parts)
        function = self.function
        result, *operands = (function.stack(U8, 16, align=16) for _ in range(1 + len(parts) // 2))
        function.run(name, result, *(function.pack(parts[2 * k : 2 * k + 2], z) for k, z in enumerate(operands)))
        return function.unpack(result, parts[:2])


def calls(function: Function, target: Target) -> System:
    return (Windows if "windows" in target.triple else System)(function, target)


def complex_definition(name: str, target: Target) -> Module:
    """run(parts): C's function of that name on the doubles there. The result overwrites the first two."""
    module = Module()
    function = module.function("run", None, [PTR])
    (words,) = function.parameters
    parts = [function.load(F64, words.offset(k, F64)) for k in range(4 if name == "cpow" else 2)]
    function.pack(calls(function, target).complex_function(name, parts), words)
    return module
