"""Transforms between real rows and the first halves of their spectra.

A row of even length is read as complex numbers. Their transform mixes those of the even and the odd elements, which
symmetry tells apart. Any other row gets a whole complex transform. Two rows never share one, since a NaN or a large
number in one would spoil the other.
"""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Module, function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand, Type
from polyad.backends.cpu.runtime import memory, pool
from polyad.backends.cpu.runtime.fourier import tables
from polyad.backends.cpu.runtime.fourier.lines import Job, Lines, for_each, rows
from polyad.backends.cpu.runtime.fourier.numbers import Complex, pair_of

_CHUNK_ELEMENTS = 30_000


def _untangle(
    vector: Type, report: Operand, source: Lines, target: Lines, count: Operand, half: Operand, inverse: bool
) -> None:
    """Between the spectrum of the pairs and half that of the row. Frequencies k and half - k make each other."""
    real, lanes = vector.times(1), vector.lanes

    def part(first: Operand, stop: Operand, source: Lines, target: Lines, half: Operand, roots: Operand) -> None:
        function, zero = function_of(first), first.function.operand(0, real)
        with function.loop(first, stop) as row:
            given, made, z = (
                source.at(real, row, 0),
                target.at(real, row, 0),
                Complex.load(real, source.at(real, row, 0)),
            )
            if inverse:
                last = Complex.load(real, given, half).re
                Complex(z.re + last, z.re - last).scaled(0.5, 0.5).store(made)
            else:
                Complex(z.re + z.im, zero).store(made)
                Complex(z.re - z.im, zero).store(made, half)
            with function.loop(1, (half >> 1) + 1, lanes) as k:
                mirror = half - k - (lanes - 1)
                a, b = Complex.load(vector, given, k), Complex.load(vector, given, mirror).reversed().conjugate()
                a, b, twist = a.scaled(0.5, 0.5), b.scaled(0.5, 0.5), Complex.load(vector, roots, k).turned()
                even, odd = a + b, (a - b) * (twist.conjugate() if inverse else twist)
                (even + odd).store(made, k)
                (even - odd).conjugate().reversed().store(made, mirror)

    with tables.taken(report, 2 * half) as roots:
        pool.share(count, count * half / _CHUNK_ELEMENTS, part, source, target, half, roots)


def _define(module: Module, vector: Type, inverse: bool) -> None:
    """name(status, source, target, rows, the length of a real row)"""
    function, real = (
        module.function("to_real" if inverse else "from_real", None, [PTR, PTR, PTR, I64, I64]),
        vector.times(1),
    )
    report, source, target, count, length = function.parameters
    half, pair = length >> 1, pair_of(real)
    with function.when((length & 1).eq(0) & (half >= 2 * vector.lanes)):
        with memory.scratch(report, count * half, pair) as work:
            if inverse:
                _untangle(vector, report, rows(source, half + 1), rows(work, half), count, half, inverse)
                Job(report, rows(work, half), rows(target, half), count, half, 1, -1, half).run("transform")
            else:
                Job(report, rows(source, half), rows(work, half), count, half, 1).run("transform")
                _untangle(vector, report, rows(work, half), rows(target, half + 1), count, half, inverse)
        function.give()

    def widen(row: Operand, k: Operand, source: Operand, work: Operand, length: Operand) -> None:
        if inverse:
            z = Complex.load(real, source, row * ((length >> 1) + 1) + k.min(length - k))
            z = Complex(z.re, (k.eq(0) | (2 * k).eq(length)).select(0, (2 * k < length).select(z.im, -z.im)))
        else:
            z = Complex(
                function_of(row).load(real, source.offset(row * length + k, real)), row.function.operand(0, real)
            )
        z.store(work, row * length + k)

    def narrow(row: Operand, k: Operand, work: Operand, target: Operand, length: Operand) -> None:
        z = Complex.load(real, work, row * length + k)
        if inverse:
            function_of(row).store(target.offset(row * length + k, real), z.re)
        else:
            Complex(z.re, (k.eq(0) | (2 * k).eq(length)).select(0, z.im)).store(target, row * ((length >> 1) + 1) + k)

    with memory.scratch(report, 2 * count * length, pair) as before:
        after = before.offset(count * length, pair)
        for_each(count, length, widen, source, before, length)
        job = Job(report, rows(before, length), rows(after, length), count, length, 1)
        (job._replace(sign=-1, divisor=length) if inverse else job).run("transform")
        for_each(count, length if inverse else half + 1, narrow, after, target, length)


def define(module: Module, vector: Type) -> None:
    for inverse in False, True:
        _define(module, vector, inverse)
