"""Runge-Kutta steps on a chain of n states. The gradient is zero unless n <= 4 * steps."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (1,)


def objective(x, steps):
    h = 2 / steps

    def slope(y):
        return x * pnp.concatenate([pnp.ones(1), y[:-1]])

    def step(_, y):
        a = slope(y)
        b = slope(y + h * a / 2)
        c = slope(y + h * b / 2)
        d = slope(y + h * c)
        return y + h * (a + 2 * b + 2 * c + d) / 6

    return lax.fori_loop(0, steps, step, pnp.zeros_like(x))


derivative = pa.grad(lambda x, steps: objective(x, steps)[-1])


def inputs(rng, n, steps):
    return rng.random(n), steps
