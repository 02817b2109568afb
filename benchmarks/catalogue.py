"""The workloads and their sizes.

A module in `workloads` has `derivative`, the function that is timed, `inputs(rng, **sizes)`, which draws its
arguments, and `STATIC`, the positions of any static ones.
"""

from typing import NamedTuple

import numpy as np
from libraries import jitted, load


class Workload(NamedTuple):
    module: str
    sizes: dict
    on_jax: bool = True  # JAX has no reverse mode through `while_loop`.

    def source(self, library):
        return load(f"workloads.{self.module}", library)

    def static(self):
        return getattr(self.source("polyad"), "STATIC", ())

    def inputs(self):
        return self.source("polyad").inputs(np.random.default_rng(0), **self.sizes)

    def call(self, library, **options):
        return jitted(library, self.source(library).derivative, self.inputs(), self.static(), **options)


def _at(module, on_jax=True, **sizes):
    return Workload(module, sizes, on_jax)


WORKLOADS = {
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
