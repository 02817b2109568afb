"""The order that sorts each row.

Every element becomes an unsigned integer in the same order. That settles NaN, signed zeros, the direction and the
padding at once, and leaves the plain comparison for which a GPU has a radix sort.
"""

from __future__ import annotations

import numpy as np

from polyad.backends.xla.builder import Builder, Op
from polyad.backends.xla.fields import Fields
from polyad.backends.xla.maths import Term
from polyad.core import dtypes
from polyad.ir.tensors import Routine
from polyad.primitives.bits import unsigned
from polyad.primitives.randomness import UINT32, UINT64

# Up to so many of the first elements are picked one by one, from rows that are so many times as long.
_MOST_PICKED, _LEAST_RATIO = 16, 8


def _keys(x: Term) -> Term:
    """NaN is the largest, and -0.0 equals 0.0."""
    kind, word = dtypes.kind(x.op.dtype), unsigned(x.op.dtype)
    if kind in "bu":
        return x.to(word)
    bits, sign = x.call("bitcast_convert", dtype=word), 1 << 8 * word.itemsize - 1
    if kind == "i":
        return bits.call("xor", sign)
    ordered = bits.compare("GT", sign).select(bits.call("not"), bits.call("or", sign))
    return x.compare("NE", x).select(np.iinfo(word).max, ordered)


def _picked(b: Builder, keys: Term, positions: Term, count: int) -> Op:
    """The positions of the least keys. Both are complemented, so that zero can stand for one that has been taken."""
    *batch, _ = shape = keys.op.shape
    keys, positions, slots = keys.call("not"), positions.call("not"), b.iota((*batch, count), len(batch))

    def largest(x: Term, among: Term) -> Op:
        return b.reduce("maximum", b.select(among.op, x.op, 0), [-1])

    def equals(x: Term, of_each_row: Op) -> Term:
        return x.compare("EQ", Term(b, b.broadcast(of_each_row, shape, range(len(batch)))))

    def pick(turn: Op, waiting: Op, found: Op) -> list[Op]:
        left = Term(b, waiting)
        first = largest(positions, left.call("and", equals(keys, largest(keys, left))))
        is_its_slot = b.compare("EQ", slots, b.broadcast(turn, slots.shape, ()))
        found = b.select(is_its_slot, b.broadcast(b.op("not", first), slots.shape, range(len(batch))), found)
        return [left.call("and", equals(positions, first).call("not")).op, found]

    start = b.constant(True, dtypes.BOOL, shape), b.constant(0, positions.op.dtype, slots.shape)
    return b.repeat(count, pick, start)[1]


def argsort(fields: Fields, step: Routine, x: Op) -> Op:
    """Padding has the largest key, and stays behind its equals."""
    b, (descending,), length = fields.b, step.options, x.shape[-1]
    keys, count = _keys(Term(b, x)), fields.type_of(step.results[0]).shape[-1]
    keys = keys.call("not") if descending else keys
    if x.shape != step.operands[0].shape:
        keys = Term(b, b.select(fields.inside(x.shape, step.operands[0].shape), keys.op, np.iinfo(keys.op.dtype).max))
    positions = Term(b, b.iota(x.shape, len(x.shape) - 1)).to(UINT32 if length < 1 << 32 else UINT64)
    if count <= min(_MOST_PICKED, length // _LEAST_RATIO):
        return b.convert(_picked(b, keys, positions, count), dtypes.INT64)
    return b.convert(b.sort(keys.op, positions.op)[1], dtypes.INT64)
