"""The back ends by name. Each is imported when it is first wanted."""

from __future__ import annotations

import functools
import importlib
from typing import cast

from polyad.backends.protocol import Backend

MODULES = {"cpu": "polyad.backends.cpu.backend", "xla": "polyad.backends.xla.backend"}


@functools.cache
def backend_named(name: str) -> Backend:
    return cast(Backend, importlib.import_module(MODULES[name]))
