"""A damped sine fitted to 200 points by Levenberg and Marquardt's method."""

import jax
import jax.numpy as jnp
import numpy as np
import optimistix

TOLERANCE = 1e-6
TIMES = np.linspace(0, 5, 200)
OBSERVED = 3 * np.exp(-0.5 * TIMES) * np.sin(2 * TIMES + 0.3) + np.random.default_rng(0).normal(0, 0.05, 200)


def residuals(p, observed):
    return p[0] * jnp.exp(-p[1] * TIMES) * jnp.sin(p[2] * TIMES + p[3]) - observed


@jax.jit
def fit(observed):
    solver = optimistix.LevenbergMarquardt(rtol=1e-10, atol=1e-10)
    return optimistix.least_squares(residuals, solver, jnp.array([1, 0.1, 1.5, 0]), observed).value


def call():
    return fit(OBSERVED)
