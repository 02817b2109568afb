"""Gradients of loops whose states do not fit in memory, against checkpoints that are placed by hand."""

import contextlib
import functools
import importlib

import numpy as np
from libraries import HERE, execute, jitted
from processes import can_measure_memory, in_child, peak_growth
from results import Result, listed, megabytes, speedup
from timing import check_agreement, race, steady, warm_up

import polyad as pa
import polyad.numpy as pnp
from measures.scaling import allocated

BUDGET = 100_000_000
# The lengths of stretch to try by hand. For each benchmark, the last one needs about the least memory.
STRETCHES = 50, 200, 100


@contextlib.contextmanager
def _within(budget):
    pa.config.update("gradient_memory", budget)
    try:
        yield
    finally:
        pa.config.update("gradient_memory", None)


def _scan(library, step, state, xs, stretch):
    """`lax.scan`, or with a `stretch`, the usual two levels with a checkpoint between them."""
    if stretch is None:
        return library.lax.scan(step, state, xs)
    inner = library.checkpoint(functools.partial(library.lax.scan, step))
    state, ys = library.lax.scan(inner, state, xs.reshape(-1, stretch, *xs.shape[1:]))
    return state, ys.reshape(-1, *ys.shape[2:])


def _diffusion(x, forces, stretch):
    def step(u, force):
        return u + 0.1 * (pnp.roll(u, 1) + pnp.roll(u, -1) - 2 * u) + 1e-3 * (force * u - u**3), u[0]

    return (_scan(pa, step, x, forces, stretch)[0] ** 2).sum()


def budget(rounds):
    """10,000 steps of 50,000 floats."""
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=50_000), rng.normal(size=10_000)
    calls = {
        k: jitted("polyad", pa.grad(functools.partial(_diffusion, stretch=k)), arguments) for k in (None, *STRETCHES)
    }

    plain = calls.pop(None)

    def automatic():
        with _within(BUDGET):
            return plain()

    calls = {"automatic": automatic} | {f"stretches of {k}": call for k, call in calls.items()}
    check_agreement("long loop", {name: call() for name, call in calls.items()})
    seconds, peak = steady(calls, min(rounds, 3)), allocated(automatic)
    ratio = seconds["automatic"] / min(time for name, time in seconds.items() if name != "automatic")
    yield Result("4 GB of states in 100 MB, time against the best by hand", ratio, 1.3, True, listed(seconds))
    yield Result(
        "4 GB of states in 100 MB, memory against the budget", peak / BUDGET, 1, at_most=True, detail=megabytes(peak)
    )


def _wave(name, stretch=None):
    """A call of the example's gradient. JAX cannot store 20,000 fields in the budget, so it needs a `stretch`."""
    library, example = importlib.import_module(name), execute(HERE.parent / "examples" / "wave_speed.py", name)
    rows, columns, pulses, damping = example.survey(128, 20_000)

    def misfit(speed, heard, pulses):
        step, rest = example.stepper(speed, rows, columns, damping), (library.numpy.zeros(speed.shape),) * 2
        return ((_scan(library, step, rest, pulses, stretch)[1] - heard) ** 2).sum()

    return jitted(name, library.grad(misfit), [example.true_speed(128), np.zeros(pulses.shape), pulses])


def memory_of_wave(name, stretch):
    """Of a first call, and so with the compiler's."""
    warm_up(name, large=False)
    with _within(BUDGET):
        return peak_growth(_wave(name, stretch))


def wave(rounds):
    with _within(BUDGET):
        seconds = race("wave", {"polyad": _wave("polyad")} | {k: _wave("jax", k) for k in STRETCHES[1:]}, 1)[1]
    best = min(STRETCHES[1:], key=seconds.get)
    yield speedup("wave speed, against JAX with checkpoints by hand", seconds | {"jax": seconds[best]}, target=1)
    if can_measure_memory():
        peaks = {name: in_child(memory_of_wave, name, k) for name, k in [("polyad", None), ("jax", STRETCHES[-1])]}
        yield Result(
            "wave speed, peak memory against JAX's", peaks["jax"] / peaks["polyad"], 1, detail=listed(peaks, megabytes)
        )
