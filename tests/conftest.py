"""Tests get a disk cache of their own, and JAX, as an oracle, gets 64-bit types."""

import os
import tempfile

_cache = tempfile.TemporaryDirectory()
os.environ["POLYAD_CACHE_DIR"] = _cache.name
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
