"""Place a charge so that a particle lands at the origin: a derivative through a loop that holds derivatives."""

import numpy as np

import polyad.numpy as pnp
from polyad import lax

from .descent import GRADIENTS, argmin

STATIC = (1,)
STEP = 0.1


def miss(w, mode):
    charges = pnp.array([[10.0, 10.0 - w], [10.0, 0.0]])
    field = GRADIENTS[mode](lambda x: pnp.sum(1 / pnp.linalg.norm(x - charges, axis=1)))

    def airborne(state):
        x, v = state
        return x[1] + STEP * v[1] > 0

    def move(state):
        x, v = state
        return x + STEP * v, v - STEP * field(x)

    x, v = lax.while_loop(airborne, move, (pnp.array([0.0, 8.0]), pnp.array([0.75, 0.0])))
    return (x[0] - v[0] * x[1] / v[1]) ** 2


def derivative(w, modes):
    outer, inner = modes
    return argmin(lambda w: miss(w[0], inner), w[None], outer)[0]


def inputs(rng, modes):
    return np.zeros(()), modes
