"""Tests get a disk cache of their own, and JAX, as an oracle, gets 64-bit types."""

import os
import tempfile

_cache = tempfile.TemporaryDirectory()
os.environ["POLYAD_CACHE_DIR"] = _cache.name
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="check every law in every dtype, which takes much longer")
