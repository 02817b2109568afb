"""Running programs that were written for JAX, without changing them."""

from __future__ import annotations

import sys

from polyad.compat.importing import Finder
from polyad.compat.settings import config
from polyad.core import dtypes
from polyad.settings import config as ours

__all__ = ["install"]


def install() -> None:
    """Make `import jax` give polyad, and give polyad JAX's defaults for the rest of the process.

    Types are then 32 bits wide unless `jax_enable_x64` is set, and indices out of range are clamped.
    """
    if any(isinstance(finder, Finder) for finder in sys.meta_path):
        return
    if "jax" in sys.modules:
        raise RuntimeError("JAX has been imported already. Call install() first, or use `python -m polyad run`.")
    config.start()
    ours.follows_jax = True
    dtypes.bfloat16()  # Importing JAX teaches NumPy this name, and programs rely on that.
    sys.meta_path.insert(0, Finder())
