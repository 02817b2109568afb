"""The workloads and their sizes: kernels, in `workloads`, and whole models, in `models`.

A module in either has `derivative`, the function that is timed, `inputs(rng, **sizes)`, which draws its arguments, and
`STATIC`, the positions of any static ones.
"""

from typing import NamedTuple

import numpy as np
from libraries import jitted, load


class Workload(NamedTuple):
    module: str
    sizes: dict
    on_jax: bool = True  # JAX has no reverse mode through `while_loop`.
    folder: str = "workloads"

    def path(self):
        return f"{self.folder}.{self.module}"

    def source(self, library):
        return load(self.path(), library)

    def static(self):
        return getattr(self.source("polyad"), "STATIC", ())

    def inputs(self):
        return self.source("polyad").inputs(np.random.default_rng(0), **self.sizes)

    def call(self, library, **options):
        return jitted(library, self.source(library).derivative, self.inputs(), self.static(), **options)


def _at(module, on_jax=True, **sizes):
    return Workload(module, sizes, on_jax)


def _model(module, **sizes):
    return Workload(module, sizes, folder="models")


KERNELS = {
    # GradBench. The gradient of `ode` is zero at all of its default sizes, hence the short chain.
    "hello": _at("hello"),
    "lse": _at("lse", n=1_000_000),
    "llsq": _at("llsq", m=128, n=16392),
    "gmm": _at("gmm", d=10, k=25, n=1000),
    "gmm-wide": _at("gmm", d=64, k=25, n=1000),
    "kmeans": _at("kmeans", k=100, n=10_000, d=8),
    "ode": _at("ode", n=10_000, steps=100),
    "ode-short": _at("ode", n=64, steps=100),
    "lstm": _at("lstm", layers=2, length=4096),
    "ba": _at("ba", n=49, m=7776, p=31843),
    "ht": _at("ht", count=3200, vertices=10_000, triangles=1084),
    "det": _at("det", order=8),
    "particle": _at("particle", modes="fr"),
    "particle-rr": _at("particle", on_jax=False, modes="rr"),
    "saddle": _at("saddle", modes="fr"),
    "saddle-rr": _at("saddle", on_jax=False, modes="rr"),
    # Everyday kinds.
    "digits": _at("digits", n=135),
    "curve-fit": _at("curve_fit", n=1_000_000),
    "softmax": _at("softmax", n=10_000, classes=100),
    "forces": _at("forces", n=1000),
    "jacobians": _at("jacobians", n=100_000),
    "stencil": _at("stencil", n=256, steps=50),
    "epidemic": _at("epidemic", steps=5000),
    "hmm": _at("hmm", states=16, alphabet=32, length=2000),
    "graph": _at("graph", nodes=20_000, edges=200_000, width=8),
    "hvp": _at("hvp", n=50_000, d=50),
    "dense": _at("dense", batch=256, widths=(784, 512, 256, 10)),
    "attention": _at("attention", batch=8, length=128, width=128, heads=4),
    "gru": _at("gru", length=100, batch=32, width=64),
}
# Written as users of JAX write them, at sizes where JAX takes 1 to 100 ms on two cores.
MODELS = {
    "transformer": _model("transformer", layers=6, batch=4, length=64, width=128, heads=4, vocabulary=512),
    "convnet": _model("convnet", batch=32, side=32, channels=(3, 32, 64, 64), hidden=128),
    "batched-lstm": _model("batched_lstm", length=100, batch=32, features=64, width=128),
    "char-rnn": _model("char_rnn", length=128, batch=16, width=128, alphabet=65),
    "vorticity": _model("vorticity", n=64, steps=50),
    "split-step": _model("split_step", n=256, steps=1000),
    "gray-scott": _model("gray_scott", n=128, steps=100),
    "circuit": _model("circuit", qubits=12, layers=3),
    "robot": _model("robot", joints=12, poses=2048),
    "counts": _model("counts", n=100_000, features=20, groups=200),
    "heston": _model("heston", paths=4096, steps=100),
    "kalman": _model("kalman", states=4, observed=2, steps=1000),
    "conduction": _model("conduction", n=64),
    "brusselator": _model("brusselator", cells=48, steps=100),
    "optics": _model("optics", modes=160, masks=3),
    "elastic": _model("elastic", elements=8000),
    "adam": _model("adam", layers=20, width=64),
}
GROUPS = {"kernels": KERNELS, "models": MODELS}
WORKLOADS = KERNELS | MODELS
