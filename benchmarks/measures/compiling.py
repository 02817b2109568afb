"""How the first call grows with the program, and what the disk cache saves.

Each is run once whatever `rounds` is, since a second call would not compile.
"""

import functools
import os
import tempfile

import numpy as np
from libraries import LIBRARIES, jitted, load
from processes import in_child, python
from results import Result, listed, slowdown, speedup
from timing import race, timed, warm_up

import polyad as pa
import polyad.numpy as pnp
from measures import large_programs

# One trip of a Python loop, and about how many operations it and its derivative have.
TRIPS = {
    "elementwise": (lambda x, k: pnp.sin(x) * 1.01 + x, 8),
    "reductions": (lambda x, k: x / (x * x).sum() + 1, 16),
    "updates": (lambda x, k: x.at[k % 50].set(x[(7 * k + 1) % 50] * 0.5 + x[3]), 20),
}


def unrolled(rounds):
    for name, (trip, operations) in TRIPS.items():
        seconds = {}
        for size in 2000, 20_000:
            trips = range(size // operations)
            gradient = pa.jit(pa.grad(lambda x, trip=trip, trips=trips: functools.reduce(trip, trips, x).sum()))
            seconds[f"{size:,}"] = timed(functools.partial(gradient, np.ones(50)))[0]
        short, long = seconds.values()
        yield Result(f"first call per operation, {name}, 10n against n", long / short / 10, 1.5, True, listed(seconds))


def _growth(name, small, factor, target):
    """A program at two sizes: the larger against the smaller, and each against JAX."""
    programs = {library: getattr(load("measures.large_programs", library), name) for library in LIBRARIES}
    first = {}
    for count in small, factor * small:
        calls = {library: jitted(library, *program(count)) for library, program in programs.items()}
        first[f"n={count}"] = race(name, calls, 0)[0]
    ours = {size: seconds["polyad"] for size, seconds in first.items()}
    yield slowdown(f"first call, {name}, {factor}n against n", ours, target)
    for size, seconds in first.items():
        yield speedup(f"first call, {name}, {size}, against JAX", seconds, target=1)


def four_times_the_program(rounds):
    for name, small in ("wide", 30), ("long", 25), ("deep", 3), ("carries", 40):
        yield from _growth(name, small, 4, 4.5)


def nested_loops(rounds):
    """The target has the same margin over linear growth as that for four times the program."""
    return _growth("nested", 4, 2, 2.25)


def layers_seconds(count, jit_block):
    warm_up("polyad")
    os.environ["POLYAD_CACHE_DIR"] = ""
    return timed(jitted("polyad", *large_programs.deep(count, pa.jit if jit_block else lambda block: block)))[0]


def many_layers(rounds):
    """Each in a fresh process with no disk cache, so that the deeper one cannot use the code of the other."""
    for title, jit_block, target in ("a jitted block", True, 2.5), ("a plain function", False, 5):
        seconds = {f"n={count}": in_child(layers_seconds, count, jit_block) for count in (4, 32)}
        yield slowdown(f"first call, 32 layers against 4, {title}", seconds, target)


# It imports no more of polyad than a user's program would.
_FIRST_CALL = """
import time
from catalogue import MODELS
call = MODELS[{name!r}].call("polyad")
start = time.perf_counter()
loss, _ = call()
print([time.perf_counter() - start, float(loss)])
"""


def warm_cache(rounds, names=("transformer", "batched-lstm", "kalman")):
    """The cold process already finds what is compiled once per installation."""
    with tempfile.TemporaryDirectory() as cache:
        in_child(warm_up, "polyad", POLYAD_CACHE_DIR=cache)
        for name in names:
            code = _FIRST_CALL.format(name=name)
            (cold, expected), (warm, found) = (python(code, POLYAD_CACHE_DIR=cache) for _ in range(2))
            np.testing.assert_equal(found, expected, err_msg=name)
            yield slowdown(f"first call, {name}, warm disk cache against cold", {"cold": cold, "warm": warm}, 0.25)
