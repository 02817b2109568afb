"""A stiff reaction on a ring, by backward Euler steps. Each takes two Newton iterations, with `jacfwd`."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (1,)


def rate(y):
    u, v = pnp.split(y, 2)
    du, dv = (10 * (pnp.roll(z, 1) + pnp.roll(z, -1) - 2 * z) for z in (u, v))
    return pnp.concatenate([du + 1 + u**2 * v - 4 * u, dv + 3 * u - u**2 * v])


def derivative(start, steps, dt=0.02):
    def step(previous, _):
        def residual(y):
            return y - previous - dt * rate(y)

        y = previous
        for _ in range(2):
            y = y - pnp.linalg.solve(pa.jacfwd(residual)(y), residual(y))
        return y, y

    return lax.scan(step, start, length=steps)[1]


def inputs(rng, cells, steps):
    return rng.uniform(1, 2, 2 * cells), steps
