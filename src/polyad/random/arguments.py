"""What the samplers share in reading their arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.size import as_shape
from polyad.core.types import same_shape
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.primitives.combiners import at_least_single
from polyad.primitives.support import broadcast_shapes, replaced
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Shape

F = TypeVar("F", bound=Callable[..., Array])

_KINDS = {"f": "real floats", "fc": "floats", "iu": "integers"}


def dtype_of(dtype: Any, kinds: str = "f") -> DType:
    """The dtype of the samples, by default the widest of the first kind."""
    found = dtypes.default(kinds[0]) if dtype is None else dtypes.canonical(dtype)
    if dtypes.kind(found) not in kinds:
        raise ValueError(f"this distribution gives {_KINDS[kinds]}, not {found}")
    return found


def shape_of(shape: Any, *of_parameters: Any) -> Shape:
    """The shape of the samples. The parameters' shapes broadcast to it, so that no two elements share a draw."""
    given = list(map(as_shape, of_parameters))
    if shape is None:
        return broadcast_shapes("the parameters", *given)
    wanted = as_shape(shape)
    if not same_shape(broadcast_shapes("shape and the parameters", wanted, *given), wanted):
        raise ShapeError(f"parameters of shapes {given} do not broadcast to the shape {wanted} of the samples")
    return wanted


def parameters(shape: Any, dtype: Any, *given: Any) -> tuple[Shape, DType, list[Array]]:
    """The shape and float dtype of the samples, and the parameters at that dtype, or at least in float32."""
    dtype = dtype_of(dtype)
    arrays = [pnp.asarray(x, at_least_single(dtype)) for x in given]
    return shape_of(shape, *(x.shape for x in arrays)), dtype, arrays


def rounded_once(sampler: F) -> F:
    """Draw half precision in float32. Its own 128 or 1,024 uniform numbers would shift the mean and cut the tails."""
    position = list(inspect.signature(sampler).parameters).index("dtype")

    @boundary
    @functools.wraps(sampler)
    def sample(*args: Any, **named: Any) -> Array:
        given = args[position] if len(args) > position else named.get("dtype")
        if given is None or at_least_single(dtype := dtypes.canonical(given)) == dtype:
            return sampler(*args, **named)
        if len(args) > position:
            return pnp.astype(sampler(*replaced(args, position, dtypes.FLOAT32), **named), dtype)
        return pnp.astype(sampler(*args, **named | {"dtype": dtypes.FLOAT32}), dtype)

    return cast(F, sample)


def check_mode(mode: str | None) -> None:
    if mode not in (None, "low", "high"):
        raise ValueError(f"mode is 'low' or 'high', not {mode!r}")
