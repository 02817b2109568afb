"""Python runs this as it starts, in each process that descends from `polyad run`, whose folder is on `PYTHONPATH`.

Such a process pays for polyad only if it imports JAX. One in an environment that has no polyad is left alone.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys


class _OnFirstImport:
    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name not in ("jax", "jaxlib") or importlib.util.find_spec("polyad") is None:
            return None
        from polyad import compat

        compat.install()
        return importlib.util.find_spec(name)


def _start() -> None:
    sys.meta_path.insert(0, _OnFirstImport())
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    # This module hides any other of its name.
    if (hidden := importlib.machinery.PathFinder.find_spec(__name__)) and hidden.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    _start()
