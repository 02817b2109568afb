"""Logsumexp from its parts, the derivative of the maximum included."""

import polyad as pa
import polyad.numpy as pnp


def objective(x):
    largest = pnp.max(x)
    return largest + pnp.log(pnp.sum(pnp.exp(x - largest)))


derivative = pa.grad(objective)


def inputs(rng, n):
    return (rng.random(n),)
