"""An array lives on one device. Libraries may import the names for sharding and ask about it, but not shard."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn

from polyad.backends.devices import CPU, Sharding, SingleDeviceSharding

_ADVICE = "an array lives on one device. Use vmap or pmap."


class PartitionSpec:
    """The names of an array's axes. Libraries keep them beside their parameters, whether or not there is a mesh."""

    __slots__ = ("_partitions",)
    UNCONSTRAINED = object()

    def __init__(self, *partitions: Any) -> None:
        self._partitions = tuple(tuple(names) if isinstance(names, list) else names for names in partitions)

    def __getitem__(self, index: Any) -> Any:
        return self._partitions[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._partitions)

    def __len__(self) -> int:
        return len(self._partitions)

    def __add__(self, other: Iterable[Any]) -> PartitionSpec:
        return PartitionSpec(*self, *other)

    def index(self, names: Any) -> int:
        return self._partitions.index(names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PartitionSpec | tuple) and self._partitions == tuple(other)

    def __hash__(self) -> int:
        return hash(self._partitions)

    def __repr__(self) -> str:
        return f"P{self._partitions}"


NO_MESH = SimpleNamespace(are_all_axes_explicit=False, axis_names=(), axis_sizes=(), empty=True)


class _Unsharded(Sharding):
    """Its one instance describes every aval."""

    mesh, spec = NO_MESH, PartitionSpec()


UNSHARDED = _Unsharded()


class Refused:
    """The base of each name that exists only to be imported."""

    _advice: str

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"polyad has no {cls.__name__}: {cls._advice}")


def refusing(name: str, advice: str = _ADVICE) -> type[Refused]:
    return type(name, (Refused,), {"_advice": advice})


NamedSharding, set_mesh, shard_map, reshard = map(refusing, ("NamedSharding", "set_mesh", "shard_map", "reshard"))
AbstractMesh, Mesh, create_device_mesh = map(refusing, ("AbstractMesh", "Mesh", "create_device_mesh"))
Format, Layout = (refusing(name, "the compiler chooses the layout of every array.") for name in ("Format", "Layout"))
AxisType = enum.Enum("AxisType", "Auto Explicit Manual")


def get_abstract_mesh() -> object:
    return NO_MESH


def check_unsharded(name: str, sharding: object) -> None:
    if sharding not in (None, UNSHARDED, SingleDeviceSharding(CPU)):
        raise NotImplementedError(f"polyad takes no {name}: {_ADVICE}")


def taking_out_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, ("__name__", "__qualname__", "__doc__"))
    def taking(*args: Any, out_sharding: object = None, **kwargs: Any) -> Any:
        check_unsharded("out_sharding", out_sharding)
        return function(*args, **kwargs)

    taking.__module__ = "jax.random"
    return taking
