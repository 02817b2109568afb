"""Fourier transforms. XLA has them over one to three axes of fixed lengths.

One of a symbolic length n is a convolution, which can be padded (Bluestein, 1970). With c[k] = exp(-pi i k**2 / n),

    sum of x[j] exp(-2 pi i j k / n) = c[k] * sum of (x[j] c[j]) conj(c[k - j]).
"""

from __future__ import annotations

import math

import numpy as np

from polyad.backends.xla.algorithms import as_routine, lowered
from polyad.backends.xla.builder import Builder, Op, Sizes, integers
from polyad.backends.xla.fields import Fields
from polyad.backends.xla.maths import Term
from polyad.core import dtypes
from polyad.core.values import Value
from polyad.ir.expressions import Expr, apply, convert, holds, select
from polyad.ir.tensors import Routine, Tensor, compute
from polyad.primitives.fourier import Fft, half_spectrum
from polyad.primitives.support import replaced
from polyad.primitives.views import ints, move_axis
from polyad.shapes.atoms import minimum
from polyad.shapes.polynomial import Shape

_MOST_AXES = 3


def lower(primitive: Fft, x: Tensor) -> Tensor:
    lengths, inverse = primitive.lengths, primitive.inverse
    if len(lengths) <= _MOST_AXES and all(isinstance(length, int) for length in lengths):
        return as_routine(primitive, x)
    if len(lengths) > 1:
        return lowered(lambda x: [_by_axes(primitive, x)], [x])[0]
    whole, (n,), batch = Fft(lengths, inverse, real=False), lengths, x.shape[:-1]
    if not primitive.real:
        return as_routine(whole, x)
    if not inverse:
        y = as_routine(whole, compute(x.shape, lambda i: convert(x[i], np.promote_types(x.dtype, np.complex64))))
        return compute(batch + half_spectrum(lengths), y.__getitem__)

    def mirrored(i: Shape) -> Expr:
        element = x[(*i[:-1], minimum(i[-1], n - i[-1]))]
        return select(holds(n - 2 * i[-1]), element, apply("conj", element))

    y = as_routine(whole, compute(batch + lengths, mirrored))
    return compute(y.shape, lambda i: apply("real", y[i], dtype=dtypes.real_part(x.dtype)))


def _by_axes(primitive: Fft, x: Value) -> Value:
    """In an order that has the real axis at the end that is real."""
    last, steps = x.ndim - 1, list(enumerate(primitive.lengths, x.ndim - len(primitive.lengths)))
    for axis, length in steps if primitive.inverse else reversed(steps):
        along_last = Fft((length,), primitive.inverse, primitive.real and axis == last)
        x = move_axis(along_last(move_axis(x, axis, last)), last, axis)
    return x


def _transform(b: Builder, x: Op, kind: str) -> Op:
    return b.op("fft", x, fft_type=f"#stablehlo<fft_type {kind}>", fft_length=integers(x.shape[-1:]))


def _by_convolution(b: Builder, x: Op, n: Op, inverse: bool) -> Op:
    """The angles are reduced as integers, so they are exact however long the signal is."""
    length, last = 1 << (2 * x.shape[-1] - 1).bit_length(), len(x.shape) - 1
    up, n = b.iota((length,), 0), b.broadcast(n, (length,), ())
    k = b.op("minimum", up, b.op("subtract", b.like(up, length), up))
    steps = b.op("remainder", b.op("multiply", k, k), b.op("add", n, n))
    steps, count = b.convert(steps, dtypes.FLOAT64), b.convert(n, dtypes.FLOAT64)
    angle = b.op("multiply", b.op("divide", steps, count), b.like(count, math.pi if inverse else -math.pi))
    parts = (b.convert(b.op(name, angle), dtypes.real_part(x.dtype)) for name in ("cosine", "sine"))
    chirp = b.select(b.compare("LT", k, n), b.op("complex", *parts, dtype=x.dtype), 0)

    def times(y: Op, row: Op) -> Op:
        return b.op("multiply", y, b.broadcast(b.resized(row, y.shape[-1:]), y.shape, [last]))

    spectrum = _transform(b, b.resized(times(x, chirp), (*x.shape[:-1], length)), "FFT")
    y = _transform(b, times(spectrum, _transform(b, b.op("chlo.conj", chirp), "FFT")), "IFFT")
    y = times(b.resized(y, x.shape), chirp)
    return times(y, b.convert(b.op("divide", b.like(count, 1), count), x.dtype)) if inverse else y


def _with_hermitian_edges(b: Builder, x: Op, lengths: Sizes) -> Op:
    """Half a spectrum with the same real signal, in which the frequencies that are there twice agree.

    Those are the first along the last axis, and the last if its length is even. NumPy drops what differs between
    them, but cuFFT takes it that nothing does.
    """
    last, plane = len(x.shape) - 1, (*x.shape[:-1], 1)
    for edge in [0] if lengths[-1] % 2 else [0, lengths[-1] // 2]:
        own = opposite = b.window(x, (*[0] * last, edge), plane)
        for axis in range(last + 1 - len(lengths), last):  # From the frequency k to -k.
            twice = b.concatenate([b.op("reverse", opposite, dimensions=integers([axis]))] * 2, axis)
            opposite = b.window(twice, replaced([0] * len(plane), axis, plane[axis] - 1), plane)
        (re, im), (other_re, other_im) = ([Term(b, z).part(p) * 0.5 for p in ("real", "imag")] for z in (own, opposite))
        mean = b.broadcast((re + other_re).join(im - other_im).op, x.shape, range(len(plane)))
        x = b.select(Term(b, b.iota(x.shape, last)).compare("EQ", edge).op, mean, x)
    return x


def run(fields: Fields, step: Routine, x: Op) -> Op:
    b, (primitive,), (result,) = fields.b, step.options, step.results
    kind = f"{'I' * primitive.inverse}{'R' * primitive.real}FFT"
    if isinstance(length := primitive.lengths[-1], int):
        x = _with_hermitian_edges(b, x, ints(primitive.lengths)) if kind == "IRFFT" else x
        attributes = {"fft_type": f"#stablehlo<fft_type {kind}>", "fft_length": integers(primitive.lengths)}
        return b.emit("fft", [x], [fields.type_of(result)], (), **attributes)[0]
    n, x = fields.index(length).op, fields.cleared(x, step.operands[0].shape)
    is_padded = b.compare("LT", n, b.like(n, x.shape[-1]))
    return b.either(is_padded, lambda: _by_convolution(b, x, n, primitive.inverse), lambda: _transform(b, x, kind))
