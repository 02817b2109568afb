"""The primitives that StableHLO has operations for, where index notation would be a loop or a library call."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyad.backends.special import WITHOUT_SCIPY
from polyad.backends.xla import algorithms, convolutions, factorisations, fourier, sorting
from polyad.backends.xla.builder import Op, Type, integers
from polyad.backends.xla.fields import Fields
from polyad.backends.xla.updates import combiner
from polyad.custom.rules import WithRules
from polyad.ir.expressions import INT64, constant, index_variable
from polyad.ir.tensors import Fail, HostCall, Routine, Tensor, declare, identity_of, perform, reduce
from polyad.linalg.base import Lapack
from polyad.linalg.sparse_orders import CountingOrder
from polyad.linalg.sparse_products import SparseProduct
from polyad.primitives.combiners import working_dtype
from polyad.primitives.cumulative import Cumulative, Recurrence
from polyad.primitives.fourier import Fft
from polyad.primitives.gather import Scatter
from polyad.primitives.markers import MetNan, Watched
from polyad.primitives.products import Contract
from polyad.primitives.randomness import UINT64, FreshKey
from polyad.primitives.reductions import Reduce
from polyad.primitives.support import replaced

# A narrow scatter-add widens its whole array, unless that has this many elements for each term.
_MOST_CONVERTED = 10_000


def _fresh_key(primitive: FreshKey, *_: Tensor) -> Tensor:
    return perform(HostCall([], [Tensor((2,), UINT64)], lambda *_: [primitive.evaluate()], ordered=True))[0]


def _watched(_: Watched, x: Tensor) -> Tensor:
    has_nan = reduce("or", (), x.shape, lambda _, r: x[r].compare("ne", x[r]))
    perform(Fail([has_nan, declare((), INT64, constant(0, INT64))], [], MetNan, ()))
    return x


LOWERINGS: dict[type, Callable[..., Any]] = {
    **dict.fromkeys((Reduce, Contract), lambda primitive, *operands: primitive.lower(*operands, drifts=False)),
    Scatter: lambda primitive, *operands: primitive.lower(*operands, most_converted=_MOST_CONVERTED),
}
LOWERINGS |= {Cumulative: algorithms.as_routine, Recurrence: algorithms.recurrence, Watched: _watched}
LOWERINGS |= {Fft: fourier.lower, Lapack: factorisations.lower, FreshKey: _fresh_key, **WITHOUT_SCIPY}
LOWERINGS |= dict.fromkeys((CountingOrder, SparseProduct), WithRules.lower)


def _beyond(fields: Fields, x: Op, tensor: Tensor, axis: int) -> Op:
    """Where an array has padding along one axis."""
    position = index_variable("position", tensor.shape[axis])
    outside = fields.apply("ge", fields.index(position), fields.index(position.extent))
    return fields.b.broadcast(outside.op, x.shape, [axis])


def _cumulative(fields: Fields, step: Routine, x: Op) -> Op:
    b, (primitive,), (tensor,) = fields.b, step.options, step.operands
    axis, rank, length = primitive.axis, len(x.shape), x.shape[primitive.axis]
    dtype = working_dtype(primitive.combine, x.dtype, tensor.shape[axis])
    identity = fields.value(identity_of(primitive.combine, dtype)).op
    terms = b.op("select", _beyond(fields, x, tensor, axis), b.broadcast(identity, x.shape, ()), b.convert(x, dtype))
    if primitive.exclusive:  # Shifted apart from the window, or XLA would not see a running total, and take n*n steps.
        low, high = (integers(replaced([0] * rank, axis, -k if primitive.reverse else k)) for k in (1, -1))
        shift = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": integers([0] * rank)}
        terms = b.emit("pad", [terms, identity], [terms.type], (), **shift)[0]
    edges = [length - 1, 0][:: -1 if primitive.reverse else 1]
    padding = [list(pair) for pair in replaced([(0, 0)] * rank, axis, tuple(edges))]
    attributes = {"window_dimensions": integers(replaced([1] * rank, axis, length))}
    attributes["padding"] = f"dense<{padding}> : tensor<{rank}x2xi64>"
    region = combiner(b, primitive.combine, dtype)
    return b.convert(b.emit("reduce_window", [terms, identity], [terms.type], [region], **attributes)[0], x.dtype)


def _pooled(fields: Fields, step: Routine, x: Op) -> Op:
    b, (options,), type = fields.b, step.options, fields.type_of(step.results[0])
    others = type.shape[: -len(options.sizes)]
    x = b.resized(x, others + convolutions.span(options, type.shape[len(others) :], options.sizes))
    rows = {"dimensions": options.sizes, "strides": options.strides, "dilations": options.dilations}
    attributes = {f"window_{name}": integers((1,) * len(others) + row) for name, row in rows.items()}
    x = b.convert(x, dtype := working_dtype(options.combine, x.dtype, math.prod(options.sizes)))
    identity, region = fields.value(identity_of(options.combine, dtype)).op, combiner(b, options.combine, dtype)
    return b.convert(
        b.emit("reduce_window", [x, identity], [Type(type.shape, dtype)], [region], **attributes)[0], type.dtype
    )


def _constant(fields: Fields, step: Routine) -> Op:
    (result,) = step.results
    data = np.frombuffer(step.options[0], result.dtype)
    return fields.b.constant(data.reshape(fields.padded(result.shape)), result.dtype)


_ROUTINES: dict[str, Callable[..., Op]] = {
    "argsort": sorting.argsort,
    "constant": _constant,
    "convolution": convolutions.run,
    "cumulative": _cumulative,
    "fft": fourier.run,
    "pooling": _pooled,
}


def on_host(step: Routine, platform: str) -> HostCall | None:
    """A call of SciPy, for a factorisation that the platform has no library for."""
    if step.name in _ROUTINES or factorisations.has_library(platform, step):
        return None
    return HostCall(step.operands, step.results, lambda arrays, _: step.options[0].evaluate(*arrays), ordered=False)


def run(fields: Fields, step: Routine, platform: str) -> list[Op]:
    if step.name not in _ROUTINES:
        return factorisations.run(fields, step, platform)
    operands, (shape, dtype) = [fields.arrays[tensor] for tensor in step.operands], fields.type_of(step.results[0])
    if 0 in shape or any(0 in x.shape for x in operands):
        return [fields.b.constant(0, dtype, shape)]
    return [_ROUTINES[step.name](fields, step, *operands)]
