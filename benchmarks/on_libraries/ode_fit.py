"""The gradient of a fit of Lotka and Volterra's equations to 50 observations, through an adaptive solver."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

TOLERANCE = 1e-6
TIMES = np.linspace(0, 20, 50)
OBSERVED = 2 + np.stack([np.sin(TIMES), np.cos(TIMES)], 1)


def field(t, y, p):
    return jnp.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]])


def loss(p):
    options = {"saveat": diffrax.SaveAt(ts=TIMES), "stepsize_controller": diffrax.PIDController(1e-8, 1e-8)}
    solution = diffrax.diffeqsolve(diffrax.ODETerm(field), diffrax.Tsit5(), 0, 20, 0.1, jnp.ones(2), p, **options)
    return jnp.mean((solution.ys - OBSERVED) ** 2)


gradient = jax.jit(jax.grad(loss))


def call():
    return gradient(np.array([1.1, 0.4, 0.8, 0.3]))
