"""First values for parameters. An initializer is a function `(key, shape, dtype) -> array`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import polyad.numpy as pnp
from polyad import random
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary, named_boundary, with_boundaries
from polyad.ir.expressions import DType
from polyad.lax.operands import many_axes, one_axis
from polyad.numpy.arguments import check_choice
from polyad.shapes.errors import ShapeError

__all__ = [
    "Initializer", "constant", "delta_orthogonal", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform",
    "kaiming_normal", "kaiming_uniform", "lecun_normal", "lecun_uniform", "normal", "ones", "orthogonal",
    "truncated_normal", "uniform", "variance_scaling", "xavier_normal", "xavier_uniform", "zeros",
]  # fmt: skip

Axes = int | Sequence[int]


@with_boundaries
class Initializer(Protocol):
    """Makes an array of this shape from a key. The dtype defaults to the one that it was made with."""

    def __call__(self, key: Any, shape: Sequence[int], dtype: Any = None) -> Array: ...


def _initializer(make: Callable[[Any, tuple[int, ...], DType], Array], default: Any) -> Initializer:
    def init(key: Any, shape: Sequence[int], dtype: Any = None) -> Array:
        dtype = default if dtype is None else dtype
        dtype = dtypes.canonical(float if dtype is None else dtype)
        return pnp.astype(make(key, tuple(shape), dtype), dtype)

    return init


@boundary
def zeros(key: Any, shape: Sequence[int], dtype: Any = None) -> Array:
    """The initializer that gives zeros."""
    return pnp.zeros(shape, dtype)


@boundary
def ones(key: Any, shape: Sequence[int], dtype: Any = None) -> Array:
    """The initializer that gives ones."""
    return pnp.ones(shape, dtype)


@boundary
def constant(value: Any, dtype: Any = None) -> Initializer:
    """Gives `value`, broadcast."""
    return _initializer(lambda key, shape, dtype: pnp.full(shape, value, dtype), dtype)


@boundary
def uniform(scale: Any = 1e-2, dtype: Any = None) -> Initializer:
    """Uniform from 0 to `scale`."""
    return _initializer(lambda key, shape, dtype: random.uniform(key, shape, dtype) * scale, dtype)


@boundary
def normal(stddev: Any = 1e-2, dtype: Any = None) -> Initializer:
    """Normal, with a mean of 0."""
    return _initializer(lambda key, shape, dtype: random.normal(key, shape, dtype) * stddev, dtype)


@boundary
def truncated_normal(stddev: Any = 1e-2, dtype: Any = None, lower: Any = -2.0, upper: Any = 2.0) -> Initializer:
    """`stddev` times a standard normal that lies between the bounds. The cut makes the true deviation smaller."""
    return _initializer(
        lambda key, shape, dtype: random.truncated_normal(key, lower, upper, shape, dtype) * stddev, dtype
    )


def _in_disc(key: Any, shape: tuple[int, ...], dtype: DType, squared_radius: Callable[[Array], Array]) -> Array:
    """Complex numbers of uniform phase. `squared_radius` is the quantile function of their squared magnitude."""
    u, turns = (random.uniform(part, shape, dtypes.real_part(dtype)) for part in random.split(key))
    return pnp.sqrt(squared_radius(u)) * pnp.exp(2j * math.pi * turns)


def _unit_uniform(key: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype.kind == "c":
        return _in_disc(key, shape, dtype, lambda u: 2 * u)
    return random.uniform(key, shape, dtype, -1, 1) * math.sqrt(3)


def _unit_truncated(key: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    """Cut at a magnitude of 2, and divided by the deviation that is left."""
    if dtype.kind == "c":
        return _in_disc(key, shape, dtype, lambda u: -pnp.log1p(u * math.expm1(-4)) / (1 - 4 / math.expm1(4)))
    variance = 1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(math.sqrt(2))
    return random.truncated_normal(key, -2, 2, shape, dtype) / math.sqrt(variance)


_OF_UNIT_VARIANCE: dict[str, Callable[..., Array]] = {
    "normal": random.normal,
    "truncated_normal": _unit_truncated,
    "uniform": _unit_uniform,
}
_FANS: dict[str, Callable[[Any, Any], Any]] = {
    "fan_in": lambda fan_in, fan_out: fan_in,
    "fan_out": lambda fan_in, fan_out: fan_out,
    "fan_avg": lambda fan_in, fan_out: (fan_in + fan_out) / 2,
    "fan_geo_avg": lambda fan_in, fan_out: (fan_in * fan_out) ** 0.5,
}


@boundary
def variance_scaling(
    scale: Any,
    mode: str,
    distribution: str,
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = None,
) -> Initializer:
    """Weights with a mean of 0 and a variance of `scale / fan`.

    `mode` is "fan_in", "fan_out", "fan_avg" or "fan_geo_avg", and `distribution` is "normal", "truncated_normal" or
    "uniform". The axes that are not named, such as those of a convolution's window, count towards both fans.
    """
    check_choice("variance_scaling", "mode", mode, tuple(_FANS))
    check_choice("variance_scaling", "distribution", distribution, tuple(_OF_UNIT_VARIANCE))

    def make(key: Any, shape: tuple[int, ...], dtype: DType) -> Array:
        if len(shape) < 2 and in_axis == -2:
            raise ShapeError(f"weights of shape {shape} have no input axis. Give in_axis, or use another initializer.")
        inputs, outputs, batch = (many_axes(axes, len(shape)) for axes in (in_axis, out_axis, batch_axis))
        window = [axis for axis in range(len(shape)) if axis not in (*inputs, *outputs, *batch)]
        fans = (pnp.asarray(math.prod(shape[k] for k in (*axes, *window)), float) for axes in (inputs, outputs))
        deviation = pnp.astype(pnp.sqrt(scale / _FANS[mode](*fans)), dtype)
        return _OF_UNIT_VARIANCE[distribution](key, shape, dtype) * deviation

    return _initializer(make, dtype)


def _scheme(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def scheme(in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = None) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    return named_boundary(scheme, name, f"`variance_scaling({scale}, {mode!r}, {distribution!r})`.")


glorot_normal = xavier_normal = _scheme("glorot_normal", 1.0, "fan_avg", "truncated_normal")
glorot_uniform = xavier_uniform = _scheme("glorot_uniform", 1.0, "fan_avg", "uniform")
he_normal = kaiming_normal = _scheme("he_normal", 2.0, "fan_in", "truncated_normal")
he_uniform = kaiming_uniform = _scheme("he_uniform", 2.0, "fan_in", "uniform")
lecun_normal = _scheme("lecun_normal", 1.0, "fan_in", "truncated_normal")
lecun_uniform = _scheme("lecun_uniform", 1.0, "fan_in", "uniform")


@boundary
def orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """`scale` times a uniform orthogonal matrix, whose columns lie along one axis and whose rows span the others."""

    def make(key: Any, shape: tuple[int, ...], dtype: DType) -> Array:
        if len(shape) < 2:
            raise ShapeError(f"orthogonal weights need at least two axes, but have the shape {shape}")
        rows = list(shape)
        columns = rows.pop(one_axis(column_axis, len(shape)))
        matrix = random.orthogonal(key, math.prod(rows), (), dtype, columns) * scale
        return pnp.moveaxis(matrix.reshape(*rows, columns), -1, column_axis)

    return _initializer(make, dtype)


@boundary
def delta_orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """A convolution's kernel, of shape (*window, inputs, outputs), that is orthogonal at its centre and 0 elsewhere."""

    def make(key: Any, shape: tuple[int, ...], dtype: DType) -> Array:
        if len(shape) < 3 or shape[-1] < shape[-2]:
            raise ShapeError(f"delta_orthogonal needs a window, and no more inputs than outputs, but got {shape}")
        centre = tuple((size - 1) // 2 for size in shape[:-2])
        return pnp.asarray(
            pnp.zeros(shape, dtype).at[centre].set(orthogonal(scale, column_axis)(key, shape[-2:], dtype))
        )

    return _initializer(make, dtype)
