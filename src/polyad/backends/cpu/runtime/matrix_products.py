"""Matrix products of middling size, on our own threads and with operands in any layout.

BLAS would need many of them copied first, cannot share a batch among threads, and leaves threads spinning that
fight ours. The method is the usual one. A panel of the right factor, two registers wide, is packed so that it
stays in the fastest cache, and six rows of the left factor run over it with twelve totals in registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import I64, PTR, Operand, Type
from polyad.compiler.loop_passes.parallelize import MOST_CHUNKS

_ROWS = 6
# A task has at most this many rows, and takes this much of the inner axis at a time: 240 KiB of doubles.
_MOST_ROWS, _DEPTH = 240, 128
# A longer inner axis is summed in runs of this length, or float32 drifts by 6e-5 in a million terms.
_RUN = 128 * _DEPTH
# The least multiplications that are worth a chunk, about 10 microseconds.
_CHUNK_WORK = 300_000


class Matrix(NamedTuple):
    """An address, and the strides in elements along two batch axes, the rows and the columns."""

    start: Operand
    outer: Operand
    batch: Operand
    down: Operand
    across: Operand


class _Job(NamedTuple):
    """What `run` is given, as words. The last two are for `run` to set."""

    left: Matrix
    right: Matrix
    result: Matrix
    outers: Operand
    batches: Operand
    rows: Operand
    inner: Operand
    columns: Operand
    height: Operand
    width: Operand


_WORDS = 3 * len(Matrix._fields) + len(_Job._fields) - 3


def _load(function: Function, words: Operand) -> _Job:
    size = len(Matrix._fields)
    found = [function.load(I64 if k % size or k >= 3 * size else PTR, words.offset(k, I64)) for k in range(_WORDS)]
    left, right, result = (Matrix(*found[start : start + size]) for start in range(0, 3 * size, size))
    return _Job(left, right, result, *found[3 * size :])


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


def _define_pack(module: Module, panel: Type) -> None:
    """pack(target, source, down, across, depth, columns). Lanes beyond the columns repeat the last."""
    function = module.function("pack", None, [PTR, PTR, I64, I64, I64, I64])
    target, source, down, across, depth, count = function.parameters
    element, side = panel.times(1), panel.lanes // 2
    with function.when(across.eq(1) & count.eq(panel.lanes)):
        with function.loop(0, depth) as k:
            function.store(target.offset(k, panel), function.load(panel, source.offset(k * down, element)))
        function.give()
    whole = down.eq(1).select(depth & -side, 0)
    with function.loop(0, panel.lanes, side) as first:
        columns = [source.offset((first + j).min(count - 1) * across, element) for j in range(side)]
        with function.loop(0, whole, side) as k:
            square = [function.load(element.times(side), column.offset(k, element)) for column in columns]
            for step, row in enumerate(_transposed(square)):
                function.store(target.offset(k + step, panel).offset(first, element), row)
        with function.loop(whole, depth) as k:
            for j, column in enumerate(columns):
                place = target.offset(k, panel).offset(first + j, element)
                function.store(place, function.load(element, column.offset(k * down, element)))


def _define_kernel(module: Module, panel: Type) -> None:
    """kernel(left, its strides, packed panel, depth, result, its strides, rows, columns, adding)"""
    function = module.function("kernel", None, [PTR, I64, I64, PTR, I64, PTR, I64, I64, I64, I64, I64])
    left, down, across, packed, depth, result, result_down, result_across, count, columns, adding = function.parameters
    element, spill = panel.times(1), function.stack(panel, _ROWS, 64)
    with function.loop(0, count, _ROWS) as first:
        # Rows beyond the last repeat it, and are not written.
        rows = [left.offset((first + i).min(count - 1) * down, element) for i in range(_ROWS)]
        totals = [function.variable(panel, 0) for _ in rows]
        with function.loop(0, depth) as k:
            right = function.load(panel, packed.offset(k, panel))
            for row, total in zip(rows, totals, strict=True):
                factor = function.load(element, row.offset(k * across, element))
                total.set(right.intrinsic("fmuladd", factor, total.get()))

        def write(place: Operand, value: Operand) -> None:
            with function.when(adding.eq(0)):
                function.store(place, value)
            with function.when(adding.ne(0)):
                function.store(place, function.load(value.type, place) + value)

        for i, total in enumerate(totals):
            function.store(spill.offset(i, panel), total.get())
        with function.loop(0, (count - first).min(_ROWS)) as done:
            line, values = result.offset((first + done) * result_down, element), spill.offset(done, panel)
            plain = columns.eq(panel.lanes) & result_across.eq(1)
            with function.when(plain):
                write(line, function.load(panel, values))
            with function.when(~plain), function.loop(0, columns) as j:
                write(line.offset(j * result_across, element), function.load(element, values.offset(j, element)))


def _tasks(job: _Job) -> Operand:
    return job.outers * job.batches * _pieces(job.rows, job.height) * _pieces(job.columns, job.width)


def _chunks(job: _Job) -> Operand:
    work = job.outers * job.batches * job.rows * job.columns * job.inner.min(_CHUNK_WORK)
    return (work / _CHUNK_WORK).min(_tasks(job)).min(MOST_CHUNKS).max(1)


def _define_chunk(module: Module, panel: Type) -> None:
    """chunk(job, number): some tasks, each a block of one result matrix."""
    function = module.function("chunk", None, [PTR, I64])
    job, number, element = _load(function, function.parameters[0]), function.parameters[1], panel.times(1)
    packed, tasks, chunks = function.stack(panel, _DEPTH, 64), _tasks(job), _chunks(job)
    run = function.stack(panel, _MOST_ROWS, 64)
    wide, tall = _pieces(job.columns, job.width), _pieces(job.rows, job.height)
    with function.loop(tasks * number / chunks, tasks * (number + 1) / chunks) as task:
        column, row, matrix = task % wide * job.width, task / wide % tall * job.height, task / wide / tall

        def at(m: Matrix, i: Operand, j: Operand) -> Operand:
            first = matrix / job.batches * m.outer + matrix % job.batches * m.batch
            return m.start.offset(first + i * m.down + j * m.across, element)

        rows, stop = (job.rows - row).min(job.height), (column + job.width).min(job.columns)

        def multiply(k: Operand, j: Operand, target: Sequence[Operand], adding: Operand) -> None:
            depth, columns = (job.inner - k).min(_DEPTH), (job.columns - j).min(panel.lanes)
            function.run("pack", packed, at(job.right, k, j), *job.right[3:], depth, columns)
            function.run("kernel", at(job.left, row, k), *job.left[3:], packed, depth, *target, rows, columns, adding)

        # With an empty inner axis there is still one pass, which writes zeros.
        with function.loop(0, job.inner.max(1).min(_RUN), _DEPTH) as k, function.loop(column, stop, panel.lanes) as j:
            multiply(k, j, (at(job.result, row, j), *job.result[3:]), k)
        with function.loop(_RUN, job.inner, _RUN) as start, function.loop(column, stop, panel.lanes) as j:
            with function.loop(start, (start + _RUN).min(job.inner), _DEPTH) as k:
                multiply(k, j, (run, function.operand(panel.lanes, I64), function.operand(1, I64)), k - start)
            with function.loop(0, rows) as i, function.loop(0, (job.columns - j).min(panel.lanes)) as lane:
                place, term = at(job.result, row + i, j + lane), run.offset(i, panel).offset(lane, element)
                function.store(place, function.load(element, place) + function.load(element, term))


def _define_run(module: Module, panel: Type) -> None:
    """run(job). How the work is cut up changes no sum, so it changes no bit."""
    function = module.function("run", None, [PTR])
    (words,) = function.parameters
    job = _load(function, words)
    matrices = job.outers * job.batches
    with function.when((matrices * job.rows * job.columns).eq(0)):
        function.give()
    height = _pieces(_pieces(job.rows, _pieces(job.rows, _MOST_ROWS)), _ROWS) * _ROWS
    strips = _pieces(function.operand(MOST_CHUNKS, I64), matrices * _pieces(job.rows, height))
    width = _pieces(_pieces(job.columns, strips), panel.lanes) * panel.lanes
    for position, word in enumerate((height, width), _WORDS - 2):
        function.store(words.offset(position, I64), word)
    chunks = _chunks(job._replace(height=height, width=width))
    function.run("pool.run", function.address("chunk"), words, chunks, function.operand(0, PTR))


def definition(bits: int, register_bytes: int) -> Module:
    module, panel = Module(), Type("f", bits, 2 * 8 * register_bytes // bits)
    for define in (_define_pack, _define_kernel, _define_chunk, _define_run):
        define(module, panel)
    return module


def call(function: Function, element: Type, left: Matrix, right: Matrix, result: Matrix, sizes: list[Operand]) -> None:
    """Emit `result = left @ right`. The sizes are those of the two batch axes, the rows, the sum and the columns."""
    words = function.pack([*left, *right, *result, *sizes], function.stack(I64, _WORDS))
    function.run(f"product.{element.suffix}", words)
