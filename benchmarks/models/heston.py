"""The price of an Asian option and its sensitivities, from paths whose random numbers are drawn at each step."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, random

STATIC = (2, 3)


def price(parameters, seed, paths, steps, strike=100.0, rate=0.02):
    spot, variance, reversion, level, volatility, correlation = parameters
    dt = 1 / steps

    def step(state, key):
        s, v, total = state
        z1, z2 = random.normal(key, (2, paths))
        shock = pnp.sqrt(pnp.maximum(v, 1e-8) * dt)
        s = s * pnp.exp((rate - v / 2) * dt + shock * z1)
        v = (
            v
            + reversion * (level - v) * dt
            + volatility * shock * (correlation * z1 + pnp.sqrt(1 - correlation**2) * z2)
        )
        return (s, v, total + s), None

    start = pnp.full(paths, spot), pnp.full(paths, variance), pnp.zeros(paths)
    (_, _, total), _ = lax.scan(step, start, random.split(random.key(seed), steps))
    return pnp.exp(-rate) * pnp.maximum(total / steps - strike, 0).mean()


derivative = pa.value_and_grad(price)


def inputs(rng, paths, steps):
    return np.array([100, 0.04, 2, 0.04, 0.2, -0.7]), np.int64(0), paths, steps
