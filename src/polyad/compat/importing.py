"""The modules that stand in for JAX's.

Each forwards to the `__all__` of polyad's module of the same name, so a function that polyad gains appears here by
itself. `names` says where JAX's differ. Nothing is looked up until it is asked for.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from polyad.compat import names


def _lacking(name: str) -> str:
    return f"polyad, which stands in for JAX here, has no {name}. Its docs/from-jax.md lists what is missing."


def _exported(source: object) -> list[str]:
    if isinstance(source, ModuleType):
        return list(source.__all__)
    return [name for name in dir(source) if not name.startswith("_")]


def _source(name: str) -> object:
    """What a module of JAX forwards to, or None. A distribution, which is a module in JAX, is an object here."""
    if name in names.SOURCES:
        return importlib.import_module(names.SOURCES[name])
    parent, _, last = name.rpartition(".")
    if not parent or name in names.DIFFERENT or last not in _exported(source := _source(parent)):
        return None
    found = getattr(source, last)
    return found if isinstance(found, ModuleType) or (parent == "jax.scipy.stats" and not callable(found)) else None


def _is_module(name: str) -> bool:
    return name in names.ADDED or _source(name) is not None


class StandIn(ModuleType):
    def _forwarded(self) -> list[str]:
        return [name for name in _exported(_source(self.__name__)) if f"{self.__name__}.{name}" not in names.DIFFERENT]

    def __getattr__(self, name: str) -> Any:
        full, source = f"{self.__name__}.{name}", _source(self.__name__)
        added = names.ADDED.get(self.__name__, {})
        if _is_module(full):
            found: Any = importlib.import_module(full)
        elif name in self._forwarded():
            found = names.adapted(full, getattr(source, name))
        elif name in added:
            found = added[name]
        elif name == "__all__":
            found = [public for public in dir(self) if not public.startswith("_")]
        else:
            raise AttributeError(_lacking(full))
        setattr(self, name, found)
        return found

    def __dir__(self) -> list[str]:
        modules = [module.rpartition(".") for module in (*names.SOURCES, *names.ADDED)]
        children = [last for parent, _, last in modules if parent == self.__name__]
        return sorted({*children, *self._forwarded(), *names.ADDED.get(self.__name__, ())})


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers for all of `jax` and `jaxlib`, so that an installed JAX is never reached."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] not in ("jax", "jaxlib"):
            return None
        if not _is_module(fullname):
            raise ModuleNotFoundError(_lacking(fullname))  # With a `name`, `from jax import x` would hide it.
        return importlib.machinery.ModuleSpec(fullname, self, origin="polyad", is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is no code to run."""
