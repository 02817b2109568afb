"""A dense classifier in single precision."""

import itertools

import numpy as np

import polyad as pa
import polyad.numpy as pnp

from .common import cross_entropy


def objective(layers, x, labels):
    for weights, bias in layers[:-1]:
        x = pnp.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    return cross_entropy(x @ weights + bias, labels)


derivative = pa.grad(objective)


def inputs(rng, batch, widths):
    layers = [
        (rng.standard_normal((m, n), np.float32) / m**0.5, rng.standard_normal(n, np.float32))
        for m, n in itertools.pairwise(widths)
    ]
    return layers, rng.standard_normal((batch, widths[0]), np.float32), rng.integers(0, widths[-1], batch)
