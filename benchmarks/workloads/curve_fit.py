"""Least squares for a damped oscillation: five parameters, many points."""

import polyad as pa
import polyad.numpy as pnp


def objective(parameters, t, y):
    amplitude, decay, frequency, phase, offset = parameters
    return pnp.mean((amplitude * pnp.exp(-decay * t) * pnp.sin(frequency * t + phase) + offset - y) ** 2)


derivative = pa.grad(objective)


def inputs(rng, n):
    return rng.random(5), 10 * rng.random(n), rng.normal(size=n)
