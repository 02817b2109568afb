"""Fourier transforms of any length along one axis, compiled once for each precision.

Each lane of a vector works on a transform of its own, so the arithmetic has no shuffles. `butterflies` has that
arithmetic, and `lines` brings complex transforms of every length to it. `real` rests on those, and all three take
their roots of unity from `tables`.
"""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import Type
from polyad.backends.cpu.runtime.fourier import butterflies, lines, real, tables
from polyad.shapes.atoms import floordiv, minimum
from polyad.shapes.polynomial import Dim


def definition(bits: int, register_bytes: int) -> Module:
    """The entry points are `complex`, `from_real` and `to_real`. `bits` are those of a real number."""
    module, vector = Module(), Type("f", bits, 8 * register_bytes // bits)
    for part in tables, butterflies, lines, real:
        part.define(module, vector)
    return module


def most_scratch(count: Dim, length: Dim, bits: int, register_bytes: int) -> list[Dim]:
    """Bounds on the bytes of each block that transforming so many lines may hold."""
    number, padded = bits // 4, 3 * length + 8
    # A group of lines is no larger than all of them, unless they are few. Then a long one is folded into two sides.
    side = minimum(padded, lines.LONGEST_UNFOLDED + floordiv(padded, 64))
    whole = [2 * count * length, 2 * count * length, 2 * count * padded]
    roots = [length, length + padded, padded, padded, side, side]
    return [*(number * size for size in whole + roots), *[4 * register_bytes * side] * 2]
