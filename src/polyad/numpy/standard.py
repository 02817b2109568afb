"""What the Python array API standard asks for beyond functions: its version, devices and inspection."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from polyad.backends.devices import CPU, Device
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.ir.expressions import DType
from polyad.numpy.arguments import check_device, refuse
from polyad.numpy.creation import asarray
from polyad.numpy.scalar_types import isdtype

__array_api_version__ = "2024.12"
# Each version only adds to those before it.
_VERSIONS = ("2021.12", "2022.12", "2023.12", __array_api_version__)
_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"


@with_boundaries
class __array_namespace_info__:
    """What this namespace can do, and its devices and dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """Masks and sizes that depend on data work, under `jit` too."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return CPU

    def devices(self) -> list[Device]:
        return [CPU]

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        check_device("default_dtypes", device)
        kinds = {"real floating": "f", "complex floating": "c", "integral": "i", "indexing": "i"}
        return {name: dtypes.default(kind) for name, kind in kinds.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name, or those of some kind. The widest need `enable_x64`."""
        check_device("dtypes", device)
        found = {name: dtypes.canonical(name) for name in _DTYPES.split()}
        return {name: d for name, d in found.items() if d.name == name and (kind is None or isdtype(d, kind))}


def array_namespace(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    """`polyad.numpy`."""
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"polyad.numpy has versions {', '.join(_VERSIONS)} of the array API, not {api_version!r}")
    return sys.modules["polyad.numpy"]


def to_device(self: Array, device: Any, /, *, stream: None = None) -> Array:
    """The array on a device."""
    refuse("to_device", stream=stream)
    return asarray(self, device=device)
