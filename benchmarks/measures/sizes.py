"""Data whose size varies."""

import gc
import math
import os
from unittest import mock

import numpy as np
from catalogue import WORKLOADS
from libraries import LIBRARIES, awaited, gradient_call, load
from results import Result, listed, speedup
from timing import check_agreement, race, timed

import polyad as pa

# The workloads whose long axes are declared symbolic, and how.
DECLARED = {
    "lse": ("(n,)",),
    "curve-fit": (None, "(n,)", "(n,)"),
    "gmm": (None, "(n, _)"),
    "softmax": ("(n, _)", "(n,)"),
    "forces": ("(n, 3)", "(n,)"),
}


def many_lengths(rounds):
    """Run once whatever `rounds` is, since only the first time compiles."""
    import jax

    rng = np.random.default_rng(0)
    w, data = rng.random(3), [rng.normal(size=(n, 4)) for n in rng.choice(range(10, 5000), 200, replace=False)]
    ours = pa.jit(pa.grad(load("measures.programs", "polyad").mean_loss))
    on_jax = load("measures.programs", "jax")
    exact, padded = (jax.jit(jax.grad(loss)) for loss in (on_jax.mean_loss, on_jax.padded_mean_loss))

    def pad(x):
        return np.pad(x, [(0, (1 << (len(x) - 1).bit_length()) - len(x)), (0, 0)])

    calls = {
        "polyad": lambda: [ours(w, x) for x in data],
        "jax": awaited("jax", lambda: [exact(w, x) for x in data]),
        "padded jax": awaited("jax", lambda: [padded(w, pad(x), len(x)) for x in data]),
    }
    seconds, results = {}, {}
    for name, call in calls.items():
        seconds[name], results[name] = timed(call)
    check_agreement("200 lengths", results)
    yield speedup("200 lengths with compiling, against JAX", seconds, target=100)
    yield speedup("200 lengths with compiling, against JAX padded to 2^k", seconds, "padded jax", target=5)


def _ragged_call(library):
    rng = np.random.default_rng(0)
    # Log-normal, like the lengths of documents: the median is 20 and the longest about fifty times that.
    lengths = np.ceil(rng.lognormal(3, 1, 10_000)).astype(int)
    w, values = rng.random(3), rng.normal(size=lengths.sum())
    if library == "polyad":
        return gradient_call(library, "ragged_loss", [w, pa.Ragged(values, lengths)])
    padded = np.zeros((len(lengths), lengths.max()))
    padded[np.arange(lengths.max()) < lengths[:, None]] = values
    return gradient_call(library, "padded_rows_loss", [w, padded, lengths])


def ragged_rows(rounds):
    first = dict.fromkeys(LIBRARIES, math.inf)
    with mock.patch.dict(os.environ, POLYAD_CACHE_DIR=""):  # So that each round compiles anew.
        for library in LIBRARIES * rounds:
            gc.collect()
            first[library] = min(first[library], timed(_ragged_call(library))[0])
    _, seconds = race("ragged rows", {library: _ragged_call(library) for library in LIBRARIES}, rounds)
    yield speedup("10,000 ragged rows with compiling, against padded JAX", first, target=5)
    yield speedup("10,000 ragged rows, steady, against padded JAX", seconds, target=5)


def symbolic_axes(rounds):
    for name, declared in DECLARED.items():
        kinds = {"symbolic": declared, "static": "static"}
        calls = {kind: WORKLOADS[name].call("polyad", shapes=shapes) for kind, shapes in kinds.items()}
        _, seconds = race(name, calls, rounds)
        ratio = seconds["symbolic"] / seconds["static"]
        yield Result(f"{name}, time of symbolic against static", ratio, 1.1, at_most=True, detail=listed(seconds))
