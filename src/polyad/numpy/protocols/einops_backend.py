"""`einops.rearrange(x, ...)` and its kin.

einops finds a back end among the subclasses of one of its classes, so ours must be defined once einops is
imported, whether that is before polyad or after. Importing it ourselves would cost those who never use it.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from polyad.core.array import Array

_MODULE = "einops._backends"


class _Shape(tuple[int, ...]):
    """einops caches its plans by shape if it can, and hashing a symbolic size would fix its value."""

    __hash__ = None  # type: ignore[assignment]


def _define(backends: Any) -> None:
    class PolyadBackend(backends.NumpyBackend):  # type: ignore[misc]
        framework_name = "polyad"

        def __init__(self) -> None:
            self.np = importlib.import_module("polyad.numpy")

        def is_appropriate_type(self, tensor: Any) -> bool:
            return isinstance(tensor, Array)

        def shape(self, x: Array) -> tuple[int, ...]:
            return x.shape if all(type(size) is int for size in x.shape) else _Shape(x.shape)

    backends.PolyadBackend = PolyadBackend  # A class holds its subclasses weakly.


class _Watcher:
    """An import finder that finds nothing itself, and defines the back end once that one module has run."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_define(module: ModuleType) -> None:
                run(module)
                if module.__name__ == _MODULE:  # A loader may serve a whole archive.
                    _define(module)

            spec.loader.exec_module = run_and_define  # type: ignore[method-assign]
        return spec


def install() -> None:
    if _MODULE in sys.modules:
        _define(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _Watcher())
