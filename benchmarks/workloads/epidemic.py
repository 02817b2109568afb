"""Fit the rates of an epidemic model: four states, thousands of Runge-Kutta steps."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STEP = 0.02


def objective(rates, start, observed):
    contact, onset, recovery, waning = rates

    def slope(y):
        susceptible, exposed, infectious, recovered = y
        flows = contact * susceptible * infectious, onset * exposed, recovery * infectious, waning * recovered
        return pnp.array([flows[3] - flows[0], flows[0] - flows[1], flows[1] - flows[2], flows[2] - flows[3]])

    def step(y, _):
        a = slope(y)
        b = slope(y + STEP / 2 * a)
        c = slope(y + STEP / 2 * b)
        d = slope(y + STEP * c)
        y = y + STEP / 6 * (a + 2 * b + 2 * c + d)
        return y, y[2]

    _, infectious = lax.scan(step, start, length=observed.shape[0])
    return pnp.mean((infectious - observed) ** 2)


derivative = pa.grad(objective)


def inputs(rng, steps):
    return np.array([0.9, 0.3, 0.2, 0.02]), np.array([0.98, 0.01, 0.01, 0.0]), rng.random(steps) / 5
