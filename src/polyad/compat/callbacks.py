"""Callbacks as JAX's: an exception in one reaches the caller as a `JaxRuntimeError`, whose text libraries search."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

from polyad.api import callbacks
from polyad.compat.arrays import without_key_structs
from polyad.compat.sharding import check_unsharded


class JaxRuntimeError(RuntimeError):
    pass


def _reporting(callback: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return callback(*args, **kwargs)
    except Exception as error:
        raise JaxRuntimeError(f"a callback raised {''.join(traceback.format_exception_only(error))}") from error


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Any = None,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    check_unsharded("sharding", sharding)
    results = without_key_structs(result_shape_dtypes)
    return callbacks.pure_callback(_reporting, results, callback, args, kwargs, vmap_method=vmap_method)


def io_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Any = None,
    ordered: bool = False,
    **kwargs: Any,
) -> Any:
    """Every call is in order, whatever `ordered` is."""
    check_unsharded("sharding", sharding)
    return callbacks.io_callback(_reporting, without_key_structs(result_shape_dtypes), callback, args, kwargs)
