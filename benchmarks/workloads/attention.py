"""Causal self-attention with layer norm and a residual connection, in single precision."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (2,)


def objective(weights, x, heads):
    batch, length, width = x.shape
    normed = (x - x.mean(axis=2, keepdims=True)) * lax.rsqrt(x.var(axis=2, keepdims=True) + 1e-5)
    q, k, v = ((normed @ weights[name]).reshape(batch, length, heads, -1) for name in "qkv")
    scores = pnp.einsum("bihd,bjhd->bhij", q, k) / (width // heads) ** 0.5
    scores = pnp.where(pnp.tril(pnp.ones((length, length), bool)), scores, -1e30)
    shares = pnp.exp(scores - lax.stop_gradient(scores.max(axis=3, keepdims=True)))
    mixed = pnp.einsum("bhij,bjhd->bihd", shares / shares.sum(axis=3, keepdims=True), v)
    return pnp.mean((x + mixed.reshape(x.shape) @ weights["o"]) ** 2)


derivative = pa.grad(objective)


def inputs(rng, batch, length, width, heads):
    weights = {name: rng.standard_normal((width, width), np.float32) / width**0.5 for name in "qkvo"}
    return weights, rng.standard_normal((batch, length, width), np.float32), heads
