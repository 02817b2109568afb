"""The loss and gradient of a causal language model, with its layers in a Python loop, in single precision."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp

from .common import cross_entropy, linear, weights

STATIC = (2,)


def layer_norm(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) / pnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def dense(x, w, b):
    return x @ w + b


def attention(x, layer, heads):
    batch, length, width = x.shape
    q, k, v = (y.reshape(batch, length, heads, -1) for y in pnp.split(dense(x, *layer["qkv"]), 3, axis=-1))
    scores = pnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
    scores = pnp.where(pnp.tril(pnp.ones((length, length), bool)), scores, -pnp.inf)
    return dense(pnp.einsum("bhqk,bkhd->bqhd", pa.nn.softmax(scores), v).reshape(x.shape), *layer["out"])


def loss(parameters, tokens, heads):
    x = parameters["embedding"][tokens[:, :-1]] + parameters["position"]
    for layer in parameters["layers"]:
        x = x + attention(layer_norm(x, *layer["norm1"]), layer, heads)
        x = x + dense(pa.nn.gelu(dense(layer_norm(x, *layer["norm2"]), *layer["up"])), *layer["down"])
    return cross_entropy(layer_norm(x, *parameters["norm"]) @ parameters["embedding"].T, tokens[:, 1:])


derivative = pa.value_and_grad(loss)


def inputs(rng, layers, batch, length, width, heads, vocabulary):
    def norm():
        return np.ones(width, "float32"), np.zeros(width, "float32")

    def layer():
        shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
        products = {name: linear(rng, m * width, n * width) for name, (m, n) in shapes.items()}
        return products | {"norm1": norm(), "norm2": norm()}

    tables = {"embedding": weights(rng, vocabulary, width), "position": weights(rng, length, width)}
    parameters = tables | {"layers": [layer() for _ in range(layers)], "norm": norm()}
    return parameters, rng.integers(vocabulary, size=(batch, length + 1), dtype="int32"), heads
