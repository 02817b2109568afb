"""Tests get a disk cache of their own, whole tracebacks and checked IR. JAX, as an oracle, gets 64-bit types."""

import collections
import gc
import importlib.metadata
import os
import tempfile

import pytest
from covering import covering_sample

if "PYTEST_XDIST_WORKER" not in os.environ:  # Workers inherit it.
    _cache = tempfile.TemporaryDirectory()
    os.environ["POLYAD_CACHE_DIR"] = _cache.name
os.environ["JAX_ENABLE_X64"] = "1"
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Tests run what XLA compiles only once or twice. It aborts on a flag that it does not know.
_XLA_FLAGS = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
if any(found.version.startswith("0.10.") for found in importlib.metadata.distributions(name="jaxlib")):
    _XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _XLA_FLAGS)


def pytest_configure():
    import polyad
    from polyad.compiler import pipeline

    gc.disable()  # Until all is imported and collected.
    polyad.config.update("traceback_filtering", "off")
    pipeline.checking = True


@pytest.fixture
def narrow():
    """32-bit types, which is the default under `python -m polyad run`."""
    from sampling import with_bits

    with with_bits(32):
        yield


def pytest_generate_tests(metafunc):
    """A test that takes `widest` runs with 32-bit types too: under --full, or always if it is marked `both_widths`."""
    if "widest" in metafunc.fixturenames:
        both = metafunc.config.getoption("full") or metafunc.definition.get_closest_marker("both_widths")
        metafunc.parametrize("widest", [64, 32] if both else [64], indirect=True, ids="x{}".format)


@pytest.fixture
def widest(request):
    """The number of bits in the widest real types, which is set for JAX too."""
    import jax
    from sampling import with_bits

    with with_bits(request.param), jax.enable_x64(request.param == 64):
        yield request.param


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long forms, such as every law in every dtype")
    parser.addoption("--c-runner", default="", help="a command to run exported laws under, such as valgrind")
    parser.addoption("--c-triple", help="a machine to export the laws for, with its cross compiler and LAPACK at hand")
    parser.addoption("--every-case", action="store_true", help="run each law on every case, in its main dtype")
    parser.addoption("--backend", default="cpu", help="the back end that every law compiles for")


def _as_key(value):
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value


def pytest_collection_modifyitems(config, items):
    """Without --full, a test marked `long` is left out, and one marked `sampled(n)` runs one in n of its combinations.

    Every value of every parameter still runs, unless the mark names it as a plain seed: `sampled(3, seed="seed")`.
    """
    if config.getoption("full"):
        return
    items[:] = [item for item in items if not item.get_closest_marker("long")]
    tests, dropped = collections.defaultdict(dict), set()
    for item in items:
        if mark := item.get_closest_marker("sampled"):
            values = [value for name, value in item.callspec.params.items() if name != mark.kwargs.get("seed")]
            row = tuple(map(_as_key, values))
            tests[item.function, *mark.args][item.name] = row
    for (function, one_in), combinations in tests.items():
        dropped |= {(function, name) for name in combinations.keys() - covering_sample(combinations, one_in)}
    items[:] = [item for item in items if (item.function, item.name) not in dropped]


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """So that a test which collects garbage does not walk what all the files before it have left."""
    gc.collect()
    gc.freeze()


def pytest_collection_finish():
    # Left alone, the collector would keep walking JAX, SciPy and every test.
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
    gc.enable()
