"""Fourier transforms of any length along one axis, compiled once for each precision.

Each lane of a vector works on a transform of its own, so the arithmetic has no shuffles. `butterflies` has that
arithmetic, and `lines` brings complex transforms of every length to it. `real` rests on those, and all three take
their roots of unity from `tables`.
"""

from __future__ import annotations

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import Type
from polyad.backends.cpu.runtime.fourier import butterflies, lines, real, tables


def definition(bits: int, register_bytes: int) -> Module:
    """The entry points are `complex`, `from_real` and `to_real`. `bits` are those of a real number."""
    module, vector = Module(), Type("f", bits, 8 * register_bytes // bits)
    for part in tables, butterflies, lines, real:
        part.define(module, vector)
    return module
