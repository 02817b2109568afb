"""Settings that change what a trace records. They are one immutable value, which is part of every cache key."""

from __future__ import annotations

from typing import NamedTuple


class Settings(NamedTuple):
    enable_x64: bool = True
    check_indices: bool = True
    strong_zeros: bool = True


class Config:
    """The type of `polyad.config`.

    | Setting | When false |
    | --- | --- |
    | `enable_x64` | Types are at most 32 bits wide, as JAX's are by default. |
    | `check_indices` | A read out of range is clamped and a write is dropped, as in JAX. |
    | `strong_zeros` | Zero times infinity in a derivative is NaN. |
    """

    __slots__ = ("settings",)

    def __init__(self) -> None:
        self.settings = Settings()

    def update(self, name: str, value: bool) -> None:
        if name not in Settings._fields:
            raise AttributeError(f"there is no setting {name!r}; there are {', '.join(Settings._fields)}")
        self.settings = self.settings._replace(**{name: bool(value)})


config = Config()
