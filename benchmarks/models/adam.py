"""A step of Adam over the many arrays of a network, after clipping by the global norm, in single precision."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp


def derivative(parameters, gradients, m, v, count, rate=1e-3, b1=0.9, b2=0.999):
    norm = pnp.sqrt(sum(pnp.sum(g**2) for g in pa.tree.leaves(gradients)))
    gradients = pa.tree.map(lambda g: g * pnp.minimum(1, 1 / norm), gradients)
    m = pa.tree.map(lambda m, g: b1 * m + (1 - b1) * g, m, gradients)
    v = pa.tree.map(lambda v, g: b2 * v + (1 - b2) * g**2, v, gradients)

    def update(p, m, v):
        return p - rate * (m / (1 - b1**count)) / (pnp.sqrt(v / (1 - b2**count)) + 1e-8)

    return pa.tree.map(update, parameters, m, v), m, v, count + 1


def inputs(rng, layers, width):
    matrices = {"up": (width, 4 * width), "down": (4 * width, width)}
    shapes = matrices | {"up_bias": 4 * width, "down_bias": width, "scale": width, "offset": width}

    def tree():
        return [{name: rng.random(shape, "float32") for name, shape in shapes.items()} for _ in range(layers)]

    return tree(), tree(), tree(), tree(), np.float32(10)
