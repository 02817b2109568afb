"""JAX's devices. There is one CPU, which goes by as many names as the program asks for."""

from __future__ import annotations

import functools
import os
import re

from polyad.backends.devices import CPU, Device
from polyad.compat.settings import config


@functools.cache
def _named(number: int) -> Device:
    alias = Device()
    alias.id, alias.infeed, alias.outfeed = number, CPU.infeed, CPU.outfeed
    return alias


def devices(backend: str | None = None) -> list[Device]:
    """Other kinds need jaxlib, which is hidden here. Libraries count these to decide whether to use `pmap`."""
    if backend not in (None, "cpu"):
        raise RuntimeError(f"Unknown backend {backend!r}: where polyad stands in for JAX, there is only 'cpu'")
    forced = re.findall(r"--xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    count = int(forced[-1]) if forced and config.jax_num_cpu_devices < 0 else config.jax_num_cpu_devices
    return [CPU, *map(_named, range(1, count))]


def default_backend() -> str:
    return CPU.platform


def local_devices(*, backend: str | None = None) -> list[Device]:
    return devices(backend)


def device_count(backend: str | None = None) -> int:
    return len(devices(backend))
