"""Convolutions and reductions over sliding windows.

Both read the array at `stride*position + dilation*offset`, as an operator in index notation would. A
convolution then is a matrix product of those windows with the filter, which reaches the library code for
products when it is large, and every derivative follows.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_shape, as_size
from polyad.core.types import ArrayType, same_size
from polyad.core.values import Value
from polyad.custom.compute import as_one_operator
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import index_variable
from polyad.ir.tensors import identity_of
from polyad.lax.general_reduce import reduce
from polyad.lax.operands import same_dtype, unsharded
from polyad.lax.shapes import pad, padtype_to_pads
from polyad.primitives.elementwise import convert
from polyad.primitives.gather import Gather, Scatter
from polyad.primitives.grids import index_grid
from polyad.primitives.products import Contract
from polyad.primitives.views import Broadcast, Flip, inverse, reshape, transpose, zeros
from polyad.shapes.atoms import floordiv
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import larger
from polyad.shapes.polynomial import Dim, Shape
from polyad.trees import from_values, to_values

Padding = str | Sequence[tuple[int, int]]


class ConvDimensionNumbers(NamedTuple):
    """The axes of the input and the result as (batch, feature, *spatial), and of the filter as (out, in, *spatial)."""

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


class _Axis(NamedTuple):
    """How a window slides along one axis of an array, whose elements lie `spread` apart between the padding."""

    size: Dim
    window: Dim
    stride: int
    dilation: int
    spread: int
    low: Dim
    high: Dim

    @property
    def positions(self) -> Dim:
        room = self.low + _span(self.size, self.spread) + self.high - _span(self.window, self.dilation)
        return larger(floordiv(room, self.stride) + 1, 0)


def _span(size: Dim, step: int) -> Dim:
    return size if step == 1 else size + (step - 1) * larger(size - 1, 0)


def _steps(who: str, name: str, steps: Sequence[int] | None, count: int) -> tuple[int, ...]:
    found = (1,) * count if steps is None else tuple(map(operator.index, steps))
    if len(found) != count or min(found, default=1) < 1:
        raise ValueError(f"{who}: {name} takes a positive integer for each of {count} axes, but is {steps}")
    return found


def sliding_axes(who: str, shape: Shape, window: Shape, padding: Padding, **steps: Sequence[int] | None) -> list[_Axis]:
    strides, dilations, spreads = (_steps(who, name, given, len(shape)) for name, given in steps.items())
    if isinstance(padding, str):
        spans = [as_size(_span(size, dilation)) for size, dilation in zip(window, dilations, strict=True)]
        padding = padtype_to_pads(list(map(as_size, shape)), spans, strides, padding)
    if len(padding) != len(shape) or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in padding):
        raise ValueError(f"{who}: padding is a string, or (low, high) for each of {len(shape)} axes, not {padding}")
    columns = zip(shape, window, strides, dilations, spreads, padding, strict=True)
    return [_Axis(*rest, as_dim(low), as_dim(high)) for *rest, (low, high) in columns]  # type: ignore[call-arg]


def _starts(batch: Shape, counts: Shape, axes: Sequence[_Axis], strides: Sequence[int], shifts: Shape) -> list[Value]:
    """For each axis, `stride*position + dilation*offset + shift`, in the shape `batch + counts + windows`."""
    shape, starts = (*batch, *counts, *(axis.window for axis in axes)), []
    for k, axis in enumerate(axes):
        position, offset = index_variable("position", counts[k]), index_variable("offset", axis.window)
        grid = index_grid([position, offset], strides[k] * position + axis.dilation * offset + shifts[k])
        starts.append(Broadcast(shape, (len(batch) + k, len(batch) + len(axes) + k))(grid))
    return starts


def windows(x: Value, axes: Sequence[_Axis], batched: int, filler: Value) -> Value:
    """The axes after the `batched` ones become positions and then offsets. Any further axes stay last."""
    rest = x.shape[batched + len(axes) :]
    if not axes:
        return x
    amounts = [(0, 0, 0)] * batched + [(a.low, a.high, a.spread - 1) for a in axes] + [(0, 0, 0)] * len(rest)
    x = as_value(pad(Array(x), Array(filler), amounts))  # type: ignore[arg-type]
    counts, strides = tuple(axis.positions for axis in axes), [axis.stride for axis in axes]
    starts = _starts(x.shape[:batched], counts, axes, strides, (0,) * len(axes))
    found = Gather(tuple(range(batched, batched + len(axes))), (1,) * len(axes) + rest)(x, *starts)
    return reshape(found, starts[0].shape + rest)


def _correlate(x: Value, w: Value, axes: Sequence[_Axis]) -> Value:
    """From (batch, *spatial, group, in) and (*spatial, group, in, out) to (batch, *spatial, group, out)."""
    count = len(axes)
    places, offsets = tuple(range(count + 1)), tuple(range(count + 1, 2 * count + 1))
    group, inner, outer = range(2 * count + 1, 2 * count + 4)
    if all(axis.spread == 1 for axis in axes) or any(axis.stride > 1 for axis in axes):
        product = Contract((*places, *offsets, group, inner), (*offsets, group, inner, outer), (*places, group, outer))
        return product(windows(x, axes, 1, zeros(ArrayType((), x.dtype, weak=True))), w)
    # Most of a spread array is zeros. So each real element adds to the results whose windows hold it.
    product = Contract((*places, group, inner), (*offsets, group, inner, outer), (*places, *offsets, group, outer))
    terms = product(x, Flip(tuple(range(count)))(w))
    shifts = tuple(axis.low - axis.dilation * (axis.window - 1) for axis in axes)
    starts = _starts(x.shape[:1], x.shape[1:-2], axes, [axis.spread for axis in axes], shifts)
    result = zeros(terms.type.with_shape((x.shape[0], *(axis.positions for axis in axes), *terms.shape[-2:])))
    updates = reshape(terms, starts[0].shape + (1,) * count + terms.shape[-2:])
    return Scatter("add", places[1:], 1)(result, updates, *starts)


@boundary
def conv_dimension_numbers(
    lhs_shape: Sequence[int], rhs_shape: Sequence[int], dimension_numbers: Any
) -> ConvDimensionNumbers:
    """The axes that three strings such as ("NHWC", "HWIO", "NHWC") stand for. None is ("NCHW", "OIHW", "NCHW")."""
    rank = len(lhs_shape)
    if len(rhs_shape) != rank or rank < 2:
        raise ShapeError(f"a convolution takes two arrays of one rank, at least 2, not {lhs_shape} and {rhs_shape}")
    numbers: Any = (range(rank),) * 3 if dimension_numbers is None else dimension_numbers
    if len(numbers) == 3 and all(isinstance(spec, str) for spec in numbers):
        spatial = [letter for letter in numbers[1] if letter not in "OI"]
        orders = ([*first, *spatial] for first in ("NC", "OI", "NC"))
        numbers = [list(map(spec.find, order)) for spec, order in zip(numbers, orders, strict=True)]
    if len(numbers) != 3 or any(sorted(spec) != list(range(rank)) for spec in numbers):
        raise ValueError(f"dimension_numbers must name the {rank} axes of three arrays, but is {dimension_numbers}")
    return ConvDimensionNumbers(*map(tuple, numbers))


def _grouped(x: Value, axis: int, groups: int, what: str) -> Value:
    each = floordiv(x.shape[axis], groups)
    if not same_size(each * groups, x.shape[axis]):
        raise ShapeError(f"conv: {x.shape[axis]} {what} do not divide into {groups} groups")
    return reshape(x, (*x.shape[:axis], groups, each, *x.shape[axis + 1 :]))


@boundary
def conv_general_dilated(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Array:
    """Correlate a batch `lhs` with the filters `rhs`, in any number of dimensions. Products have full precision."""
    unsharded("conv_general_dilated", out_sharding)
    x, w = same_dtype("conv_general_dilated", lhs, rhs)
    if preferred_element_type is not None:
        wanted = dtypes.canonical(preferred_element_type)
        x, w = (convert(a, dtypes.promote((x.dtype, False), (wanted, False))[0]) for a in (x, w))
    numbers = conv_dimension_numbers(Array(x).shape, Array(w).shape, dimension_numbers)
    (batch, feature, *spatial), (out, inner, *offsets) = numbers[:2]
    counts = _steps("conv", "each group count", (feature_group_count, batch_group_count), 2)
    if min(counts) > 1:
        raise ValueError("conv: only one of feature_group_count and batch_group_count may be above 1")
    if isinstance(padding, str) and lhs_dilation is not None and set(lhs_dilation) != {1}:
        raise ValueError("conv: with lhs_dilation, give the padding as numbers, or use lax.conv_transpose")
    shape, window, last = tuple(x.shape[k] for k in spatial), tuple(w.shape[k] for k in offsets), len(spatial)
    steps = {"window_strides": window_strides, "rhs_dilation": rhs_dilation, "lhs_dilation": lhs_dilation}
    axes = sliding_axes("conv", shape, window, padding, **steps)

    def convolve() -> list[Value]:
        data = transpose(x, (batch, *spatial, feature))
        if counts[1] > 1:
            data = transpose(_grouped(data, 0, counts[1], "examples"), (*range(1, last + 2), 0, last + 2))
        else:
            data = _grouped(data, last + 1, counts[0], "input features")
        if not same_size(data.shape[-1], w.shape[inner]):
            raise ShapeError(f"conv: the filters take {w.shape[inner]} features, but there are {data.shape[-1]}")
        filters = _grouped(transpose(w, (*offsets, inner, out)), last + 1, max(counts), "output features")
        y = _correlate(data, transpose(filters, (*range(last), last + 1, last, last + 2)), axes)
        y = transpose(reshape(y, (*y.shape[:-2], w.shape[out])), (0, last + 1, *range(1, last + 1)))
        return [transpose(y, inverse(numbers.out_spec))]

    (result,) = as_one_operator(convolve, "a convolution")
    return Array(result if preferred_element_type is None else convert(result, wanted))


@boundary
def conv_with_general_padding(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """`conv_general_dilated` with the axes (batch, feature, *spatial) and (out, in, *spatial)."""
    return conv_general_dilated(
        lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation, preferred_element_type=preferred_element_type
    )


@boundary
def conv(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: str,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """`conv_with_general_padding` without dilation."""
    return conv_with_general_padding(lhs, rhs, window_strides, padding, None, None, precision, preferred_element_type)


def _transposed_padding(span: int, stride: int, padding: Any, consistent: bool) -> tuple[int, int]:
    """The padding under which a convolution undoes the shape of one with this `padding`."""
    if padding == "VALID":
        return span - 1, max(span, stride) - 1
    if padding == "SAME":
        total = span + stride - 2
        low = span - 1 if stride >= span else (total + 1) // 2
        return low, total - low
    if isinstance(padding, str):
        raise ValueError(f'conv_transpose: padding is "SAME", "VALID" or numbers, but got {padding!r}')
    return (span - 1 - padding[0], span - 1 - padding[1]) if consistent else padding


@boundary
def conv_transpose(
    lhs: Any,
    rhs: Any,
    strides: Sequence[int],
    padding: Padding,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    transpose_kernel: bool = False,
    precision: Any = None,
    preferred_element_type: Any = None,
    use_consistent_padding: bool = False,
) -> Array:
    """A convolution of `lhs` spread out by `strides`. By default the axes are ("NHWC", "HWIO", "NHWC").

    With `transpose_kernel`, it is the adjoint of the convolution that has these filters.
    """
    x, w = as_value(lhs), as_value(rhs)
    if dimension_numbers is None:
        features_last = (0, x.ndim - 1, *range(1, x.ndim - 1))
        dimension_numbers = features_last, (x.ndim - 1, x.ndim - 2, *range(x.ndim - 2)), features_last
    numbers = conv_dimension_numbers(Array(x).shape, Array(w).shape, dimension_numbers)
    first, second, *offsets = numbers.rhs_spec
    strides = _steps("conv_transpose", "strides", strides, len(offsets))
    dilations = _steps("conv_transpose", "rhs_dilation", rhs_dilation, len(offsets))
    spans = [as_size(_span(w.shape[axis], dilation)) for axis, dilation in zip(offsets, dilations, strict=True)]
    each = [padding] * len(spans) if isinstance(padding, str) else padding
    pads = [_transposed_padding(*row, use_consistent_padding) for row in zip(spans, strides, each, strict=True)]
    if transpose_kernel:
        w, numbers = Flip(tuple(offsets))(w), numbers._replace(rhs_spec=(second, first, *offsets))
    ones = (1,) * len(offsets)
    return conv_general_dilated(
        Array(x), Array(w), ones, pads, strides, dilations, numbers, preferred_element_type=preferred_element_type
    )


@boundary
def reduce_window(
    operand: Any,
    init_value: Any,
    computation: Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Any:
    """`reduce` over each position of a sliding window. Padding holds `init_value`, which should be an identity."""
    arrays, structure = to_values(operand, "operand")
    if isinstance(init_value, float) and math.isinf(init_value) and arrays[0].type.kind in "iu":
        init_value = identity_of("max" if init_value < 0 else "min", arrays[0].dtype).value  # As in pooling.
    initial, found = to_values(init_value, "init_value")
    if not arrays or found != structure:
        raise ValueError(f"reduce_window: the operand is {structure}, but init_value is {found}")
    window, rank = as_shape(window_dimensions), arrays[0].ndim
    if len(window) != rank:
        raise ShapeError(f"reduce_window: a window of shape {window} does not fit {arrays[0].type}")
    steps = {"window_strides": window_strides, "window_dilation": window_dilation, "base_dilation": base_dilation}
    axes = sliding_axes("reduce_window", arrays[0].shape, window, padding, **steps)

    def slide() -> list[Value]:
        seen = [windows(x, axes, 0, start) for x, start in zip(arrays, initial, strict=True)]
        result = reduce(from_values(structure, seen), init_value, computation, range(rank, 2 * rank))
        return to_values(result, "result")[0]

    return from_values(structure, as_one_operator(slide, "reduce_window"))
