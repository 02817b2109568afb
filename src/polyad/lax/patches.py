"""The windows of a convolution as an array of their own, and convolutions whose filters differ from place to place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_shape
from polyad.core.types import ArrayType, same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.convolutions import Padding, conv_dimension_numbers, sliding_axes, windows
from polyad.lax.operands import same_dtype
from polyad.primitives.elementwise import convert
from polyad.primitives.products import Contract
from polyad.primitives.views import inverse, reshape, transpose, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import product


@boundary
def conv_general_dilated_patches(
    lhs: Any,
    filter_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """What a filter of this shape would see. The features of the result run over those of `lhs`, then the offsets."""
    x, window, count = as_value(lhs), as_shape(filter_shape), len(filter_shape)
    numbers = conv_dimension_numbers(Array(x).shape, (1, 1, *filter_shape), dimension_numbers)
    if isinstance(padding, str) and lhs_dilation is not None and set(lhs_dilation) != {1}:
        raise ValueError("conv: with lhs_dilation, give the padding as numbers")
    batch, feature, *spatial = numbers.lhs_spec
    x = transpose(x, (batch, *spatial, feature))
    steps = {"window_strides": window_strides, "rhs_dilation": rhs_dilation, "lhs_dilation": lhs_dilation}
    found = windows(x, sliding_axes("conv", x.shape[1:-1], window, padding, **steps), 1, zeros(ArrayType((), x.dtype)))
    found = transpose(found, (0, 2 * count + 1, *range(count + 1, 2 * count + 1), *range(1, count + 1)))
    found = reshape(found, (x.shape[0], x.shape[-1] * product(window), *found.shape[count + 2 :]))
    wanted = x.dtype if preferred_element_type is None else dtypes.canonical(preferred_element_type)
    return Array(convert(transpose(found, inverse(numbers.out_spec)), wanted))


@boundary
def conv_general_dilated_local(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: Padding,
    filter_shape: Sequence[int],
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    precision: Any = None,
) -> Array:
    """A convolution with filters for each place. `rhs` has the result's spatial axes, and a patch's features."""
    x, w = same_dtype("conv_general_dilated_local", lhs, rhs)
    numbers = conv_dimension_numbers(Array(x).shape, Array(w).shape, dimension_numbers)
    given = filter_shape, window_strides, padding, lhs_dilation, rhs_dilation, numbers
    patches = transpose(as_value(conv_general_dilated_patches(Array(x), *given)), tuple(numbers.out_spec))
    filters = transpose(w, tuple(numbers.rhs_spec))
    if not same_shape(patches.shape[1:], filters.shape[1:]):
        raise ShapeError(f"conv: the features and places are {patches.shape[1:]}, but the filters' {filters.shape[1:]}")
    places = range(3, x.ndim + 1)
    result = Contract((0, 1, *places), (2, 1, *places), (0, 2, *places))(patches, filters)
    return Array(transpose(result, inverse(numbers.out_spec)))
