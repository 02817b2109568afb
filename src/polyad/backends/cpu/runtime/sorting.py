"""A stable argsort of rows, compiled once for each dtype and shared by all programs.

Each element becomes a signed 64-bit *key* with the same order. A short row is ranked by comparing all pairs
of keys, in vectors and without a branch. A long one is split into buckets by the leading bits of each key's
distance from the least, and large buckets are split again; one insertion sort then finishes the small ones.
The time is linear whatever the input, since each split uses up some of the 64 bits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from polyad.backends.cpu.llvm.builder import Function, Module, function_of
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, U8, Operand, Type
from polyad.backends.cpu.runtime import pool
from polyad.core import dtypes
from polyad.ir.expressions import DType
from polyad.primitives.bits import fraction_bits

_GREATEST = 2**63 - 1
# An item is a key and the position that it came from.
_ITEM, _ITEM_BYTES = I64.times(2), 16
SCRATCH_PER_ELEMENT = 2 * _ITEM_BYTES
# Ranking all pairs beats splitting up to this length, on AVX2.
_LONGEST_RANKED, _LANES = 64, 4
# Buckets up to this size are left to the insertion sort.
_LARGEST_LEFT = 24
# The counts of a split take 8 KiB of stack, and splits nest at most 13 deep.
_MOST_DIGIT_BITS = 10
# A row with this many elements for each one that is wanted is thinned out first.
_THINNING_RATIO = 16
# Some 40 microseconds of sorting, which pays for a thread.
_CHUNK_ELEMENTS = 4096


_KeyAt = Callable[[Operand], Operand]


class _Job(NamedTuple):
    """The words that a chunk of rows is sorted from. `flip` is -1 for descending order, and otherwise 0."""

    status: Operand
    elements: Operand
    order: Operand
    rows: Operand
    length: Operand
    wanted: Operand
    flip: Operand


def call(status: Operand, x: Operand, order: Operand, dtype: DType, sizes: Sequence[Operand], descending: bool) -> None:
    """Emit the call. The sizes are the number of rows, their length, and how much of each order is wanted."""
    function, (rows, length, wanted) = function_of(status), sizes
    words = function.pack(_Job(status, x, order, rows, length, wanted, function.operand(-descending, I64)))
    with function.when((wanted > 0) & (wanted <= length)):
        function.run(f"sort.{dtype.name}", words)


def _key(function: Function, row: Operand, position: Operand, dtype: DType) -> Operand:
    stored = Type("i" if dtypes.kind(dtype) in "if" else "u", 8 * dtype.itemsize)
    bits = function.load(stored, row.offset(position, stored)).to(I64)
    if dtypes.kind(dtype) != "f":
        return bits ^ ~_GREATEST if dtype == np.uint64 else bits
    # A float's bits are its sign and its magnitude, in which NaNs lie beyond infinity.
    magnitude, sign = bits & (1 << stored.bits - 1) - 1, bits >> 63
    infinity = (1 << stored.bits - 1) - (1 << fraction_bits(dtype))
    return (magnitude.min(infinity + 1) ^ (negative := sign & (magnitude - infinity - 1 >> 63))) - negative


def _bit_length(function: Function, x: Operand) -> Operand:
    return 64 - function.call("llvm.ctlz.i64", I64, x, function.operand(0, BOOL), pure=True)


def _define_split(module: Module) -> None:
    """split(items, spare, length, wanted): order the first `wanted` items, but for runs of a few."""
    function = module.function("split", None, [PTR, PTR, I64, I64])
    items, spare, length, wanted = function.parameters

    def key_at(position: Operand) -> Operand:
        return function.load(I64, items.offset(position, _ITEM))

    low, high = function.variable(I64, _GREATEST), function.variable(I64, ~_GREATEST)
    with function.loop(0, length) as position:
        key = key_at(position)
        low.set(low.get().intrinsic("smin", key))
        high.set(high.get().intrinsic("smax", key))
    least = low.get()
    span = high.get() - least
    with function.when(span.eq(0)):
        function.give()
    shift = (_bit_length(function, span) - _bit_length(function, length).min(_MOST_DIGIT_BITS)).max(0)

    def bucket_of(distance: Operand) -> Operand:
        return (distance.view("u") >> shift.view("u")).view("i")

    def advance(bucket: Operand) -> Operand:
        place = cursors.offset(bucket, I64)
        before = function.load(I64, place)
        function.store(place, before + 1)
        return before

    # A bucket's cursor holds its size, then its start, and once it is filled its end.
    cursors, buckets = function.stack(I64, 1 << _MOST_DIGIT_BITS), bucket_of(span) + 1
    function.run("llvm.memset.p0.i64", cursors, function.operand(0, U8), buckets * 8, function.operand(0, BOOL))
    with function.loop(0, length) as position:
        advance(bucket_of(key_at(position) - least))
    start = function.variable(I64, 0)
    with function.loop(0, buckets) as bucket:
        size = function.load(I64, cursors.offset(bucket, I64))
        function.store(cursors.offset(bucket, I64), start.get())
        start.set(start.get() + size)
    with function.loop(0, length) as position:
        item = function.load(_ITEM, items.offset(position, _ITEM))
        function.store(spare.offset(advance(bucket_of(key_at(position) - least)), _ITEM), item)
    function.copy(items, spare, length * _ITEM_BYTES)
    start.set(0)
    with function.loop(0, buckets) as bucket:
        first, end = start.get(), function.load(I64, cursors.offset(bucket, I64))
        with function.when((end - first > _LARGEST_LEFT) & (first < wanted)):
            function.run("split", items.offset(first, _ITEM), spare, end - first, wanted - first)
        start.set(end)


def _insertion_sort(function: Function, items: Operand, length: Operand) -> None:
    with function.loop(1, length) as position:
        item = function.load(_ITEM, items.offset(position, _ITEM))
        key, hole = function.load(I64, items.offset(position, _ITEM)), function.variable(I64, position)
        with function.forever() as end:
            before = items.offset(hole.get() - 1, _ITEM)
            function.jump(end, function.load(I64, before) <= key)
            function.store(before.offset(1, _ITEM), function.load(_ITEM, before))
            hole.set(hole.get() - 1)
            function.jump(end, hole.get().eq(0))
        function.store(items.offset(hole.get(), _ITEM), item)


def _rank_row(function: Function, job: _Job, key_at: _KeyAt, order: Operand) -> None:
    """An element's place is the number of those that come before it."""
    wide = I64.times(_LANES)
    keys, ranks, positions = (function.stack(I64, _LONGEST_RANKED, align=64) for _ in range(3))
    function.store(keys.offset(job.length - 1 & -_LANES, I64), function.operand(0, wide))
    with function.loop(0, job.length) as position:
        function.store(keys.offset(position, I64), key_at(position))
    with function.loop(0, job.length, _LANES) as first:
        own, rank = function.load(wide, keys.offset(first, I64)), function.variable(wide, 0)
        lanes = function.literal(I64, range(_LANES)) + first
        with function.loop(0, job.length) as position:
            other = function.load(I64, keys.offset(position, I64))
            rank.set(rank.get() + ((own > other) | (own.eq(other) & (lanes > position))).to(I64))
        function.store(ranks.offset(first, I64), rank.get())
    with function.loop(0, job.length) as position:
        function.store(positions.offset(function.load(I64, ranks.offset(position, I64)), I64), position)
    with function.loop(0, job.wanted) as place:
        function.store(order.offset(place, I64), function.load(I64, positions.offset(place, I64)))


