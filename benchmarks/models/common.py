"""What the neural networks share."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp


def cross_entropy(logits, labels):
    return -pnp.take_along_axis(pa.nn.log_softmax(logits), labels[..., None], axis=-1).mean()


def weights(rng, *shape):
    """In single precision, scaled by the number of inputs."""
    return rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("float32")


def linear(rng, *shape):
    """Weights and a bias."""
    return weights(rng, *shape), np.zeros(shape[-1], "float32")
