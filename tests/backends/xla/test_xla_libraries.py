"""Programs on numpyro, diffrax and other libraries, with polyad standing in for JAX and XLA running all of it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


def run(*arguments, wide):
    environment = os.environ | {"JAX_ENABLE_X64": str(int(wide))}
    command = [sys.executable, "-m", "polyad", "run", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


PROGRAMS = ["debugging", "equations", "inference", "roots", "sample", "solve"]
BENCHMARKS = ["least_squares", "nuts", "ode_fit", "stiff_ode", "svi", "training"]


def pytest_generate_tests(metafunc):
    """All but the first take ten seconds or more, and wait for --full."""
    metafunc.parametrize("name", PROGRAMS + BENCHMARKS if metafunc.config.getoption("full") else PROGRAMS[:1])


def test_program(name):
    """A program checks itself. A benchmark must give what it does on the CPU."""
    if name in PROGRAMS:
        run(HERE / "all_on.py", "xla", ROOT / "tests/compat/jax_programs" / f"{name}.py", wide=False)
        return
    path = ROOT / "benchmarks/on_libraries" / f"{name}.py"
    printed = (run(HERE / "all_on.py", backend, path, wide=True) for backend in ("xla", "cpu"))
    (found, tolerance), (expected, _) = map(json.loads, printed)
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())
