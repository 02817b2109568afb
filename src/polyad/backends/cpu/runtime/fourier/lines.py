"""Complex transforms of all the lines along one axis of an array.

With enough lines, each lane takes one. A lone or long line is folded into a matrix, whose columns and then rows are
transformed: Bailey's four steps. One whose length has a large prime factor becomes a convolution, by Bluestein's
method. Which of these runs depends on sizes alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from polyad.backends.cpu.llvm.builder import Function, Module, function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Like, Operand, Type
from polyad.backends.cpu.runtime import memory, pool
from polyad.backends.cpu.runtime.fourier import tables
from polyad.backends.cpu.runtime.fourier.butterflies import element, set_element
from polyad.backends.cpu.runtime.fourier.numbers import Complex, pair_of

# Beyond this prime, a convolution is faster than a butterfly.
_LARGEST_RADIX = 97
# A row longer than the first is folded, since its vectors would not stay in the cache. The second fits on the stack.
LONGEST_UNFOLDED, _LONGEST_ON_STACK = 2048, 256
# Some 20 microseconds of transforming, and of copying.
_CHUNK_ELEMENTS, _CHUNK_COPIES = 6000, 20_000


class Lines(NamedTuple):
    """Element k of line (i, j) is at `start + i*outer + k*step + j*inner`, counted in complex numbers."""

    start: Operand
    outer: Like
    step: Like
    inner: Like

    def at(self, real: Type, i: Like, k: Like, j: Like = 0) -> Operand:
        return self.start.offset(i * self.outer + k * self.step + j * self.inner, pair_of(real))


class Job(NamedTuple):
    """It takes conjugates before and after if `sign` is -1, which makes the inverse, and divides by `divisor`."""

    report: Operand
    source: Lines
    target: Lines
    outers: Like
    length: Like
    inners: Like
    sign: Like = 1
    divisor: Like = 1

    def run(self, name: str, *more: Like) -> None:
        function, words = function_of(self.report), (self.report, *self.source, *self.target, *self[3:], *more)
        function.run(name, *(function.operand(word, I64) for word in words))


def _entered(module: Module, name: str, *more: Type) -> tuple[Any, ...]:
    """The function that `Job.run` calls, its job, and its other parameters."""
    function = module.function(name, None, [PTR, *[PTR, I64, I64, I64] * 2, *[I64] * 5, *more])
    report, *words = function.parameters
    return function, Job(report, Lines(*words[:4]), Lines(*words[4:8]), *words[8:13]), *words[13:]


def for_each(rows: Operand, length: Operand, body: Callable[..., None], *given: Any) -> None:
    """Emit `body(row, index, *given)` for a light pass over an array. It may use no other operands."""

    def part(first: Operand, stop: Operand, length: Operand, *given: Any) -> None:
        function = function_of(first)
        with function.loop(first / length.max(1), (stop + length - 1) / length.max(1)) as row:
            before = row * length
            with function.loop((first - before).max(0), (stop - before).min(length)) as index:
                body(row, index, *given)

    pool.share(rows * length, rows * length / _CHUNK_COPIES, part, length, *given)


def _define_across(module: Module, vector: Type) -> None:
    """across(job, sign after, twists or null): each lane takes a line. Element k of line j is twisted by root j*k."""
    _, job, after, twists = _entered(module, "across", I64, PTR)
    both, real, lanes = vector.times(2 * vector.lanes), vector.times(1), vector.lanes

    def groups(first: Operand, stop: Operand, job: Any, roots: Operand, after: Operand, twists: Operand) -> None:
        function, length, null = function_of(first), job.length, first.function.operand(0, PTR)
        block = function.variable(PTR, null)
        with function.when(length > _LONGEST_ON_STACK):
            block.set(function.call("memory.reserve", PTR, null, length * (vector.bits * lanes // 2), job.report, null))
            function.jump("done", block.get().eq(0))
        line = block.get().eq(0).select(function.stack(both, 2 * _LONGEST_ON_STACK, 64), block.get())
        scale, last = 1 / job.divisor.to(real), job.outers * job.inners - 1
        with function.loop(first, stop) as group:
            # Lanes beyond the last line repeat it.
            numbers = [(group * lanes + lane).min(last) for lane in range(lanes)]
            places = [(i := number / job.inners.max(1), number - i * job.inners) for number in numbers]

            def elements(lines: Lines, k: Operand) -> list[Operand]:
                return [lines.at(real, i, 0, j).offset(k * lines.step, pair_of(real)) for i, j in places]

            with function.loop(0, length) as k:
                set_element(line, k, Complex.gather(vector, elements(job.source, k)).scaled(1, job.sign.to(real)))
            result = function.call("butterflies", PTR, line, line.offset(length, both), length, roots)
            with function.when(twists.eq(0)), function.loop(0, length) as k:
                element(vector, result, k).scaled(scale, scale * after.to(real)).scatter(elements(job.target, k))
            with function.when(twists.ne(0)), function.loop(0, length) as k:
                twist = Complex.gather(vector, [twists.offset(j * k, pair_of(real)) for _, j in places])
                (element(vector, result, k) * twist).scatter(elements(job.target, k))
        function.run("memory.release", block.get())
        function.label("done")

    count = job.outers * job.inners
    with tables.taken(job.report, job.length) as roots:
        chunks = count * job.length / _CHUNK_ELEMENTS
        pool.share((count + lanes - 1) / lanes, chunks, groups, job, roots, after, twists)


def _define_side(module: Module) -> None:
    """side(length): the shorter side of a matrix with that many elements, or 0 if a prime factor is too large."""
    function = module.function("side", I64, [I64])
    rest, prime = function.variable(I64, function.parameters[0]), function.variable(I64, 2)
    short, long = function.variable(I64, 1), function.variable(I64, 1)
    with function.forever() as end:
        function.jump(end, rest.get().eq(1) | (prime.get() > _LARGEST_RADIX))
        divides = (quotient := rest.get() / prime.get()) * prime.get() >= rest.get()
        with function.when(divides):
            rest.set(quotient)
            grown, other = short.get() * prime.get(), long.get()
            short.set(grown.min(other))
            long.set(grown.max(other))
        prime.set(divides.select(prime.get(), prime.get() + 1 | 1))
    function.give(rest.get().eq(1).select(short.get(), 0))


def _define_padded(module: Module) -> None:
    """padded(length): the least power of two, or 3 or 5 times one, that holds the convolution for that length."""
    function = module.function("padded", I64, [I64])
    least, power = 2 * function.parameters[0] - 1, function.variable(I64, 8)
    with function.forever() as end:
        function.jump(end, power.get() >= least)
        power.set(2 * power.get())
    five, six, eight = (k * (power.get() >> 3) for k in (5, 6, 8))
    function.give((five >= least).select(five, (six >= least).select(six, eight)))


def rows(array: Operand, length: Like) -> Lines:
    return Lines(array, length, 1, 0)


def _define_fill_chirp(module: Module, real: Type) -> None:
    """fill_chirp(status, table, n): c[k] = exp(-pi i k**2 / n), then the transform of its conjugate as a ring."""
    function = module.function("fill_chirp", None, [PTR, PTR, I64])
    report, table, length = function.parameters
    padded, square = function.call("padded", I64, length), function.variable(I64, 0)
    with memory.scratch(report, padded, pair_of(real)) as wrapped:
        with function.loop(length, padded - length + 1) as k:
            Complex(*[function.operand(0, real)] * 2).store(wrapped, k)
        with function.loop(0, length) as k:
            (chirp := tables.rounded(tables.root(square.get(), 2 * length), real)).store(table, k)
            for place in k, k.eq(0).select(k, padded - k):
                chirp.conjugate().store(wrapped, place)
            square.set((square.get() + 2 * k + 1) % (2 * length).max(1))
        spectrum = rows(table.offset(length, pair_of(real)), 0)
        Job(report, rows(wrapped, 0), spectrum, 1, padded, 1, divisor=padded).run("transform")


def _convolve(function: Function, real: Type, job: Any) -> None:
    """j*k is (j**2 + k**2 - (k - j)**2) / 2."""
    count, padded = job.outers * job.inners, function.call("padded", I64, job.length)

    def place(lines: Lines, job: Any, row: Operand, k: Operand) -> Operand:
        return lines.at(real, row / job.inners.max(1), k, row % job.inners.max(1))

    def spread(row: Operand, k: Operand, job: Any, chirp: Operand, work: Operand, padded: Operand) -> None:
        Complex(*[row.function.operand(0, real)] * 2).store(work, row * padded + k)
        with function_of(row).when(k < job.length):
            x = Complex.load(real, place(job.source, job, row, k)).scaled(1, job.sign.to(real))
            (x * Complex.load(real, chirp, k)).store(work, row * padded + k)

    def filtered(row: Operand, k: Operand, spectrum: Operand, work: Operand, padded: Operand) -> None:
        (Complex.load(real, work, row * padded + k) * Complex.load(real, spectrum, k)).store(work, row * padded + k)

    def collect(row: Operand, k: Operand, job: Any, chirp: Operand, work: Operand, padded: Operand) -> None:
        scale, y = 1 / job.divisor.to(real), Complex.load(real, work, row * padded + k) * Complex.load(real, chirp, k)
        y.scaled(scale, scale * job.sign.to(real)).store(place(job.target, job, row, k))

    with (
        tables.taken(job.report, -job.length) as chirp,
        memory.scratch(job.report, 2 * count * padded, pair_of(real)) as a,
    ):
        b = a.offset(count * padded, pair_of(real))
        for_each(count, padded, spread, job, chirp, a, padded)
        Job(job.report, rows(a, padded), rows(b, padded), count, padded, 1).run("transform")
        for_each(count, padded, filtered, chirp.offset(job.length, pair_of(real)), b, padded)
        Job(job.report, rows(b, padded), rows(a, padded), count, padded, 1, sign=-1).run("transform")
        for_each(count, job.length, collect, job, chirp, a, padded)


def _define_transform(module: Module, vector: Type) -> None:
    """transform(job). The source and the target are apart."""
    (function, job), real = _entered(module, "transform"), vector.times(1)
    with function.when((job.outers * job.inners * job.length).eq(0)):
        function.give()
    with function.when((short := function.call("side", I64, job.length)).eq(0)):
        _convolve(function, real, job)
        function.give()
    fills_lanes = (4 * job.outers * job.inners >= 3 * vector.lanes) & (job.length <= LONGEST_UNFOLDED)
    with function.when(fills_lanes | (job.inners >= vector.lanes) | short.eq(1)):
        job.run("across", job.sign, function.operand(0, PTR))
        function.give()
    long = job.length / short.max(1)
    with tables.taken(job.report, job.length) as twists, function.loop(0, job.inners) as j:
        source, target = (lines._replace(start=lines.at(real, 0, 0, j)) for lines in (job.source, job.target))
        columns, halfway = source._replace(step=source.step * long, inner=source.step), target.step * short
        Job(job.report, columns, target._replace(inner=halfway), job.outers, short, long, job.sign).run(
            "across", 1, twists
        )
        columns, null = target._replace(step=halfway, inner=target.step), function.operand(0, PTR)
        Job(job.report, columns, columns, job.outers, long, short, 1, job.divisor).run("across", job.sign, null)


def define(module: Module, vector: Type) -> None:
    """complex(status, source, target, the axes before, the length, the axes after, whether inverse)"""
    _define_side(module)
    _define_padded(module)
    _define_across(module, vector)
    _define_transform(module, vector)
    _define_fill_chirp(module, vector.times(1))
    function = module.function("complex", None, [PTR, PTR, PTR, I64, I64, I64, I64])
    report, source, target, outers, length, inners, inverse = function.parameters
    arrays = (Lines(array, length * inners, inners, 1) for array in (source, target))
    Job(report, *arrays, outers, length, inners, 1 - 2 * inverse, inverse.ne(0).select(length, 1)).run("transform")  # type: ignore[call-arg,arg-type]
