"""Applying a function of scalars or of small arrays across large ones. Each loop is a `vmap`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from polyad import tree
from polyad.api.vmap import vmap
from polyad.core.array import Array
from polyad.core.size import as_size
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import many_axes, one_axis
from polyad.numpy.arguments import dims, is_several, requested_shape
from polyad.numpy.creation import asarray, astype, zeros_like
from polyad.numpy.logic import where
from polyad.numpy.ranges import arange
from polyad.numpy.shapes import broadcast_to, expand_dims, moveaxis, reshape
from polyad.primitives.support import broadcast_shapes, without
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape

_CORE = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = re.compile(rf"{_CORE}(?:,{_CORE})*->{_CORE}(?:,{_CORE})*")


def _parse(signature: str) -> list[list[list[str]]]:
    """The names of the core axes of each argument, and of each result."""
    if not _SIGNATURE.fullmatch(text := "".join(signature.split())):
        raise ValueError(f'vectorize takes a signature such as "(m,n),(n)->(m)", but got {signature!r}')
    return [[re.findall(r"\w+", core) for core in re.findall(_CORE, side)] for side in text.split("->")]


def _outer_shape(shape: Shape, names: Sequence[str], sizes: dict[str, Dim]) -> Shape:
    """What is left of a shape once its last axes have been matched with their names."""
    outer = len(shape) - len(names)
    if outer < 0 or not all(
        same_size(size, sizes.setdefault(name, int(name) if name.isdigit() else size))
        for name, size in zip(names, shape[outer:], strict=True)
    ):
        raise ShapeError(f"vectorize: shape {shape} does not end in the axes ({', '.join(names)}), given {sizes}")
    return shape[:outer]


def _across(function: Callable[..., Any], arrays: Sequence[Array], outer_shapes: Sequence[Shape]) -> Any:
    """Map over leading axes that broadcast. An argument is never repeated: it is just not mapped there."""
    batch = broadcast_shapes("vectorize", *outer_shapes)
    padded = [(1,) * (len(batch) - len(shape)) + shape for shape in outer_shapes]
    for axis in reversed(range(len(batch))):
        in_axes = tuple(None if shape[axis] == 1 else 0 for shape in padded)
        function = vmap(function, in_axes, axis_size=None if 0 in in_axes else 1)
    squeezed = [
        reshape(x, without(dims(x), [k for k, size in enumerate(shape) if size == 1]))
        for x, shape in zip(arrays, outer_shapes, strict=True)
    ]
    return function(*squeezed)


@boundary
def vectorize(
    pyfunc: Callable[..., Any], *, excluded: Collection[int | str] = frozenset(), signature: str | None = None
) -> Callable[..., Any]:
    """A function of scalars, or of the core axes in `signature`, as one that broadcasts over leading axes.

    The positions and keywords in `excluded` are passed on as they are, and so is None.
    """
    inputs, outputs = (None, None) if signature is None else _parse(signature)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        keys = [key for key in given if key not in excluded]
        if inputs is not None and len(inputs) != len(keys):
            raise TypeError(f"vectorize: the signature {signature} has {len(inputs)} arguments, but got {len(keys)}")
        cores = {key: inputs[k] if inputs else [] for k, key in enumerate(keys) if given[key] is not None}
        arrays, sizes = [asarray(given[key]) for key in cores], dict[str, Dim]()

        def on_cores(*values: Array) -> Any:
            passed = given | dict(zip(cores, values, strict=True))
            result = pyfunc(*(passed[k] for k in range(len(args))), **{name: passed[name] for name in kwargs})
            parts = result if isinstance(result, tuple) else (result,)
            if outputs is not None and len(outputs) != len(parts):
                raise TypeError(f"vectorize: the signature {signature} does not fit {len(parts)} results")
            for part, names in zip(parts, outputs or [[]] * len(parts), strict=True):
                if _outer_shape(dims(asarray(part)), names, sizes):
                    raise ShapeError(f"vectorize: a result has shape {dims(part)}, not ({', '.join(names)})")
            return tree.map(asarray, result)

        shapes = [_outer_shape(dims(x), names, sizes) for x, names in zip(arrays, cores.values(), strict=True)]
        return _across(on_cores, arrays, shapes)

    return vectorized


@boundary
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Array:
    """`func1d` of each line along an axis. The axes of its result take the place of that axis."""
    x = asarray(arr)
    axis, function = one_axis(axis, x.ndim), lambda line: asarray(func1d(line, *args, **kwargs))
    lines = moveaxis(x, axis, -1)
    result = _across(function, [lines], [dims(lines)[:-1]])
    made = range(x.ndim - 1, result.ndim)
    return moveaxis(result, made, range(axis, axis + len(made)))


@boundary
def apply_over_axes(func: Callable[[Any, int], Any], a: Any, axes: Any) -> Array:
    """Reduce by `func(a, axis)` along each axis in turn, keeping it with size 1."""
    x = asarray(a)
    for axis in many_axes(axes, x.ndim):
        result = asarray(func(x, axis))
        if x.ndim - result.ndim not in (0, 1):
            raise ShapeError(f"apply_over_axes: the function took shape {dims(x)} to {dims(result)}")
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x


@boundary
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    """An array of `function(i, j, ...)`, which is called on scalar indices of type `dtype`."""
    sizes = requested_shape(shape)
    lines = [
        expand_dims(arange(size, dtype=dtype), range(1, len(sizes) - axis))
        for axis, size in enumerate(map(as_size, sizes))
    ]
    return _across(functools.partial(function, **kwargs), lines, list(map(dims, lines)))


@boundary
def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """For each element, the function or constant of the last condition that holds.

    Where none does, it is an extra last function if there is one, and otherwise 0.
    """
    x = asarray(x)
    listed = isinstance(condlist, list | tuple) and (not x.ndim or any(map(is_several, condlist)) or not condlist)
    conditions = list(condlist) if listed or asarray(condlist).ndim > x.ndim else [condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(f"piecewise got {len(conditions)} conditions, but {len(funclist)} functions")

    def piece(f: Any) -> Array:
        values = vectorize(lambda element: f(element, *args, **kw))(x) if callable(f) else asarray(f)
        return broadcast_to(astype(values, x.dtype), dims(x))

    result = piece(funclist[-1]) if len(funclist) > len(conditions) else zeros_like(x)
    for condition, f in zip(conditions, funclist, strict=False):
        result = where(broadcast_to(asarray(condition), dims(x)), piece(f), result)
    return result
