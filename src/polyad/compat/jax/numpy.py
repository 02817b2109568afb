"""`jax.numpy`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from ml_dtypes import float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz

import polyad.numpy as pnp
from polyad.compat.arrays import is_key, value_in
from polyad.compat.einsum import einsum
from polyad.compat.keys import moving_keys
from polyad.core.array import Array
from polyad.core.trace import context
from polyad.core.values import Literal
from polyad.primitives.views import Reshape

# No array can have one of the float8 types. Libraries name them in their defaults.
__all__ = [
    "array", "asarray", "einsum", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "reshape",
]  # fmt: skip

_array, _asarray, _reshape = (moving_keys(function, [0]) for function in (pnp.array, pnp.asarray, pnp.reshape))


@functools.wraps(pnp.array)
def array(object: Any, *args: Any, **kwargs: Any) -> Any:
    """Under `jit`, JAX's is always traced. So a jaxpr that closes over it has a constant for it, and not a literal."""
    result = _array(object, *args, **kwargs)
    is_literal = context.trace.compiling and type(result) is Array and type(result._value) is Literal
    return Array(Reshape(())(result._value)) if is_literal else result


@functools.wraps(pnp.asarray)
def asarray(a: Any, *args: Any, **kwargs: Any) -> Any:
    """Polyad's gives a new handle, which may be assigned to. JAX's gives back an array that needs no converting."""
    if is_key(a) and not args and not kwargs:
        return a
    result = _asarray(a, *args, **kwargs)
    is_ours = isinstance(a, Array) and not hasattr(a, "_origin")
    return a if is_ours and not kwargs.get("copy") and value_in(result) is value_in(a) else result


@functools.wraps(pnp.reshape)
def reshape(a: Any, shape: Any, *args: Any, **kwargs: Any) -> Any:
    """JAX's leaves a NumPy array to NumPy, so under `jit` Python can still read it. numpyro's checks rely on it."""
    sizes = shape if isinstance(shape, tuple | list) else [shape]
    is_plain = type(a) is np.ndarray and not (args or kwargs) and all(type(size) is int for size in sizes)
    return a.reshape(shape) if is_plain else _reshape(a, shape, *args, **kwargs)
