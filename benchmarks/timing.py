"""Fair times on a noisy machine: rivals take turns, and each is judged by its best."""

import gc
import itertools
import math
import time

import numpy as np
from libraries import jitted, load

import polyad as pa
from polyad.backends.cpu import maths
from polyad.backends.cpu.llvm.machine import host
from polyad.backends.cpu.llvm.operands import Type
from polyad.backends.cpu.python import libraries

# Idle worker threads spin for a while before they sleep, and would take a core from the next rival.
SETTLE_SECONDS = 0.02
# Calls are timed in batches at least this long, so that reading the clock does not count.
BATCH_SECONDS = 1e-3
TOLERANCES = {np.dtype("float64"): 1e-9, np.dtype("complex128"): 1e-9, np.dtype("float32"): 1e-4}


def timed(call, count=1):
    """The seconds per call, and the last result. A rival in another process has its own `timed`."""
    if hasattr(call, "timed"):
        return call.timed(count)
    start = time.perf_counter()
    for _ in range(count - 1):
        call()
    result = call()
    return (time.perf_counter() - start) / count, result


def steady(calls, rounds, turn_seconds=0.04):
    """The least seconds per call of each named rival."""
    best = {name: timed(call)[0] for name, call in calls.items()}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + turn_seconds
            while time.perf_counter() < end:
                best[name] = min(best[name], timed(call, math.ceil(BATCH_SECONDS / best[name]))[0])
    return best


def check_agreement(what, results):
    """Raise unless every rival has the first one's arrays, each to a fraction of its largest entry."""
    (first, expected), *others = ((name, pa.tree.leaves(result)) for name, result in results.items())
    for name, found in others:
        for a, b in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
            tolerance = TOLERANCES.get(b.dtype, 0) * np.abs(b).max(initial=0)
            message = f"{what}: {name} disagrees with {first}"
            np.testing.assert_allclose(a, b, 0, tolerance, equal_nan=False, err_msg=message, strict=True)


def race(what, calls, rounds):
    """The seconds of each rival's first call and of its steady calls, once their results agree."""
    first, results = {}, {}
    for name, call in calls.items():
        gc.collect()  # Or one rival would pay for collecting the other's garbage.
        time.sleep(SETTLE_SECONDS)
        first[name], results[name] = timed(call)
    check_agreement(what, results)
    results.clear()
    return first, steady(calls, rounds)


def warm_up(library, large=True):
    """Pay what a library pays once per process or per installation, on a function that is measured nowhere."""
    source = load("measures.programs", library)
    if library == "polyad" and large:
        _link_maths()
    for dtype, n in [("float32", 300), ("float64", 300)] if large else [("float64", 8)]:
        jitted(library, source.unrelated, [np.ones((n, n), dtype)])()


def _link_maths():
    """Each function is compiled once per installation, at three widths. So is the rest of the run time."""
    for name in (
        "fourier.complex.f32",
        "fourier.complex.f64",
        "product.c64",
        "product.c128",
        "elimination.lu.f64",
        "svd.f64",
    ):
        libraries.address(name)
    names = [
        "exp",
        "log",
        "log1p",
        "erf_inv",
        "lgamma",
        "digamma",
        *(name for pair in maths.PAIRS for name in (*pair, "_and_".join(pair))),
    ]
    for name, bits, registers in itertools.product(names, (32, 64), range(3)):
        type = Type("f", bits, max(1, registers * 8 * host().register_bytes // bits))
        libraries.address(f"maths.{name}.{type.suffix}")


def geometric_mean(ratios):
    return math.exp(np.mean(np.log(list(ratios))))