def _bound_on_wanted(function: Function, job: _Job, key_at: _KeyAt) -> Operand:
    """A key that no wanted element exceeds: the greatest of the minima of that many parts of the row."""
    bound, part = function.variable(I64, _GREATEST), job.length / job.wanted.max(1)
    with function.when(part >= _THINNING_RATIO):
        bound.set(~_GREATEST)
        with function.loop(0, job.wanted) as number:
            least = function.variable(I64, _GREATEST)
            with function.loop(number * part, (number + 1) * part) as position:
                least.set(least.get().intrinsic("smin", key_at(position)))
            bound.set(bound.get().max(least.get()))
    return bound.get()


def _split_row(function: Function, job: _Job, key_at: _KeyAt, order: Operand, items: Operand) -> None:
    bound, kept = _bound_on_wanted(function, job, key_at), function.variable(I64, 0)
    with function.loop(0, job.length) as position:
        key, item = key_at(position), items.offset(kept.get(), _ITEM)
        function.store(item, key)
        function.store(item.offset(1, I64), position)
        kept.set(kept.get() + (key <= bound).to(I64))
    length = kept.get()
    with function.when(length > _LARGEST_LEFT):
        function.run("split", items, items.offset(length, _ITEM), length, job.wanted)
    _insertion_sort(function, items, length.min(job.wanted + _LARGEST_LEFT))
    with function.loop(0, job.wanted) as place:
        function.store(order.offset(place, I64), function.load(I64, items.offset(place * 2 + 1, I64)))


def _load_job(function: Function) -> _Job:
    words = function.parameters[0]
    types = [PTR] * 3 + [I64] * (len(_Job._fields) - 3)
    return _Job(*(function.load(type, words.offset(k, I64)) for k, type in enumerate(types)))


def _sort_rows(first: Operand, last: Operand, job: _Job, dtype: DType) -> None:
    function = function_of(first)

    def keys_and_order(row: Operand) -> tuple[_KeyAt, Operand]:
        elements = job.elements.offset(row * job.length * dtype.itemsize)
        return lambda k: _key(function, elements, k, dtype) ^ job.flip, job.order.offset(row * job.wanted, I64)

    with function.when(job.length <= _LONGEST_RANKED):
        with function.loop(first, last) as row:
            _rank_row(function, job, *keys_and_order(row))
        function.give()
    with function.when(first < last):
        size = job.length * SCRATCH_PER_ELEMENT
        null = function.operand(0, PTR)
        items = function.call("memory.reserve", PTR, null, size, job.status, null)
        with function.when(items.ne(0)), function.loop(first, last) as row:
            _split_row(function, job, *keys_and_order(row), items)
        function.run("memory.release", items)


def definition(dtype: DType) -> Module:
    module = Module()
    _define_split(module)
    job = _load_job(module.function("argsort", None, [PTR]))
    pool.share(job.rows, job.rows * job.length / _CHUNK_ELEMENTS, functools.partial(_sort_rows, dtype=dtype), job)
    return module
