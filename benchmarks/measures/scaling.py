"""How memory grows with the data and compile time with the program, and how time falls with threads."""

import functools
import os

import numpy as np
from catalogue import WORKLOADS
from libraries import LIBRARIES, jitted, load
from processes import in_child
from results import Result, listed, speedup
from timing import race, steady, timed

import polyad as pa
import polyad.numpy as pnp
from polyad.backends.cpu.python.libraries import memory_usage

# Workloads with much arithmetic per byte, and no product large enough for BLAS.
COMPUTE_BOUND = "curve-fit", "forces", "kmeans"
# Differences in memory smaller than this are scratch space and rounding, not growth.
SLACK_BYTES = 64 << 10


def allocated(call):
    """The most bytes that polyad's compiled code holds during a call, by its allocator's own count."""
    call()
    before = memory_usage().live
    call()
    return memory_usage().peak - before


def growth(name, peaks, target):
    small, large = peaks.values()
    ratio = max(large, SLACK_BYTES) / max(small, SLACK_BYTES)
    return Result(name, ratio, target, at_most=True, detail=listed(peaks, "{:,} B".format))


def sum_memory(rounds):
    for name, n in ("curve-fit", 100_000), ("gmm", 10_000):
        workload = WORKLOADS[name]
        resized = {f"n={m}": workload._replace(sizes=workload.sizes | {"n": m}) for m in (n, 10 * n)}
        peaks = {size: allocated(workload.call("polyad")) for size, workload in resized.items()}
        yield growth(f"extra memory of {name}, 10n against n", peaks, 1)


def compute_bound_seconds():
    return steady({name: WORKLOADS[name].call("polyad") for name in COMPUTE_BOUND}, rounds=2)


def threads(rounds):
    if (os.cpu_count() or 1) < 2:
        yield Result("two threads against one", None, 1.7, detail="one core")
        return
    samples = {"1": [], "2": []}
    for _ in range(max(rounds // 2, 1)):
        for count, found in samples.items():
            found.append(in_child(compute_bound_seconds, POLYAD_NUM_THREADS=count))
    for name in COMPUTE_BOUND:
        one, two = (min(sample[name] for sample in found) for found in samples.values())
        yield Result(f"{name}, two threads against one", one / two, 1.7, detail=listed({"one": one, "two": two}))


# One trip of a Python loop, and about how many operations it and its derivative have.
TRIPS = {
    "elementwise": (lambda x, k: pnp.sin(x) * 1.01 + x, 8),
    "reductions": (lambda x, k: x / (x * x).sum() + 1, 16),
    "updates": (lambda x, k: x.at[k % 50].set(x[(7 * k + 1) % 50] * 0.5 + x[3]), 20),
}


def unrolled(rounds):
    """Run once whatever `rounds` is, since it takes a minute."""
    for name, (trip, operations) in TRIPS.items():
        seconds = {}
        for size in 2000, 20_000:
            trips = range(size // operations)
            gradient = pa.jit(pa.grad(lambda x, trip=trip, trips=trips: functools.reduce(trip, trips, x).sum()))
            seconds[f"{size:,}"] = timed(functools.partial(gradient, np.ones(50)))[0]
        short, long = seconds.values()
        yield Result(f"first call per operation, {name}, 10n against n", long / short / 10, 1.5, True, listed(seconds))


def four_times_the_program(rounds):
    """Run once whatever `rounds` is, since a second call would not compile."""
    for name, small in ("wide", 30), ("deep", 3), ("carries", 40):
        first = {}
        for count in small, 4 * small:
            programs = {library: getattr(load("measures.large_programs", library), name) for library in LIBRARIES}
            calls = {library: jitted(library, *program(count)) for library, program in programs.items()}
            first[count] = race(name, calls, 0)[0]
        ours = {f"n={count}": seconds["polyad"] for count, seconds in first.items()}
        ratio = first[4 * small]["polyad"] / first[small]["polyad"]
        yield Result(f"first call, {name}, 4n against n", ratio, 4.5, at_most=True, detail=listed(ours))
        yield speedup(f"first call, {name}, n={4 * small}, against JAX", first[4 * small], target=1)
