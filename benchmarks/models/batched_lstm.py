"""The loss and gradient of an LSTM that labels each step of a batch of sequences, in single precision."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

from .common import cross_entropy, linear, weights


def loss(parameters, sequence, labels):
    (w, b), u, (w_out, b_out) = parameters["input"], parameters["hidden"], parameters["output"]

    def step(state, x):
        h, c = state
        i, f, g, o = pnp.split(x @ w + h @ u + b, 4, axis=-1)
        c = pa.nn.sigmoid(f) * c + pa.nn.sigmoid(i) * pnp.tanh(g)
        h = pa.nn.sigmoid(o) * pnp.tanh(c)
        return (h, c), h

    zeros = pnp.zeros((sequence.shape[1], len(u)), sequence.dtype)
    _, hidden = lax.scan(step, (zeros, zeros), sequence)
    return cross_entropy(hidden @ w_out + b_out, labels)


derivative = pa.value_and_grad(loss)


def inputs(rng, length, batch, features, width):
    cell = {"input": linear(rng, features, 4 * width), "hidden": weights(rng, width, 4 * width)}
    sequence = rng.standard_normal((length, batch, features), "float32")
    return cell | {"output": linear(rng, width, 10)}, sequence, rng.integers(10, size=(length, batch), dtype="int32")
