"""What a pickle of JAX's arrays and keys calls as it is loaded. The names and arguments are those in such pickles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from polyad.compat.sharding import refusing
from polyad.core.array import Array, _restore
from polyad.random.keys import Key, wrap_key_data

__all__ = [
    "PRNGImpl", "PRNGKeyArray", "_reconstruct_array", "threefry_fold_in", "threefry_random_bits", "threefry_seed",
    "threefry_split",
]  # fmt: skip

threefry_seed, threefry_split, threefry_random_bits, threefry_fold_in = (
    refusing(f"threefry_{name}", "use jax.random.") for name in ("seed", "split", "random_bits", "fold_in")
)


def _reconstruct_array(make: Callable[..., Any], args: tuple[Any, ...], state: Any, aval: dict[str, Any]) -> Array:
    """The first three are what NumPy pickles an array as."""
    data = make(*args)
    data.__setstate__(state)
    return _restore(data, aval["weak_type"])


class PRNGImpl(NamedTuple):
    """Which generator a key is for."""

    key_shape: tuple[int, ...]
    seed: Any
    split: Any
    random_bits: Any
    fold_in: Any
    name: str
    tag: str


class PRNGKeyArray(Key):
    """A pickle makes an empty one and then fills it, at which it becomes a plain `Key`."""

    __slots__ = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        Key.__init__(self, wrap_key_data(state["_base_array"], impl=state["_impl"].name)._words)
        self.__class__ = Key  # type: ignore[assignment]
