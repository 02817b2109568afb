"""`pure_callback` and `io_callback`: a Python function of NumPy arrays, inside transformed and compiled code."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from polyad.control.higher_order import merge
from polyad.core.array import ShapeDtypeStruct, as_value, type_of
from polyad.core.ledger import ledgers
from polyad.core.primitive import Effect
from polyad.core.size import Size, showing
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.primitives.callbacks import Callback
from polyad.trees import ARRAYS, convert_leaves, flatten, from_values, holds_no_tracer
from polyad.trees.arrangement import arrangement
from polyad.trees.instances import is_array_like
from polyad.trees.reach import pin_sizes

_VMAP_METHODS = ("sequential", "sequential_unrolled", "expand_dims", "broadcast_all", "legacy_vectorized")


@dataclass(frozen=True)
class _Keyed:
    """A function that equals any other with its `key`, so that a loop that is traced twice shares its code."""

    key: Hashable
    arrangement: Hashable  # Of the arguments, if that can reach a result.
    run: Callable[..., Sequence[Any]] = field(compare=False)

    def __call__(self, *arrays: NDArray) -> Sequence[Any]:
        return self.run(*arrays)


def _identity(x: Any) -> Hashable:
    """Equal only for things that are interchangeable. A bound method is a new object at each use."""
    return x if isinstance(x, str | types.MethodType | types.BuiltinMethodType) else id(x)


def _is_data(x: Any) -> bool:
    return (is_array_like(type(x)) or isinstance(x, int | float | complex | Size)) and not isinstance(x, str)


def call_python(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    results: Sequence[ArrayType] = (),
    effect: Effect = Effect.NONE,
    vmap_method: str | None = None,
) -> list[Value]:
    """Call `function` at run time. Arrays and numbers reach it as NumPy arrays, and other leaves as they are."""
    leaves, structure = flatten((args, kwargs), holds_no_tracer)
    is_data = tuple(map(_is_data, leaves))
    static = [leaf for leaf in leaves if not _is_data(leaf)]

    if is_traced := context.trace.compiling:
        pin_sizes([function, static])
    for ledger in ledgers.open:
        ledger.callbacks.append(function)

    def run(*arrays: NDArray) -> Sequence[Any]:
        filled: Any = structure.unflatten(merge(is_data, static, arrays))
        outer, showing.in_callback = showing.in_callback, is_traced
        try:
            returned = function(*filled[0], **filled[1])
        finally:
            showing.in_callback = outer
        return [] if effect is Effect.WRITES else flatten(returned)[0]

    order = arrangement((args, kwargs), ARRAYS)
    key = structure, order, is_data, *map(_identity, [function, *static])
    callback = Callback(_Keyed(key, order if results else None, run), tuple(results), effect, vmap_method)
    return callback.bind(*map(as_value, filter(_is_data, leaves)))


def declared_type(leaf: Any) -> ArrayType:
    if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
        raise TypeError(f"expected a ShapeDtypeStruct(shape, dtype) or an array, but got {leaf!r}")
    exact = leaf if isinstance(leaf, ShapeDtypeStruct) else ShapeDtypeStruct(leaf.shape, leaf.dtype)
    return type_of(exact)._replace(weak=False)


@boundary
def pure_callback(
    callback: Callable[..., Any], result_shape_dtypes: Any, *args: Any, vmap_method: str | None = None, **kwargs: Any
) -> Any:
    """`callback(*args, **kwargs)`, run on NumPy arrays. Its result must be like `result_shape_dtypes`.

    It is taken to have no effects, so a call may be dropped or repeated. `vmap` calls it once per example, or
    once in all if `vmap_method` says what an argument that is not mapped gets: a leading axis of size 1
    ("expand_dims"), one of the batch size ("broadcast_all"), or none ("legacy_vectorized").
    """
    check_callable("pure_callback", callback)
    if vmap_method is not None and vmap_method not in _VMAP_METHODS:
        raise ValueError(f"vmap_method is one of {', '.join(map(repr, _VMAP_METHODS))}, not {vmap_method!r}")
    results, structure = convert_leaves(result_shape_dtypes, "result_shape_dtypes", declared_type)
    return from_values(structure, call_python(callback, args, kwargs, results, vmap_method=vmap_method))


@boundary
def io_callback(callback: Callable[..., Any], result_shape_dtypes: Any, *args: Any, **kwargs: Any) -> Any:
    """As `pure_callback`, for a function with effects. It runs just once for each call, and in order."""
    check_callable("io_callback", callback)
    results, structure = convert_leaves(result_shape_dtypes, "result_shape_dtypes", declared_type)
    effect = Effect.READS if results else Effect.WRITES
    return from_values(structure, call_python(callback, args, kwargs, results, effect))
