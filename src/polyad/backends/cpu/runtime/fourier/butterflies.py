"""Stockham's transform of one line of vectors, whose length has only small factors.

A pass of radix r makes r lines of an r-th of the length, in a second array. They lie interleaved, so after the last
pass all is in order. An element is a vector of real parts, and then one of imaginary parts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from polyad.backends.cpu.llvm.builder import Module, function_of
from polyad.backends.cpu.llvm.operands import I64, PTR, Like, Operand, Type
from polyad.backends.cpu.runtime.fourier.numbers import Complex

# The radices that are written out. Any other prime takes a loop.
_RADICES = 4, 2, 3, 5
# The cosine and sine of each turn / radix, correctly rounded, which `math` does not promise.
_TURNS = {
    (1, 3): (-0.5, 0.8660254037844386468),
    (1, 5): (0.3090169943749474241, 0.9510565162951535721),
    (2, 5): (-0.8090169943749474241, 0.5877852522924731292),
}


def element(vector: Type, line: Operand, index: Like) -> Complex:
    place = line.offset(index, vector.times(2 * vector.lanes))
    return Complex(*(function_of(line).load(vector, place.offset(k, vector)) for k in range(2)))


def set_element(line: Operand, index: Like, value: Complex) -> None:
    vector = value.re.type
    place = line.offset(index, vector.times(2 * vector.lanes))
    for k, part in enumerate((value.re, value.im)):
        function_of(line).store(place.offset(k, vector), part)


def _butterfly(x: Sequence[Complex]) -> list[Complex]:
    if (radix := len(x)) == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if radix == 4:
        a, b, c, d = x[0] + x[2], x[0] - x[2], x[1] + x[3], (x[1] - x[3]).turned()
        return [a + c, b + d, a - c, b - d]
    # Terms t and r - t have the same cosines and opposite sines.
    pairs = [(t, x[t] + x[-t], (x[t] - x[-t]).turned()) for t in range(1, radix // 2 + 1)]
    y = [functools.reduce(Complex.__add__, (total for _, total, _ in pairs), x[0])] * radix
    for j in range(1, radix // 2 + 1):
        even, odd = x[0], None
        for t, total, difference in pairs:
            turn = int(math.remainder(j * t, radix))
            cosine, sine = _TURNS[abs(turn), radix]
            even, sine = even.plus(total, cosine), math.copysign(sine, turn)
            odd = difference.scaled(sine, sine) if odd is None else odd.plus(difference, sine)
        assert odd is not None
        y[j], y[-j] = even + odd, even - odd
    return y


class _Pass(NamedTuple):
    """These interleaved `lines` become `radix` times as many, each `length` long."""

    source: Operand
    target: Operand
    roots: Operand
    lines: Operand
    length: Operand

    def written_out(self, vector: Type, radix: int) -> None:
        function, count, apart = function_of(self.source), self.lines, self.lines * self.length

        def butterflies(p: Operand, twist: Callable[[int, Complex], Complex]) -> None:
            with function.loop(0, count) as q:
                source, target = self._places(vector, p, q, radix)
                for j, y in enumerate(_butterfly([element(vector, source, apart * j) for j in range(radix)])):
                    set_element(target, count * j, twist(j, y) if j else y)

        butterflies(function.operand(0, I64), lambda _, y: y)
        with function.loop(1, self.length) as p:
            roots = {j: Complex.broadcast(vector, self.roots, p * count * j) for j in range(1, radix)}
            butterflies(p, lambda j, y: y * roots[j])

    def _places(self, vector: Type, p: Operand, q: Operand, radix: Like) -> tuple[Operand, Operand]:
        both, first = vector.times(2 * vector.lanes), p * self.lines
        return self.source.offset(first, both).offset(q, both), self.target.offset(first * radix, both).offset(q, both)

    def in_loops(self, vector: Type, radix: Operand) -> None:
        """As `_butterfly` does for an odd radix. The sums and differences of pairs overwrite the source."""
        function, apart, half = function_of(self.source), self.lines * self.length, (radix >> 1) + 1
        sums, turn = function.stack(vector, 4), function.variable(I64)
        with function.loop(0, self.length) as p, function.loop(0, self.lines) as q:
            source, target = self._places(vector, p, q, radix)
            with function.loop(1, half) as t:
                a, b = (element(vector, source, apart * k) for k in (t, radix - t))
                set_element(source, apart * t, a + b)
                set_element(source, apart * (radix - t), (a - b).turned())
            with function.loop(0, half) as j:
                set_element(sums, 0, element(vector, source, 0))
                set_element(sums, 1, Complex(*[function.operand(0, vector)] * 2))
                turn.set(0)
                with function.loop(1, half) as t:
                    more = turn.get() + j
                    turn.set((more < radix).select(more, more - radix))
                    root = Complex.broadcast(vector, self.roots, turn.get() * apart)
                    for k, (place, factor) in enumerate([(t, root.re), (radix - t, -root.im)]):
                        set_element(
                            sums, k, element(vector, sums, k).plus(element(vector, source, apart * place), factor)
                        )
                even, odd = element(vector, sums, 0), element(vector, sums, 1)
                for at, y in (j.eq(0).select(j, radix - j), even - odd), (j, even + odd):
                    set_element(target, self.lines * at, y * Complex.broadcast(vector, self.roots, p * self.lines * at))


def define(module: Module, vector: Type) -> None:
    """butterflies(line, spare, length, roots): whichever of the two arrays then has the transform."""
    function = module.function("butterflies", PTR, [PTR, PTR, I64, PTR])
    line, spare, length, roots = function.parameters
    source, target = function.variable(PTR, line), function.variable(PTR, spare)
    count, rest, radix = function.variable(I64, 1), function.variable(I64, length), function.variable(I64)
    with function.forever() as end:
        function.jump(end, (left := rest.get()).eq(1))
        arrays = source.get(), target.get()
        for known in _RADICES:
            with function.when((left % known).eq(0)):
                radix.set(known)
                rest.set(left / known)
                _Pass(*arrays, roots, count.get(), rest.get()).written_out(vector, known)
                function.jump("passed")
        radix.set(_RADICES[-1])
        with function.forever() as found:
            radix.set(radix.get() + 2)
            function.jump(found, (left % radix.get()).eq(0))
        rest.set(left / radix.get())
        _Pass(*arrays, roots, count.get(), rest.get()).in_loops(vector, radix.get())
        function.label("passed")
        count.set(count.get() * radix.get())
        source.set(arrays[1])
        target.set(arrays[0])
    function.give(source.get())
