"""Linking an exported object into this process, and calling it as C would."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from polyad.backends.cpu.export import manifest, targets
from polyad.backends.cpu.export.interface import OK, parts_of
from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.python import libraries, linker
from polyad.core.values import NDArray
from polyad.primitives.views import ints
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import substitute
from polyad.shapes.spec import solve

_ERRORS = {error.__name__: error for error in (IndexError, MemoryError, OverflowError, ShapeError, ZeroDivisionError)}


class Loaded:
    """Raises `ValueError` with the reason if the code cannot run here."""

    def __init__(self, code: bytes) -> None:
        self.signature, target, routines, self._problems, self.python = manifest.read(code)
        if reason := targets.obstacle(target.triple, target.features):
            raise ValueError(reason)
        name, sizes, _, inputs, outputs = self.signature
        with machine.lock:
            found = linker.Code([code], list(routines), [name])
            self._library = linker.Library(found, lambda symbol: libraries.address(f"{routines[symbol]}.{symbol[:-1]}"))
        types: list[type] = [ctypes.c_int64] * len(sizes)
        for _, (shape, dtype, _) in inputs:
            types += [ctypes.c_void_p] if shape else map(np.ctypeslib.as_ctypes_type, parts_of(dtype))
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *types, *[ctypes.c_void_p] * (len(outputs) + 1))
        self._function = prototype(self._library[name])

    def __call__(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        """The arrays have the inputs' dtypes and ranks, and are contiguous and aligned."""
        _, symbols, _, inputs, outputs = self.signature
        sizes = solve([size for leaf in inputs for size in leaf.type.shape], [size for x in arrays for size in x.shape])
        for leaf, x in zip(inputs, arrays, strict=True):
            if (wanted := leaf.type.with_sizes(sizes).shape) != x.shape:
                known = "".join(f", with {symbol} = {sizes[symbol]}" for symbol in symbols if wanted != leaf.type.shape)
                raise ShapeError(f"{leaf.name} has shape {x.shape}, but was exported as {leaf.type}{known}")
        shapes = [ints(tuple(substitute(size, sizes) for size in leaf.type.shape)) for leaf in outputs]
        results = [
            np.empty(np.maximum(s, 0, dtype=int) if s else s, leaf.type.dtype)
            for s, leaf in zip(shapes, outputs, strict=True)
        ]
        words = [sizes[symbol] for symbol in symbols]
        for x in arrays:
            words += [x.ctypes.data] if x.ndim else x.reshape(1).view(parts_of(x.dtype)[0]).tolist()
        if (outcome := self._function(*words, *(result.ctypes.data for result in results), None)) != OK:
            error, message = self._problems[outcome]
            raise _ERRORS.get(error, ValueError)(message)
        return results
