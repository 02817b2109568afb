"""The benchmark's programs at small sizes, against the same source run by JAX."""

import numpy as np
import pytest
from catalogue import KERNELS, MODELS, WORKLOADS
from timing import check_agreement

SMALL = {
    "hello": {},
    "lse": {"n": 1001},
    "llsq": {"m": 9, "n": 4101},
    "gmm": {"d": 3, "k": 5, "n": 101},
    "gmm-wide": {"d": 33, "k": 3, "n": 130},
    "kmeans": {"k": 7, "n": 101, "d": 3},
    "ode": {"n": 37, "steps": 12},
    "lstm": {"length": 19},
    "ba": {"n": 3, "m": 7, "p": 19},
    "ht": {"count": 19, "vertices": 301, "triangles": 11},
    "det": {"order": 4},
    "particle": {},
    "saddle": {},
    "digits": {"n": 21},
    "curve-fit": {"n": 1001},
    "softmax": {"n": 101, "classes": 13},
    "forces": {"n": 53},
    "jacobians": {"n": 101},
    "stencil": {"n": 53, "steps": 3},
    "epidemic": {"steps": 19},
    "hmm": {"states": 5, "length": 19},
    "graph": {"nodes": 301, "edges": 3001},
    "hvp": {"n": 101, "d": 13},
    "dense": {"batch": 53, "widths": (70, 45, 10)},
    "attention": {"batch": 2, "length": 37, "width": 64, "heads": 2},
    "gru": {"length": 5, "batch": 19, "width": 33},
}
SMALL_MODELS = {
    "transformer": {"layers": 1, "batch": 2, "length": 9, "width": 16, "heads": 2, "vocabulary": 11},
    "convnet": {"batch": 3, "side": 8, "channels": (3, 5), "hidden": 7},
    "batched-lstm": {"length": 4, "batch": 3, "features": 5, "width": 9},
    "char-rnn": {"length": 4, "batch": 3, "width": 9, "alphabet": 7},
    "vorticity": {"n": 8, "steps": 3},
    "split-step": {"n": 16, "steps": 3},
    "gray-scott": {"n": 9, "steps": 3},
    "circuit": {"qubits": 2, "layers": 1},
    "robot": {"joints": 2, "poses": 5},
    "counts": {"n": 53, "features": 3, "groups": 4},
    "heston": {"paths": 19, "steps": 3},
    "kalman": {"steps": 5},
    "conduction": {"n": 5},
    "brusselator": {"cells": 5, "steps": 3},
    "optics": {"modes": 5, "masks": 2},
    "elastic": {"elements": 9},
    "adam": {"layers": 1, "width": 5},
}


def resized(name, **sizes):
    return WORKLOADS[name]._replace(sizes=WORKLOADS[name].sizes | sizes)


@pytest.mark.sampled(5, seed="name")
@pytest.mark.parametrize("name", SMALL)
def test_agrees_with_jax(name):
    workload = resized(name, **SMALL[name])
    check_agreement(name, {library: workload.call(library)() for library in ("jax", "polyad")})


@pytest.mark.sampled(9, seed="name")
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_model_agrees_with_jax(name):
    model = resized(name, **SMALL_MODELS[name])
    check_agreement(name, {library: model.call(library)() for library in ("jax", "polyad")})


@pytest.mark.sampled(2)
@pytest.mark.parametrize("modes", ["rr", "ff", "rf"])
@pytest.mark.parametrize(("name", "published"), [("particle", 0.2071918746486116), ("saddle", 8.246324826140356e-06)])
def test_nested_derivatives_give_the_published_answers(name, published, modes):
    np.testing.assert_allclose(resized(name, modes=modes).call("polyad")(), published, rtol=1e-9)


def test_every_program_is_tested():
    assert {WORKLOADS[name].module for name in SMALL} == {workload.module for workload in KERNELS.values()}
    assert SMALL_MODELS.keys() == MODELS.keys()
