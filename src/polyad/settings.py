"""Settings that change what a trace records. They are one immutable value, which is part of every cache key."""

from __future__ import annotations

from numbers import Real
from typing import NamedTuple

from polyad.diagnostics.tracebacks import Filtering, with_boundaries
from polyad.quotas import usable_memory

_MOST_BYTES = 1 << 60
# JAX's values. All but "off" do the same here.
_FILTERING = "auto", "off", "quiet_remove_frames", "remove_frames", "tracebackhide"


class Settings(NamedTuple):
    enable_x64: bool = True
    check_indices: bool = True


@with_boundaries
class Config:
    """The type of `polyad.config`.

    | Setting | When false |
    | --- | --- |
    | `enable_x64` | Types are at most 32 bits wide, as JAX's are by default. |
    | `check_indices` | A read out of range is clamped and a write is dropped, as in JAX. |

    `traceback_filtering` is "auto", which leaves polyad's own frames out of tracebacks, or "off".
    `gradient_memory` is the bytes that one call may keep of its loops for the backward pass. None is the default, a
    quarter of what the process may use.
    """

    __slots__ = ("_gradient_memory", "follows_jax", "settings")

    def __init__(self) -> None:
        self.settings = Settings()
        # Whether polyad stands in for JAX, where `+=` only rebinds a name, and the order of a dict means nothing.
        self.follows_jax = False
        self._gradient_memory: int | None = None

    @property
    def gradient_memory(self) -> int:
        return usable_memory() // 4 if self._gradient_memory is None else self._gradient_memory

    @property
    def traceback_filtering(self) -> str:
        """It changes no trace, so it is no part of `settings`."""
        return Filtering.mode

    def update(self, name: str, value: bool | str | float | None) -> None:
        if name in Settings._fields:
            self.settings = self.settings._replace(**{name: bool(value)})
        elif name == "gradient_memory":
            if value is not None and (isinstance(value, bool) or not isinstance(value, Real) or not value >= 0):
                raise ValueError(f"gradient_memory is a number of bytes, or None for the default, not {value!r}")
            self._gradient_memory = None if value is None else int(min(value, _MOST_BYTES))
            self.settings = self.settings._replace()  # Traces still serve, but quick ways to their code do not.
        elif name != "traceback_filtering":
            known = ", ".join([*Settings._fields, "gradient_memory"])
            raise AttributeError(f"there is no setting {name!r}; there are {known} and traceback_filtering")
        elif isinstance(value, str) and value in _FILTERING:
            Filtering.mode = value
        else:
            raise ValueError(f'traceback_filtering is "auto" or "off", not {value!r}')


config = Config()
