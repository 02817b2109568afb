"""What a call, an uncompiled gradient and the import cost when there is next to no arithmetic."""

import compileall
import contextlib
import functools
import importlib
import importlib.util
import signal
import threading
import time
from pathlib import Path

import numpy as np
from libraries import LIBRARIES, awaited, load, own_arrays
from processes import python
from results import Result, duration, listed, slowdown, speedup
from timing import check_agreement, race, steady

import polyad
import polyad as pa


class _Model:
    def __init__(self, fields):
        vars(self).update(fields)


def warm_call(rounds):
    x = np.linspace(0, 1, 10)
    function_of_dict = load("measures.programs", "polyad").small_of_dict
    cases = [
        ("a NumPy array of 10", "small", x),
        ("a dict of ten such", "small_of_dict", {f"w{i}": x + i for i in range(10)}),
    ]
    for title, name, argument in cases:
        calls = {}
        for library, package in _packages():
            function = getattr(load("measures.programs", library), name)
            calls[library] = awaited(library, package.jit(package.grad(function)), argument)
        yield speedup(f"warm call on {title}, against JAX", race(title, calls, rounds)[1], target=12)
    calls["polyad"] = awaited("polyad", polyad.jit(polyad.grad(lambda x: function_of_dict(vars(x)))), _Model(argument))
    check_agreement("object", {"polyad": vars(calls["polyad"]()), "jax": calls["jax"]()})
    yield speedup("warm call on an object of ten such, against JAX's dict", steady(calls, rounds), target=1)


def jit_again(rounds):
    """`jit(g)(x)` written inside a loop. The margin over keeping `jit(g)` is for noise."""
    rng, g = np.random.default_rng(0), pa.grad(load("measures.programs", "polyad").recurrence)
    arguments = rng.random(8), rng.random(8), rng.normal(size=(10_000, 8))
    calls = {"kept": functools.partial(pa.jit(g), *arguments), "again": lambda: pa.jit(g)(*arguments)}
    yield slowdown("jit(g)(x) each time, against keeping jit(g)", race("jit again", calls, rounds)[1], 1.1)
    calls = {}
    for library, package in _packages():
        small = package.grad(load("measures.programs", library).small)
        calls[library] = awaited(library, lambda jit, g, x: jit(g)(x), package.jit, small, np.linspace(0, 1, 10))
    yield speedup("jit(g)(x) each time on an array of 10, against JAX", race("jit again", calls, rounds)[1], target=1)


def eager_gradient(rounds):
    x, calls = np.linspace(0, 1, 10), {}
    for library, package in _packages():
        gradient = package.grad(load("measures.programs", library).small)
        calls[library] = awaited(library, gradient, *own_arrays(library, [x]))
    if importlib.util.find_spec("autograd"):
        gradient = importlib.import_module("autograd").grad(load("measures.programs", "polyad").small)
        calls["autograd"] = functools.partial(gradient, x, importlib.import_module("autograd.numpy"))
    _, seconds = race("grad without jit", calls, rounds)
    yield speedup("grad without jit, against JAX", seconds, target=10)
    title = "grad without jit, against autograd"
    yield speedup(title, seconds, "autograd", target=1) if "autograd" in seconds else Result(title, None, 1)


def masks(rounds):
    """The code that a function gets once its derivative has met a NaN, against the plain code, on the same data."""
    rng, programs = np.random.default_rng(0), load("measures.programs", "polyad")
    rows, weights = rng.random((4096, 128)), [rng.normal(0, 0.1, (128, 128)) for _ in range(2)]
    spoilt = np.where(np.arange(len(rows))[:, None] % 2, rows, np.nan)
    for title, function, first in ("elementwise", programs.guarded, rows[0]), ("a network", programs.padded, weights):
        plain, masked = (polyad.jit(polyad.grad(function)) for _ in range(2))
        masked(first, spoilt)
        calls = {"masked": functools.partial(masked, first, rows), "plain": functools.partial(plain, first, rows)}
        seconds = race(title, calls, rounds)[1]
        yield Result(
            f"time with masks against plain, {title}", seconds["masked"] / seconds["plain"], detail=listed(seconds)
        )


def importing(rounds):
    compileall.compile_dir(Path(polyad.__file__).parent, quiet=1)  # As pip has done for JAX.
    code = "import time; start = time.perf_counter(); import {0}, {0}.numpy; print(time.perf_counter() - start)"
    samples = [[python(code.format(library)) for library in LIBRARIES] for _ in range(rounds)]
    yield speedup("import, against JAX", dict(zip(LIBRARIES, np.min(samples, axis=0).tolist(), strict=True)), target=3)


def _packages():
    return [(library, importlib.import_module(library)) for library in LIBRARIES]


def interrupt(rounds):
    """The longest that an endless loop runs on after Ctrl-C."""
    spin, sent, longest = pa.jit(lambda x: pa.lax.while_loop(lambda y: y > 0, lambda y: y / 2 + 1, x)), [], 0
    spin(0.0)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def press():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    for k in range(3 * rounds):
        threading.Timer(0.1 + k / 137, press).start()
        with contextlib.suppress(KeyboardInterrupt):
            spin(1.0)
        longest = max(longest, time.perf_counter() - sent[-1])
    yield Result("time to stop on Ctrl-C, against 0.2 s", longest / 0.2, 1, at_most=True, detail=duration(longest))
