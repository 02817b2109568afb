"""Matrix products, on our own threads and with operands in any layout.

BLAS would need many of them copied first, cannot share a batch among threads, and leaves threads spinning that
fight ours. The method is the usual one. A panel of the right factor, two registers wide, is packed so that it
stays in the fastest cache, and a few rows of the left factor run over it with their totals in registers.

A complex product is a real one of twice the depth and width. The packed panel has each row and then that row times i,
which the real and the imaginary part of the left factor multiply.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from polyad.backends.cpu.llvm.builder import Module, function_of
from polyad.backends.cpu.llvm.operands import F64, I64, PTR, Operand, Type
from polyad.backends.cpu.runtime import memory, pool
from polyad.compiler.target import Target
from polyad.shapes.atoms import floordiv, minimum
from polyad.shapes.polynomial import Dim

# A task has at most this many rows, and takes this much of the real inner axis at a time: 240 KiB of doubles.
_MOST_ROWS, _DEPTH = 240, 128
# A longer inner axis is summed in runs of this length, or float32 drifts by 6e-5 in a million terms.
_RUN = 128 * _DEPTH
# The least multiplications that are worth a chunk, about 10 microseconds.
_CHUNK_WORK = 300_000
# Smaller tasks share a product out more evenly, and larger ones read its factors less often.
_TASKS_PER_THREAD = 4
# A slab of the inner axis is at least this long, and all their results have at most this many elements.
_LEAST_SLAB, _MOST_PARTIALS, _CHUNK_SUMS = 1024, 1 << 18, 20_000


class Matrix(NamedTuple):
    """An address, and the strides in elements along two batch axes, the rows and the columns."""

    start: Operand
    outer: Operand
    batch: Operand
    down: Operand
    across: Operand


class _Job(NamedTuple):
    """With a `slab`, each matrix of the batch has only that much of the inner axis. The last two are a task's sides."""

    left: Matrix
    right: Matrix
    result: Matrix
    outers: Operand
    batches: Operand
    rows: Operand
    inner: Operand
    columns: Operand
    slab: Operand
    height: Operand
    width: Operand


class _Tile(NamedTuple):
    """The part of the result that is in registers: so many `rows` of a `panel`."""

    panel: Type
    rows: int

    @property
    def element(self) -> Type:
        return self.panel.times(1)

    @property
    def parts(self) -> int:
        return 2 if self.panel.kind == "c" else 1

    @property
    def floats(self) -> Type:
        return self.panel.part.times(self.panel.lanes * self.parts)


def _pieces(size: Operand, piece: Operand | int) -> Operand:
    return (size + piece - 1) / piece


