"""The convolutions that `windows` finds.

XLA multiplies by zeros that are not in the sum: those of our padding, and those around and between the elements of
`x` when it scatters. Beside an infinity they make a NaN, and a library that works by transforms spreads any NaN
about. So a result that has one is computed again from the finite elements alone. The other terms are counted, with
their signs and without, by more convolutions, and the counts say which results are infinite and which are NaN.

Those take long to compile, so they are left out until a NaN has been met. To the caller, `NANS` is a size that has
then outgrown its capacity of zero.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from polyad.backends.xla.builder import FULL_PRECISION, Builder, Op, Sizes, integers
from polyad.backends.xla.fields import Fields
from polyad.backends.xla.maths import Term
from polyad.backends.xla.windows import Convolution, Pooling
from polyad.core import dtypes
from polyad.ir.tensors import Node, Routine
from polyad.primitives.randomness import UINT64
from polyad.shapes.polynomial import Symbol

Convolve = Callable[[Op, Op], Op]

NANS = Symbol("nans")
_EXACT_BITS = 53


def may_spread_nans(node: Node) -> bool:
    return isinstance(node, Routine) and node.name == "convolution" and dtypes.is_inexact(node.results[0].dtype)


def has_nan(b: Builder, y: Op) -> Op:
    return b.reduce("or", b.compare("NE", y, y), range(len(y.shape)))


def _convolve(b: Builder, options: Convolution, groups: int, counts: Sizes, x: Op, w: Op) -> Op:
    """From (b, g and c, ...) and (g and f, c, ...) to (b, g and f, *counts)."""
    rank, strides = len(counts), integers(options.strides)
    spatial = ", ".join(map(str, range(rank)))
    attributes: dict[str, object] = {"window_strides": strides, "rhs_dilation": integers(options.dilations)}
    if options.scatters:
        w = b.op("reverse", w, dimensions=integers(range(2, 2 + rank)))
        margins = [[dilation * (size - 1)] * 2 for dilation, size in zip(options.dilations, w.shape[2:], strict=True)]
        attributes |= {"window_strides": integers([1] * rank), "lhs_dilation": strides}
        attributes["padding"] = f"dense<{margins}> : tensor<{rank}x2xi64>"
    attributes["dimension_numbers"] = f"#stablehlo.conv<[b, f, {spatial}]x[o, i, {spatial}]->[b, f, {spatial}]>"
    attributes |= {"feature_group_count": f"{groups} : i64", "batch_group_count": "1 : i64"}
    type = x.type._replace(shape=(x.shape[0], w.shape[0], *counts))
    return b.emit("convolution", [x, w], [type], (), precision_config=FULL_PRECISION, **attributes)[0]


def _by_counting(b: Builder, convolve: Convolve, operands: Sequence[Op], real: Sequence[Op]) -> Op:
    """A term is not finite if its x is not, or else if its w is not. Zero and NaN have no sign."""
    finite = [b.op("is_finite", v, dtype=dtypes.BOOL) for v in operands]
    signs = [b.select(b.compare("EQ", v, v), b.op("sign", v), 0) for v in operands]
    total = convolve(*(b.select(where, v, 0) for where, v in zip(finite, operands, strict=True)))

    def others(x: Op, w: Op) -> Op:
        first = convolve(b.select(finite[0], 0, x), w)
        return b.op("add", first, convolve(b.select(finite[0], x, 0), b.select(finite[1], 0, w)))

    count, signed = others(*(b.convert(where, total.dtype) for where in real)), others(*signs)
    half = b.like(count, 0.5)
    agree = b.compare("LT", b.op("subtract", count, b.op("abs", signed)), half)
    special = b.select(agree, b.op("multiply", signed, b.like(signed, math.inf)), math.nan)
    return b.select(b.compare("LT", count, half), total, b.op("add", total, special))


def _by_digits(b: Builder, convolve: Convolve, x: Op, w: Op) -> Op:
    """cuDNN has no convolution of integers. Their digits are short enough for one in float64 to be exact."""
    bits, width = (_EXACT_BITS - math.prod(w.shape[1:]).bit_length()) // 2, 8 * x.dtype.itemsize

    def digits(v: Op) -> list[tuple[int, Op]]:
        word = Term(b, v).to(UINT64)
        shifted = {place: word.call("shift_right_logical", place) for place in range(0, width, bits)}
        return [(place, high.call("and", (1 << bits) - 1).to(dtypes.FLOAT64).op) for place, high in shifted.items()]

    pairs = [(i + j, p, q) for (i, p), (j, q) in itertools.product(digits(x), digits(w)) if i + j < width]
    parts = (Term(b, convolve(p, q)).to(UINT64).call("shift_left", place) for place, p, q in pairs)
    return functools.reduce(Term.__add__, parts).to(x.dtype).op


def span(options: Convolution | Pooling, positions: Sizes, offsets: Sizes) -> Sizes:
    """The lengths that the windows cover."""
    rows = zip(options.strides, positions, options.dilations, offsets, strict=True)
    return tuple(s * (p - 1) + d * (o - 1) + 1 for s, p, d, o in rows)


def _flattened(b: Builder, x: Op, rows: int, rank: int) -> Op:
    """With two axes before the last few."""
    return b.reshape(x, (rows, math.prod(x.shape[:-rank]) // rows, *x.shape[-rank:]))


def run(fields: Fields, step: Routine, x: Op, w: Op) -> Op:
    b, (options,), type = fields.b, step.options, fields.type_of(step.results[0])
    rank, sizes = len(options.strides), iter(type.shape)
    batch, groups, filters = (math.prod(itertools.islice(sizes, count)) for count in options.counts[:3])
    counts = span(options, x.shape[-rank:], w.shape[-rank:]) if options.scatters else type.shape[-rank:]
    if not options.scatters:
        x = b.resized(x, x.shape[:-rank] + span(options, counts, w.shape[-rank:]))
    given = list(zip((x, w), step.operands, (batch, groups * filters), strict=True))
    x, w = (_flattened(b, fields.cleared(v, tensor.shape), rows, rank) for v, tensor, rows in given)
    convolve = functools.partial(_convolve, b, options, groups, counts)

    def real() -> list[Op]:
        return [_flattened(b, fields.inside(v.shape, tensor.shape), rows, rank) for v, tensor, rows in given]

    def of_floats(x: Op, w: Op) -> Op:
        x, w = (b.convert(v, dtypes.FLOAT32) if v.dtype.itemsize == 2 else v for v in (x, w))
        y = convolve(x, w)
        if not fields.capacities[NANS]:
            return y
        return b.either(has_nan(b, y), lambda: _by_counting(b, convolve, (x, w), real()), lambda: y)

    if type.dtype.kind == "c":
        part = dtypes.real_part(type.dtype)
        parts = ([b.op(name, v, dtype=part) for name in ("real", "imag")] for v in (x, w))
        rr, ri, ir, ii = itertools.starmap(of_floats, itertools.product(*parts))
        y = b.op("complex", b.op("subtract", rr, ii), b.op("add", ri, ir), dtype=type.dtype)
    elif type.dtype.kind in "iu":
        y = _by_digits(b, convolve, x, w)
    else:
        y = b.convert(of_floats(x, w), type.dtype)
    return b.reshape(y, type.shape[:-rank] + counts)
