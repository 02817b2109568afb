"""Tests get a disk cache of their own and whole tracebacks, and JAX, as an oracle, gets 64-bit types."""

import os
import tempfile

_cache = tempfile.TemporaryDirectory()
os.environ["POLYAD_CACHE_DIR"] = _cache.name
os.environ["JAX_ENABLE_X64"] = "1"
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Tests run what XLA compiles only once or twice.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


def pytest_configure():
    import polyad

    polyad.config.update("traceback_filtering", "off")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long forms, such as every law in every dtype")
    parser.addoption("--backend", default="cpu", help="the back end that every law compiles for")