def _transposed(rows: Sequence[Operand]) -> list[Operand]:
    """A square of vectors, whose side is a power of two, by perfect shuffles."""
    side = len(rows)
    for _ in range(side.bit_length() - 1):
        rows = [
            rows[k].shuffle([half + lane // 2 + lane % 2 * side for lane in range(side)], rows[k + side // 2])
            for k in range(side // 2)
            for half in (0, side // 2)
        ]
    return list(rows)


def _define_pack(module: Module, tile: _Tile) -> None:
    """pack(target, source, down, across, depth, columns). Lanes beyond the columns repeat the last."""
    function = module.function("pack", None, [PTR, PTR, I64, I64, I64, I64])
    target, source, down, across, depth, count = function.parameters
    panel, element, side = tile.panel, tile.element, tile.panel.lanes // 2

    def put(k: Operand, first: Operand | int, row: Operand) -> None:
        function.store(place := target.offset(k * tile.parts, panel).offset(first, element), row)
        if panel.kind == "c":
            function.store(place.offset(1, panel), (-row.parts()[1]).join(row.parts()[0]))

    with function.when(across.eq(1) & count.eq(panel.lanes)):
        with function.loop(0, depth) as k:
            put(k, 0, function.load(panel, place := source.offset(k * down, element)))
            function.prefetch(place.offset(2 * panel.lanes - 1, element))  # The next panel's part of this row.
        function.give()
    whole = down.eq(1).select(depth & -side, 0)
    with function.loop(0, panel.lanes, side) as first:
        columns = [source.offset((first + j).min(count - 1) * across, element) for j in range(side)]
        with function.loop(0, whole, side) as k:
            square = [function.load(element.times(side), column.offset(k, element)) for column in columns]
            for step, row in enumerate(_transposed(square)):
                put(k + step, first, row)
        with function.loop(whole, depth) as k:
            for j, column in enumerate(columns):
                put(k, first + j, function.load(element, column.offset(k * down, element)))


def _define_kernel(module: Module, tile: _Tile) -> None:
    """kernel(left, its strides, packed panel, depth, result, its strides, rows, columns, adding)"""
    function = module.function("kernel", None, [PTR, I64, I64, PTR, I64, PTR, I64, I64, I64, I64, I64])
    left, down, across, packed, depth, result, result_down, result_across, count, columns, adding = function.parameters
    element, floats, real = tile.element, tile.floats, tile.floats.times(1)
    spill, done = function.stack(floats, tile.rows, 64), function.variable(I64, 0)
    is_plain = columns.eq(tile.panel.lanes) & result_across.eq(1)

    def write(places: Sequence[Operand], values: Sequence[Operand]) -> None:
        with function.when(adding.eq(0)):
            for place, value in zip(places, values, strict=True):
                function.store(place, value)
        with function.when(adding.ne(0)):
            for place, value in zip(places, values, strict=True):
                function.store(place, function.load(value.type, place) + value)

    def multiply(first: Operand, height: int) -> None:
        # Rows beyond the last repeat it, and are not written.
        rows = [left.offset((first + i).min(count - 1) * down, element) for i in range(height)]
        totals, start = [function.variable(floats, 0) for _ in rows], result.offset(first * result_down, element)
        for below in range(height):
            function.prefetch(start.offset(result_down * below + tile.panel.lanes - 1, element))
        with function.loop(0, depth) as k:
            for part in range(tile.parts):
                right = function.load(floats, packed.offset(k * tile.parts + part, floats))
                for row, total in zip(rows, totals, strict=True):
                    factor = function.load(real, row.offset(k * across, element).offset(part, real))
                    total.set(right.intrinsic("fmuladd", factor, total.get()))
        values = [total.get() for total in totals]
        done.set(first + height)
        with function.when(is_plain & (first + height <= count)):
            write([start.offset(result_down * i, element) for i in range(height)], values)
            function.jump("written")
        for below, value in enumerate(values):
            function.store(spill.offset(below, floats), value)
        with function.loop(0, (count - first).min(height)) as i:
            line, sums = start.offset(i * result_down, element), spill.offset(i, floats)
            with function.when(is_plain):
                write([line], [function.load(floats, sums)])
            with function.when(~is_plain), function.loop(0, columns) as j:
                term = function.load(real.times(tile.parts), sums.offset(j, element))
                write([line.offset(j * result_across, element)], [term])
        function.jump("written")

    short = 2 * tile.rows // 3
    with function.forever() as end:
        rest = count - (first := done.get())
        function.jump(end, rest <= 0)
        with function.when((rest <= short) | ((rest > tile.rows) & (rest <= 2 * short))):
            multiply(first, short)
        multiply(first, tile.rows)
        function.label("written")


def _run_tasks(first: Operand, last: Operand, job: _Job, tile: _Tile) -> None:
    """Each task is a block of one result matrix."""
    function, panel, element, most = function_of(first), tile.panel, tile.element, _DEPTH // tile.parts
    packed, run = function.stack(panel, _DEPTH, 64), function.stack(panel, _MOST_ROWS, 64)
    wide, tall = _pieces(job.columns, job.width), _pieces(job.rows, job.height)
    # Columns that are a multiple of many cache lines apart would evict each other, so those are copied, if memory
    # allows.
    block, size = function.variable(PTR, 0), element.bits // 8
    with function.when(job.left.down.eq(1) & (job.left.across * size & 511).eq(0) & (job.width >= 3 * panel.lanes)):
        block.set(function.call("memory.optional", PTR, function.operand(_MOST_ROWS * most * size, I64)))
    copy = block.get()
    with function.loop(first, last) as task:
        column, row, matrix = task % wide * job.width, task / wide % tall * job.height, task / wide / tall

        def at(m: Matrix, i: Operand, j: Operand) -> Operand:
            first = matrix / job.batches * m.outer + matrix % job.batches * m.batch
            return m.start.offset(first + i * m.down + j * m.across, element)

        inner = job.slab.eq(0).select(job.inner, job.slab.min(job.inner - matrix * job.slab))
        rows, stop = (job.rows - row).min(job.height), (column + job.width).min(job.columns)

        def multiply(left: Sequence[Operand], k: Operand, j: Operand, to: Sequence[Operand], adding: Operand) -> None:
            depth, columns = (inner - k).min(most), (job.columns - j).min(panel.lanes)
            function.run("pack", packed, at(job.right, k, j), *job.right[3:], depth, columns)
            function.run("kernel", *left, packed, depth, *to, rows, columns, adding)

        # With an empty inner axis there is still one pass, which writes zeros.
        with function.loop(0, inner.max(1).min(_RUN), most) as k:
            with function.when(copy.ne(0)), function.loop(0, (inner - k).min(most)) as step:
                function.copy(copy.offset(step * _MOST_ROWS, element), at(job.left, row, k + step), rows * size)
            left = (
                copy.ne(0).select(copy, at(job.left, row, k)),
                job.left.down,
                copy.ne(0).select(_MOST_ROWS, job.left.across),
            )
            with function.loop(column, stop, panel.lanes) as j:
                multiply(left, k, j, (at(job.result, row, j), *job.result[3:]), k)
        with function.loop(_RUN, inner, _RUN) as start, function.loop(column, stop, panel.lanes) as j:
            with function.loop(start, (start + _RUN).min(inner), most) as k:
                totals = run, function.operand(panel.lanes, I64), function.operand(1, I64)
                multiply((at(job.left, row, k), *job.left[3:]), k, j, totals, k - start)
            with function.loop(0, rows) as i, function.loop(0, (job.columns - j).min(panel.lanes)) as lane:
                place, term = at(job.result, row + i, j + lane), run.offset(i, panel).offset(lane, element)
                parts = panel.part.times(tile.parts)
                function.store(place, function.load(parts, place) + function.load(parts, term))
    function.run("memory.discard", copy)


def _share(job: _Job, tile: _Tile) -> None:
    """Cut the results into tasks. That changes no sum, so it changes no bit, and may depend on the threads."""
    function, matrices = function_of(job.rows), job.outers * job.batches
    work = matrices * job.rows * job.columns * job.inner.min(_CHUNK_WORK) * tile.parts**2
    threads = function.call("pool.threads", I64)
    wanted = threads.eq(1).select(threads, (work / _CHUNK_WORK).max(1).min(_TASKS_PER_THREAD * threads))
    # Tasks side by side each read the left factor, and those above each other each pack the right. So keep them square.
    each, least = _pieces(wanted, matrices), _pieces(job.rows, _MOST_ROWS)
    tall = (each * job.rows).to(F64) / job.columns.to(F64)
    across = _pieces(each, tall.intrinsic("sqrt").to(I64).min(each).max(least))
    width = _pieces(_pieces(job.columns, across), tile.panel.lanes) * tile.panel.lanes
    wide = _pieces(job.columns, width)
    height = _pieces(_pieces(job.rows, _pieces(each, wide).max(least)), tile.rows) * tile.rows
    tasks, job = matrices * _pieces(job.rows, height) * wide, job._replace(height=height, width=width)
    pool.share(tasks, wanted, functools.partial(_run_tasks, tile=tile), job)


def _add_slabs(first: Operand, stop: Operand, job: _Job, partial: Matrix, slabs: Operand, tile: _Tile) -> None:
    function, parts = function_of(first), tile.panel.part.times(tile.parts)
    total = function.variable(F64.times(tile.parts))
    with function.loop(first, stop) as i, function.loop(0, job.columns) as j:
        total.set(-0.0)
        with function.loop(0, slabs) as slab:
            place = partial.start.offset(slab * partial.batch + i * partial.down + j, tile.element)
            total.set(total.get() + function.load(parts, place).to(F64))
        result = job.result
        function.store(result.start.offset(i * result.down + j * result.across, tile.element), total.get().to(parts))


def _define_run(module: Module, tile: _Tile) -> None:
    """run(status, words). One small result of long sums has too few tasks, so it becomes a batch of shorter sums."""
    function, size = module.function("run", None, [PTR, PTR]), len(Matrix._fields)
    (report, given), types = function.parameters, [PTR, *[I64] * (size - 1)] * 3 + [I64] * 5
    words = [function.load(type, given.offset(k, I64)) for k, type in enumerate(types)]
    left, right, result = (Matrix(*words[start : start + size]) for start in range(0, 3 * size, size))
    outers, batches, rows, inner, columns = words[3 * size :]
    zero, one = function.operand(0, I64), function.operand(1, I64)
    job = _Job(left, right, result, outers, batches, rows, inner, columns, zero, zero, zero)
    with function.when(((matrices := outers * batches) * (area := rows * columns)).eq(0)):
        function.give()
    slabs = (inner / _LEAST_SLAB).min(_MOST_PARTIALS / area.max(1))
    with function.when(matrices.ne(1) | (slabs < 2)):
        _share(job, tile)
        function.give()
    slabs = _pieces(inner, depth := _pieces(_pieces(inner, slabs.max(1)), _DEPTH) * _DEPTH)
    with memory.scratch(report, slabs * area, tile.element) as block:
        partial = Matrix(block, zero, area, columns, one)
        sides = left._replace(batch=depth * left.across), right._replace(batch=depth * right.down)
        _share(_Job(*sides, partial, one, slabs, rows, inner, columns, depth, zero, zero), tile)
        pool.share(rows, slabs * area / _CHUNK_SUMS, functools.partial(_add_slabs, tile=tile), job, partial, slabs)


def definition(element: Type, target: Target) -> Module:
    """Three quarters of the registers hold totals."""
    module = Module()
    tile = _Tile(element.times(2 * 8 * target.register_bytes // element.bits), 3 * target.registers // 8)
    for define in (_define_pack, _define_kernel, _define_run):
        define(module, tile)
    return module


def most_scratch(rows: Dim, inner: Dim, columns: Dim) -> Dim:
    """In elements."""
    return minimum(floordiv(inner, _LEAST_SLAB) * rows * columns, _MOST_PARTIALS)


def call(status: Operand, element: Type, left: Matrix, right: Matrix, result: Matrix, sizes: list[Operand]) -> None:
    """Emit `result = left @ right`. The sizes are those of the two batch axes, the rows, the sum and the columns."""
    function = function_of(status)
    function.run(f"product.{element.kind}{element.bits}", status, function.pack([*left, *right, *result, *sizes]))
