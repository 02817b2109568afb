"""An array lives on one device. Libraries may import the names for sharding and ask about it, but not shard."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

_ADVICE = "an array lives on one device. Use vmap or pmap."


class Sharding:
    """Its one instance describes every array."""

    mesh = SimpleNamespace(are_all_axes_explicit=False, axis_names=(), empty=True)
    spec = ()
    is_fully_replicated = is_fully_addressable = True


UNSHARDED = Sharding()


class Refused:
    """The base of each name that exists only to be imported."""

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"polyad has no {cls.__name__}: {_ADVICE}")


def refusing(name: str) -> type[Refused]:
    return type(name, (Refused,), {})


NamedSharding, PartitionSpec, shard_map = map(refusing, ("NamedSharding", "PartitionSpec", "shard_map"))


def check_unsharded(name: str, sharding: object) -> None:
    if sharding is not None and sharding is not UNSHARDED:
        raise NotImplementedError(f"polyad takes no {name}: {_ADVICE}")


def taking_out_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, ("__name__", "__qualname__", "__doc__"))
    def taking(*args: Any, out_sharding: object = None, **kwargs: Any) -> Any:
        check_unsharded("out_sharding", out_sharding)
        return function(*args, **kwargs)

    taking.__module__ = "jax.random"
    return taking
