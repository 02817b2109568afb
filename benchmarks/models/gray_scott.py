"""Two chemicals that react and diffuse on a periodic grid, with respect to the four rates."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (3,)


def laplacian(z):
    return pnp.roll(z, 1, 0) + pnp.roll(z, -1, 0) + pnp.roll(z, 1, 1) + pnp.roll(z, -1, 1) - 4 * z


def loss(rates, start, target, steps):
    spread_u, spread_v, feed, kill = rates

    def step(state, _):
        u, v = state
        reaction = u * v**2
        du = spread_u * laplacian(u) - reaction + feed * (1 - u)
        dv = spread_v * laplacian(v) + reaction - (feed + kill) * v
        return (u + du, v + dv), None

    (_, v), _ = lax.scan(step, start, length=steps)
    return pnp.mean((v - target) ** 2)


derivative = pa.value_and_grad(loss)


def inputs(rng, n, steps):
    u, v, target = rng.random((3, n, n)) / 2
    return np.array([0.16, 0.08, 0.035, 0.06]), (1 - u, v), target, steps
