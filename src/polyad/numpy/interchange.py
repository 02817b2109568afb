"""Arrays from outside: other libraries, buffers, text and files. NumPy does the reading."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy.creation import asarray


@boundary
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """An array from any library that speaks DLPack. It is a copy, since the other library may write to its own."""
    if isinstance(x, Array):
        return asarray(x, copy=copy, device=device)
    if copy is False:
        raise BufferError("from_dlpack must copy memory that another library can write to; leave out copy=False")
    return asarray(x if isinstance(x, np.ndarray) else np.from_dlpack(x), device=device)


@boundary
def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Array:
    """A vector from a copy of the bytes in a buffer."""
    return asarray(np.frombuffer(buffer, dtypes.parse(dtype), count, offset))


@boundary
def fromfile(file: Any, dtype: Any = float, count: int = -1, sep: str = "", offset: int = 0) -> Array:
    """A vector from a binary file, or with `sep` from a text file. Under `jit` it is read once, when tracing."""
    return asarray(np.fromfile(file, dtypes.parse(dtype), count, sep, offset=offset))


@boundary
def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Array:
    """A vector of the numbers that an iterable gives. Under `jit` it is read once, when tracing."""
    return asarray(np.fromiter(iter, dtypes.parse(dtype), count))


@boundary
def fromstring(string: str, dtype: Any = float, count: int = -1, *, sep: str) -> Array:
    """A vector of the numbers in a text."""
    return asarray(np.fromstring(string, dtypes.parse(dtype), count, sep=sep))


@boundary
def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """As `np.load`, but a single array of numbers comes back as an `Array`."""
    found = np.load(file, *args, **kwargs)
    if not isinstance(found, np.ndarray):
        return found
    if found.dtype == "V2":  # The format has no name for bfloat16.
        found = found.view(dtypes.bfloat16())
    return asarray(found) if found.dtype.newbyteorder("=") in dtypes.SUPPORTED else found


@boundary
def array_repr(arr: Any, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None) -> str:
    """NumPy's `repr` of the elements."""
    return np.array_repr(np.asarray(arr), max_line_width, precision, suppress_small)


@boundary
def array_str(a: Any, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None) -> str:
    """NumPy's `str` of the elements."""
    return np.array_str(np.asarray(a), max_line_width, precision, suppress_small)
