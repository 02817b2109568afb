"""SciPy's interface, on arrays that can be traced. As in SciPy, each part loads on first use."""

import importlib
from types import ModuleType

__all__ = ["linalg", "sparse", "special", "stats"]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
