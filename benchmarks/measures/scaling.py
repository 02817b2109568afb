"""How memory grows with the data, and how time falls with threads."""

import os

from catalogue import WORKLOADS
from processes import in_child
from results import Result, listed
from timing import steady

from polyad.backends.cpu.python.libraries import memory_usage

# Workloads with much arithmetic per byte.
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
