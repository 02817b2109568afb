"""A gated recurrent cell over a batch of sequences, in single precision."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def objective(weights, hidden, sequence):
    def step(hidden, x):
        reset_x, update_x, new_x = pnp.split(x @ weights["input"] + weights["bias"], 3, axis=1)
        reset_h, update_h, new_h = pnp.split(hidden @ weights["hidden"], 3, axis=1)
        reset, update = lax.logistic(reset_x + reset_h), lax.logistic(update_x + update_h)
        hidden = update * hidden + (1 - update) * pnp.tanh(new_x + reset * new_h)
        return hidden, hidden

    return pnp.mean(lax.scan(step, hidden, sequence)[1] ** 2)


derivative = pa.grad(objective)


def inputs(rng, length, batch, width):
    shapes = {"input": (width, 3 * width), "hidden": (width, 3 * width), "bias": 3 * width}
    weights = {name: rng.standard_normal(shape, np.float32) / width**0.5 for name, shape in shapes.items()}
    return weights, np.zeros((batch, width), np.float32), rng.standard_normal((length, batch, width), np.float32)
