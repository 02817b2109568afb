"""Singular values of many small real matrices, one to each lane, by Hestenes's one-sided Jacobi method.

Pairs of columns are rotated until all are orthogonal. Their lengths are then the singular values, and the product of
the rotations is V. A lane that is done rotates by nothing, so no matrix depends on its neighbours. The vectors need not
have LAPACK's signs. A matrix that is large, singular or not finite gets NaN values, and is left to LAPACK.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from polyad.backends.cpu.llvm.builder import Module, function_of
from polyad.backends.cpu.llvm.operands import BOOL, F64, I64, PTR, Like, Operand, Type
from polyad.backends.cpu.runtime import pool

LONGEST_SIDE = 8
_MOST_SWEEPS = 20
# A column this much shorter than the largest entry has no direction to speak of, since its squares underflow.
_LEAST_LENGTH = 2.0**-400
# Entries that take some 20 microseconds.
_CHUNK_ENTRIES = 2000


class _Job(NamedTuple):
    """`u` and `vh` may be null."""

    a: Operand
    s: Operand
    u: Operand
    vh: Operand
    examples: Operand
    rows: Operand
    columns: Operand


class _Columns:
    """A tall matrix with V below it, and then the length of each column. It is in float64 whatever the input."""

    def __init__(self, vector: Type, height: Operand, width: Operand) -> None:
        self.function, self.vector, self.height, self.width = function_of(height), vector, height, width
        self._start = self.function.stack(vector, (2 * LONGEST_SIDE + 1) * LONGEST_SIDE, 64)
        self.bottom = height + width

    def at(self, i: Like, j: Operand) -> Operand:
        return self._start.offset(j * (2 * LONGEST_SIDE + 1) + i, self.vector)

    def __getitem__(self, index: tuple[Like, Operand]) -> Operand:
        return self.function.load(self.vector, self.at(*index))

    def __setitem__(self, index: tuple[Like, Operand], value: Operand) -> None:
        self.function.store(self.at(*index), value.splat(self.vector.lanes))

    def dots(self, *pairs: tuple[Operand, Operand]) -> list[Operand]:
        totals = [self.function.variable(self.vector, 0) for _ in pairs]
        with self.function.loop(0, self.height) as i:
            for total, (p, q) in zip(totals, pairs, strict=True):
                total.set(self[i, p].intrinsic("fmuladd", self[i, q], total.get()))
        return [total.get() for total in totals]

    def mix(self, p: Operand, q: Operand, stop: Operand, change: Callable[..., tuple[Operand, Operand]]) -> None:
        with self.function.loop(0, stop) as i:
            self[i, p], self[i, q] = change(self[i, p], self[i, q])

    def orthogonalise(self) -> Operand:
        """Gives the lanes that have not converged."""
        function = self.function
        moving = function.variable(BOOL.times(self.vector.lanes))
        with function.loop(0, _MOST_SWEEPS):
            moving.set(0)
            with function.loop(1, self.width) as q, function.loop(0, q) as p:
                pp, qq, pq = self.dots((p, p), (q, q), (p, q))
                turns = abs(pq) > pp.intrinsic("sqrt") * qq.intrinsic("sqrt") * 2.0**-51
                moving.set(moving.get() | turns)
                with function.when(turns.any()):
                    ratio = (qq - pp) / (2 * pq)
                    size = abs(ratio) + (abs(ratio) > 1e100).select(abs(ratio), (1 + ratio * ratio).intrinsic("sqrt"))
                    tangent = turns.select(1 / size.intrinsic("copysign", ratio), 0)
                    sine = tangent * (cosine := 1 / (1 + tangent * tangent).intrinsic("sqrt"))
                    self.mix(p, q, self.bottom, lambda x, y: (cosine * x - sine * y, sine * x + cosine * y))
            function.jump("converged", ~moving.get().any())
        function.label("converged")
        return moving.get()

    def sort(self) -> None:
        with self.function.loop(0, self.width) as j:
            self[self.bottom, j] = self.dots((j, j))[0].intrinsic("sqrt")
        with self.function.loop(0, self.width) as p, self.function.loop(p + 1, self.width) as q:
            swaps = self[self.bottom, p] < self[self.bottom, q]
            self.mix(p, q, self.bottom + 1, lambda x, y: (swaps.select(y, x), swaps.select(x, y)))


def _factor(first: Operand, stop: Operand, job: _Job, element: Type, vector: Type) -> None:
    """A wide matrix is read as its transpose, and then U and V change places."""
    function, is_wide = function_of(first), job.rows < job.columns
    work = _Columns(vector, height := job.rows.max(job.columns), width := job.rows.min(job.columns))
    with function.loop(first, stop) as group:

        def each_lane(array: Operand, size: Operand, position: Operand) -> list[Operand]:
            examples = ((group * vector.lanes + lane).min(job.examples - 1) for lane in range(vector.lanes))
            return [array.offset(example * size, element).offset(position, element) for example in examples]

        def put(array: Operand, size: Operand, position: Operand, value: Operand) -> None:
            for lane, place in enumerate(each_lane(array, size, position)):
                function.store(place, value.to(element).lane(lane))

        largest = function.variable(vector, 0)
        with function.loop(0, width) as j:
            with function.loop(0, height) as i:
                entries = function.operand(0, element.times(vector.lanes))
                for lane, place in enumerate(
                    each_lane(job.a, height * width, is_wide.select(j * height + i, i * width + j))
                ):
                    entries = entries.with_lane(lane, function.load(element, place))
                work[i, j] = entries.to(F64)
                largest.set(abs(entries.to(F64)).max(largest.get()))
            with function.loop(0, width) as i:
                work[height + i, j] = i.eq(j).to(F64)
        scale = (largest.get().view("u") & 0x7FF << 52).view("f")
        with function.loop(0, width) as j, function.loop(0, height) as i:
            work[i, j] /= scale
        failed = function.variable(BOOL.times(vector.lanes), work.orthogonalise())
        work.sort()
        with function.loop(0, width) as j:
            failed.set(failed.get() | ~(work[work.bottom, j] > _LEAST_LENGTH))
        with function.loop(0, width) as j:
            put(job.s, width, j, failed.get().select(math.nan, (length := work[work.bottom, j]) * scale))
            with function.when(job.u.ne(0)):
                with function.loop(0, height) as i:
                    place = is_wide.select(j * height + i, i * width + j)
                    put(is_wide.select(job.vh, job.u), height * width, place, work[i, j] / length)
                with function.loop(0, width) as i:
                    place = is_wide.select(i * width + j, j * width + i)
                    put(is_wide.select(job.u, job.vh), width * width, place, work[height + i, j])


def definition(element: Type, register_bytes: int) -> Module:
    """run(the fields of a job). Two registers of lanes hide some of the wait for each root and quotient."""
    module, vector = Module(), F64.times(register_bytes // 4)
    function = module.function("run", None, [PTR] * 4 + [I64] * 3)
    job = _Job(*function.parameters)
    width = job.rows.min(job.columns)
    with function.when((job.rows.max(job.columns) > LONGEST_SIDE) | width.eq(0)):
        with function.loop(0, job.examples * width) as k:
            function.store(job.s.offset(k, element), function.operand(math.nan, element))
        function.give()
    groups, chunks = (
        (job.examples + vector.lanes - 1) / vector.lanes,
        job.examples * job.rows * job.columns / _CHUNK_ENTRIES,
    )
    pool.share(groups, chunks, functools.partial(_factor, element=element, vector=vector), job)
    return module
