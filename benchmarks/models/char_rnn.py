"""The loss and gradient of Elman's network on text, written for one sequence and mapped, in single precision."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

from .common import cross_entropy, linear, weights


def sequence_loss(parameters, text):
    (w, b), (w_out, b_out) = parameters["hidden"], parameters["output"]

    def step(h, character):
        h = pnp.tanh(parameters["embedding"][character] + w @ h + b)
        return h, h @ w_out + b_out

    _, logits = lax.scan(step, pnp.zeros_like(b), text[:-1])
    return cross_entropy(logits, text[1:])


def loss(parameters, texts):
    return pa.vmap(sequence_loss, in_axes=(None, 0))(parameters, texts).mean()


derivative = pa.value_and_grad(loss)


def inputs(rng, length, batch, width, alphabet):
    layers = {"hidden": linear(rng, width, width), "output": linear(rng, width, alphabet)}
    texts = rng.integers(alphabet, size=(batch, length + 1), dtype="int32")
    return layers | {"embedding": weights(rng, alphabet, width)}, texts
