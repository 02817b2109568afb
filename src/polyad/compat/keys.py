"""JAX's functions that only move elements also take arrays of keys. Here they move each word of the keys in turn."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad import random, tree
from polyad.core.array import Array
from polyad.random.keys import Key

# Each such function, and the positions of the arguments that it moves.
MOVED = {
    f"jax.{module}.{name}": positions
    for module, positions, listed in [
        ("numpy", [0], "array array_split astype atleast_1d atleast_2d broadcast_to concatenate copy"),
        ("numpy", [0], "empty_like expand_dims flip hstack moveaxis ndim ravel repeat roll shape size split"),
        ("numpy", [0], "squeeze stack swapaxes take take_along_axis tile transpose unstack vstack zeros_like"),
        ("numpy", [0, 1], "append"),
        ("numpy", [1, 2], "where"),
        ("lax", [0], "concatenate dynamic_index_in_dim dynamic_slice dynamic_slice_in_dim index_in_dim reshape"),
        ("lax", [0], "slice slice_in_dim"),
        ("lax", [0, 1], "dynamic_update_index_in_dim dynamic_update_slice dynamic_update_slice_in_dim"),
        ("lax", [1, 2], "select"),
    ]
    for name in listed.split()
}


# Those that only ask whether keys are equal, or for their dtype.
ASKING = {f"jax.numpy.{name}" for name in ("allclose", "array_equal", "equal", "isclose", "not_equal", "result_type")}
_AS_EQUALITY: dict[Any, Callable[..., Any]] = {pnp.allclose: pnp.array_equal, pnp.isclose: pnp.equal}


def _word(x: Any, position: int) -> Any:
    if isinstance(x, Key):
        return random.key_data(x)[..., position]
    return np.uint32 if x is random.key_dtype() else x


def _joined(high: Any, low: Any) -> Any:
    return random.wrap_key_data(pnp.stack([high, low], -1)) if isinstance(high, Array) else high


def moving_keys(function: Callable[..., Any], positions: Sequence[int]) -> Callable[..., Any]:
    @functools.wraps(function)
    def extended(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError:  # Looking for keys only now leaves other arrays as fast as they were.
            moved = tree.leaves([args[k] for k in positions if k < len(args)])
            others = tree.leaves([[x for k, x in enumerate(args) if k not in positions], kwargs])
            if {type(x) for x in moved} != {Key} or Key in map(type, others):
                raise
        calls = (tree.map(functools.partial(_word, position=k), (args, kwargs)) for k in range(2))
        return tree.map(_joined, *(function(*positional, **named) for positional, named in calls))

    return extended


def asking_about_keys(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def extended(*args: Any, **kwargs: Any) -> Any:
        if {type(x) for x in args} != {Key}:
            return function(*args, **kwargs)
        if function is pnp.result_type:
            return random.key_dtype()
        return _AS_EQUALITY.get(function, function)(*(x._words for x in args))

    return extended
