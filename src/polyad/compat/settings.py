"""`jax.config`. A setting is one of polyad's, or cannot change a result, or takes only the values that hold here."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from polyad.core.trace import context
from polyad.nans import watching
from polyad.settings import Settings
from polyad.settings import config as ours

# The settings that polyad has too.
_OURS = "debug_nans", "disable_jit", "enable_x64", "traceback_filtering"
# Each setting's values that hold here, with the default first.
_FIXED: dict[str, tuple[Any, ...]] = {
    "debug_infs": (False,),
    "debug_key_reuse": (False,),
    "default_prng_impl": ("threefry2x32",),
    "platform_name": ("", "cpu"),
    "platforms": (None, "", "cpu"),
    "threefry_partitionable": (True,),
}
# Settings that take any value, and their defaults. A matrix product always has the full precision of its dtype,
# a leaked array raises when it is used, and what strict promotion would refuse has its usual result.
_FREE: dict[str, Any] = {
    "check_tracer_leaks": False,
    "compilation_cache_dir": None,
    "default_matmul_precision": None,
    "enable_compilation_cache": True,
    "enable_custom_prng": False,
    "log_compiles": False,
    "num_cpu_devices": -1,
    "numpy_dtype_promotion": "standard",
    "numpy_rank_promotion": "allow",
    "persistent_cache_min_compile_time_secs": 1.0,
    "persistent_cache_min_entry_size_bytes": 0,
}


class Config:
    """The type of `jax.config`."""

    def __init__(self) -> None:
        self._values = {name: values[0] for name, values in _FIXED.items()} | _FREE

    def start(self) -> None:
        """Take JAX's defaults, and the settings that it would take from the environment."""
        ours.update("check_indices", False)
        ours.update("enable_x64", False)
        self._take(lambda name: os.environ.get(name.upper()))

    def parse_flags_with_absl(self) -> None:
        """Take settings from the command line, as in `--jax_enable_x64` or `--jax_traceback_filtering=off`."""
        flags = {name: value or "true" for name, _, value in (argument.partition("=") for argument in sys.argv[1:])}
        self._take(lambda name: "false" if f"--no{name}" in flags else flags.get(f"--{name}"))

    def _take(self, text_for: Callable[[str], str | None]) -> None:
        for name in (f"jax_{short}" for short in (*_OURS, *self._values)):
            given, default = text_for(name), self.read(name)
            if given and isinstance(default, bool):
                self.update(name, given.lower() in ("1", "on", "t", "true", "y", "yes"))
            elif given and isinstance(default, str | int):
                self.update(name, type(default)(given))

    def read(self, name: str) -> Any:
        short = name.removeprefix("jax_")
        if short in Settings._fields:
            return getattr(ours.settings, short)
        if short == "traceback_filtering":
            return ours.traceback_filtering
        if short == "debug_nans":
            return watching.is_on()
        if short == "disable_jit":
            return context.interpreting
        if short not in self._values:
            raise AttributeError(f"polyad, which stands in for JAX here, has no setting {name!r}")
        return self._values[short]

    def update(self, name: str, value: Any) -> None:
        self.read(name)
        short = name.removeprefix("jax_")
        if short in (*Settings._fields, "traceback_filtering"):
            ours.update(short, value)
        elif short == "debug_nans":
            watching.switch(bool(value))
        elif short == "disable_jit":
            context.interpreting = bool(value)
        elif short in _FREE or value in _FIXED[short]:
            self._values[short] = value
        else:
            raise NotImplementedError(
                f"with polyad, {name} can be {' or '.join(map(repr, _FIXED[short]))}, not {value!r}"
            )

    @contextlib.contextmanager
    def set(self, name: str, new_val: Any = True) -> Iterator[None]:
        before = self.read(name)
        self.update(name, new_val)
        try:
            yield
        finally:
            self.update(name, before)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("jax_") and name != "x64_enabled":
            raise AttributeError(f"polyad, which stands in for JAX here, has no jax.config.{name}")
        return self.read("jax_enable_x64" if name == "x64_enabled" else name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("jax_"):
            raise AttributeError(f"assigning would have no effect; write jax.config.update({name!r}, {value!r})")
        super().__setattr__(name, value)


config = Config()


def setting(name: str) -> Callable[..., contextlib.AbstractContextManager[None]]:
    """JAX's context manager of this name."""
    return functools.partial(config.set, f"jax_{name}")
