"""Whole programs on JAX's libraries, unchanged, in a process with JAX and in one where polyad stands in for it."""

import contextlib
import os
import subprocess
import sys

import numpy as np
from libraries import HERE
from results import Result, speedup
from timing import geometric_mean

PROGRAMS = "nuts", "svi", "ode_fit", "stiff_ode", "least_squares", "training"
LAUNCHERS = {"polyad": ["-m", "polyad", "run"], "jax": []}
TARGETS = {"first call": 4, "later calls": 4}


def _ask(process):
    """The seconds of one call, its result, and the tolerance for that."""
    print(file=process.stdin, flush=True)
    seconds, tolerance, *result = map(float, process.stdout.readline().split())
    return seconds, result, tolerance


def _race(name, rounds):
    """The two processes take turns."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = {"cwd": HERE / "on_libraries", "env": os.environ | {"JAX_ENABLE_X64": "1"}, **pipes}
    with contextlib.ExitStack() as stack:
        processes = {
            library: stack.enter_context(subprocess.Popen([sys.executable, *launcher, "serve.py", name], **options))
            for library, launcher in LAUNCHERS.items()
        }
        for process in processes.values():
            process.stdout.readline()
        first, *later = ({library: _ask(process) for library, process in processes.items()} for _ in range(rounds + 1))
    (_, ours, tolerance), (_, theirs, _) = first.values()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(), err_msg=name)
    return {
        "first call": {library: first[library][0] for library in LAUNCHERS},
        "later calls": {library: min(turn[library][0] for turn in later) for library in LAUNCHERS},
    }


def programs(rounds, names=PROGRAMS):
    ratios = {kind: {} for kind in TARGETS}
    for name in names:
        for kind, seconds in _race(name, rounds).items():
            yield (result := speedup(f"{name}, {kind}, against JAX", seconds, target=1))
            ratios[kind][name] = result.value
    for kind, target in TARGETS.items():
        mean = geometric_mean(ratios[kind].values())
        yield Result(f"programs on libraries, {kind}, against JAX", mean, target, detail=f"mean of {len(names)}")
