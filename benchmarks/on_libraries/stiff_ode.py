"""Robertson's three reactions, by an implicit solver."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

TOLERANCE = 1e-6


def field(t, y, k):
    slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return jnp.stack([back - slow, slow - fast - back, fast])


@jax.jit
def solve(k):
    start, control = jnp.array([1.0, 0, 0]), diffrax.PIDController(1e-8, 1e-8)
    term, solver = diffrax.ODETerm(field), diffrax.Kvaerno5()
    return diffrax.diffeqsolve(term, solver, 0, 100, 2e-4, start, k, stepsize_controller=control).ys


def call():
    return solve(np.array([0.04, 3e7, 1e4]))
