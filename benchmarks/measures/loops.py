"""Gradients through long loops."""

import functools

import numpy as np
from libraries import gradient_call, jitted, load
from results import Result, listed, megabytes, speedup
from timing import check_agreement, race, steady

import polyad as pa
from measures.scaling import allocated, growth

# Linear cost gives 10 and quadratic cost 100. The margin is for data that leaves the caches.
LINEAR = 15


def small_scan(rounds):
    rng = np.random.default_rng(0)
    arguments = rng.random(8), rng.random(8), rng.normal(size=(10_000, 8))
    calls = {library: gradient_call(library, "recurrence", arguments) for library in ("polyad", "jax")}
    yield speedup("10,000 steps over an 8-vector, against JAX", race("scan", calls, rounds)[1], target=2)


def one_element(rounds, n=10_000):
    for name in "reading", "writing":
        short, long = (np.linspace(0, 1, m) for m in (n, 10 * n))
        calls = {f"n={len(x)}": gradient_call("polyad", name, [x]) for x in (short, long)}
        check_agreement(name, {"jax": gradient_call("jax", name, [short])(), "polyad": calls[f"n={n}"]()})
        seconds = steady(calls, rounds)
        title = f"{name} one element per step, 10n against n"
        small, large = seconds.values()
        yield Result(f"{title}: time", large / small, LINEAR, at_most=True, detail=listed(seconds))
        yield growth(f"{title}: memory", {size: allocated(call) for size, call in calls.items()}, LINEAR)


def checkpoint(rounds):
    rng = np.random.default_rng(0)
    arguments = rng.random(256), rng.random(256), rng.normal(size=(100, 100))
    scan = load("measures.programs", "polyad").long_scan
    calls = {
        name: jitted("polyad", pa.grad(functools.partial(scan, wrap=wrap)), arguments)
        for name, wrap in {"without": lambda f: f, "with": pa.checkpoint}.items()
    }
    check_agreement("checkpoint", {name: call() for name, call in calls.items()})
    peaks = {name: allocated(call) for name, call in calls.items()}
    ratio = peaks["without"] / peaks["with"]
    yield Result("memory of 10,000 steps, saved by checkpoint", ratio, 2, detail=listed(peaks, megabytes))


def invertible(rounds):
    rng, leapfrog = np.random.default_rng(0), load("measures.programs", "polyad").leapfrog
    state, stiffness, peaks = tuple(rng.normal(0, 0.1, (2, 64))), rng.uniform(1, 2, 64), {}
    for steps in 1000, 100_000:
        calls = {}
        for name, wrap in {"storing": lambda f: f, "rebuilding": pa.invertible}.items():
            energy = lambda *arguments, wrap=wrap, steps=steps: (wrap(leapfrog)(*arguments, steps)[0] ** 2).sum()
            calls[name] = jitted("polyad", pa.grad(energy, (0, 1)), [state, stiffness])
        seconds = race("leapfrog", calls, rounds)[1]
        ratio, peaks[f"n={steps}"] = seconds["rebuilding"] / seconds["storing"], allocated(calls["rebuilding"])
        yield Result(
            f"{steps:,} invertible steps, time against storing", ratio, 2, at_most=True, detail=listed(seconds)
        )
    yield growth("invertible steps, memory of 100n against n", peaks, 1)
