"""What the two NumPy protocols share: telling traced calls from concrete ones, and finding our function."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from polyad.core.array import Array
from polyad.core.size import Size
from polyad.core.trace import Tracer
from polyad.numpy.creation import NESTS, asarray


def is_traced(x: Any) -> bool:
    """Whether anything in an argument, or in its nested lists, has no contents to give to NumPy."""
    if type(x) is Array:
        return isinstance(x._value, Tracer)
    return any(map(is_traced, x)) if isinstance(x, list | tuple) else type(x) is Size


def as_numpy(x: Any) -> Any:
    """The argument with a read-only view in place of each `Array`."""
    if type(x) is Array:
        return np.asarray(x)
    return type(x)(map(as_numpy, x)) if type(x) in (list, tuple) else x


def as_operand(x: Any) -> Any:
    """NumPy takes a list wherever it takes an array, and our functions do not."""
    return asarray(x) if isinstance(x, NESTS) else x


def counterpart(shown: str, name: str, module: str | None) -> Any:
    """The function of this name in one of our modules."""
    if module and (function := getattr(importlib.import_module(module), name, None)):
        return function
    raise TypeError(
        f"{shown} cannot take a traced array, and polyad has no function of that name to stand in for it. "
        "Write it with polyad.numpy, or call it through pa.pure_callback and give its derivative with pa.custom_jvp."
    )


def assign(shown: str, target: Any, value: Any) -> Array:
    """Store a result where NumPy would write it in place."""
    if type(target) is not Array:
        raise TypeError(
            f"{shown} cannot store a traced result in a NumPy array. Use the result in place of out=, "
            "or make the target with pnp.zeros or np.zeros_like(x) of a traced x."
        )
    target[...] = value
    return target
