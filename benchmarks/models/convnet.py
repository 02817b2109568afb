"""The loss and gradient of an image classifier, with convolutions and max pooling, in single precision."""

import itertools

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

from .common import cross_entropy, linear


def loss(parameters, x, labels):
    for w, b in parameters["convolutions"]:
        x = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = lax.reduce_window(pa.nn.relu(x + b), -pnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    (w1, b1), (w2, b2) = parameters["head"]
    return cross_entropy(pa.nn.relu(x.reshape(len(x), -1) @ w1 + b1) @ w2 + b2, labels)


derivative = pa.value_and_grad(loss)


def inputs(rng, batch, side, channels, hidden):
    features = (side >> len(channels) - 1) ** 2 * channels[-1]
    parameters = {
        "convolutions": [linear(rng, 3, 3, m, n) for m, n in itertools.pairwise(channels)],
        "head": [linear(rng, features, hidden), linear(rng, hidden, 10)],
    }
    images = rng.standard_normal((batch, side, side, channels[0]), "float32")
    return parameters, images, rng.integers(10, size=batch, dtype="int32")
