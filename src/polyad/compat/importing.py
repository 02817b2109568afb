"""The modules that stand in for JAX's.

Each has the `__all__` of its namesake under `compat/jax`, and then that of polyad's module of the same name. So a
function that polyad gains appears here by itself. Nothing is looked up until it is asked for.
"""

from __future__ import annotations

import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import pkgutil
from collections.abc import Iterable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from polyad.compat import keys, optimisers, sharding

_NAMESPACES = "dtypes", "flatten_util", "image", "lax.linalg", "nn", "random", "scipy", "tree_util", "typing"
# The modules that a pickle of JAX's arrays and keys names. Older versions have keys in the second.
_PICKLED = [f"jax._src.{name}" for name in ("array", "prng", "random", "random.prng", "random.threefry2x32")]
# The module of polyad behind each of JAX's. Modules in the `__all__` of these follow by themselves.
_SOURCES = {
    "jax": "polyad",
    **{f"jax.{name}": f"polyad.{name}" for name in _NAMESPACES},
    "jax._src.checkify": "polyad.checkify",
    "jax.experimental.checkify": "polyad.checkify",
    "jax.experimental.sparse": "polyad.compat.sparse.functions",
    **dict.fromkeys(_PICKLED, "polyad.compat.pickles"),
    "jax._src.flatten_util": "polyad.flatten_util",  # blackjax imports this.
}
# The modules that need no file under `compat/jax`, since each only has a few names from one module of polyad.
_EXCERPTS = {
    "jax._src.ad_util": "polyad.compat.jax.lax: stop_gradient_p",
    "jax._src.state": "polyad.compat.jax.experimental.hijax:",
    "jax._src.state.types": "polyad.compat.jax.experimental.hijax: AbstractRef",
    "jax.ad_checkpoint": "polyad: checkpoint checkpoint_name checkpoint_policies remat",
    "jax.api_util": "polyad.compat.wrapped: debug_info flatten_fun flatten_fun_nokwargs",
    "jax.experimental.jet": "polyad.api.jet: jet",
    "jax.experimental.layout": "polyad.compat.sharding: Format Layout",
    "jax.experimental.mesh_utils": "polyad.compat.sharding: create_device_mesh",
    "jax.experimental.ode": "polyad.ode: odeint",
    "jax.extend.linear_util": "polyad.compat.wrapped: WrappedFun wrap_init",
    "jax.extend.source_info_util": "polyad.compat.jax._src.traceback_util: register_exclusion",
    "jax.lib": "polyad.compat.jax: __version__",
    "jax.sharding": "polyad.compat.sharding: AbstractMesh AxisType Mesh NamedSharding PartitionSpec Sharding "
    "SingleDeviceSharding get_abstract_mesh reshard",
    "jax.stages": "polyad.compat.stages: Compiled Lowered Traced",
    "jax.version": "polyad.compat.jax: __version__ __version_info__",
}
# Polyad's has nothing in common with JAX's.
_DIFFERENT = "jax.extend"


def _lacking(name: str) -> str:
    return f"polyad, which stands in for JAX here, has no {name}. Its docs/from-jax.md lists what is missing."


def _exported(source: object) -> list[str]:
    if isinstance(source, ModuleType):
        return list(getattr(source, "__all__", ()))
    if isinstance(source, SimpleNamespace):
        return list(vars(source))
    return [name for name in dir(source) if not name.startswith("_")]


def _source(name: str) -> object:
    """What a module of JAX forwards to, or None. A distribution, which is a module in JAX, is an object here."""
    if name in _SOURCES:
        return importlib.import_module(_SOURCES[name])
    parent, _, last = name.rpartition(".")
    if not parent or name == _DIFFERENT or last not in _exported(source := _source(parent)):
        return None
    found = getattr(source, last)
    return found if isinstance(found, ModuleType) or (parent == "jax.scipy.stats" and not callable(found)) else None


def _children(package: str, modules: Iterable[str]) -> list[str]:
    return [last for parent, _, last in (module.rpartition(".") for module in modules) if parent == package]


@functools.cache
def _translations(package: str) -> list[str]:
    """The modules that `compat/jax` and the excerpts have inside this one of JAX's."""
    has_file = _is_translated(package) and package not in _EXCERPTS
    spec = importlib.util.find_spec(f"polyad.compat.{package}") if has_file else None
    files = pkgutil.iter_modules((spec and spec.submodule_search_locations) or [])
    return [module.name for module in files] + _children(package, _EXCERPTS)


def _is_translated(name: str) -> bool:
    parent, _, last = name.rpartition(".")
    return last in _translations(parent) if parent else name == "jax"


def _translation(name: str) -> object:
    if name not in _EXCERPTS:
        return importlib.import_module(f"polyad.compat.{name}") if _is_translated(name) else None
    source, _, names = _EXCERPTS[name].partition(":")
    return SimpleNamespace(**{each: getattr(importlib.import_module(source), each) for each in names.split()})


def _is_module(name: str) -> bool:
    return _is_translated(name) or _source(name) is not None


def _adapted(name: str, ours: Any) -> Any:
    """What JAX's `name` is, given polyad's."""
    if name in keys.MOVED:
        return keys.moving_keys(ours, keys.MOVED[name])
    if name in keys.ASKING:
        return keys.asking_about_keys(ours)
    if name in optimisers.TREE_FUNCTIONS:
        return optimisers.opening_objects(ours)
    return sharding.taking_out_sharding(ours) if name.startswith("jax.random.") else ours


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        full = f"{self.__name__}.{name}"
        if name in _exported(translation := _translation(self.__name__)):
            found = getattr(translation, name)
        elif _is_module(full):
            found = importlib.import_module(full)
        elif name in _exported(source := _source(self.__name__)):
            found = _adapted(full, getattr(source, name))
        elif name == "__all__":
            found = [public for public in dir(self) if not public.startswith("_")]
        else:
            raise AttributeError(_lacking(full))
        setattr(self, name, found)
        return found

    def __dir__(self) -> list[str]:
        name = self.__name__
        modules = [*_children(name, _SOURCES), *_translations(name)]
        return sorted({*modules, *_exported(_translation(name)), *_exported(_source(name))})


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
