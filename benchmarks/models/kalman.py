"""The log likelihood of a linear Gaussian state-space model by Kalman's filter, and its gradient."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def log_likelihood(parameters, observations):
    a, h = parameters["dynamics"], parameters["emission"]
    q, r = pnp.diag(pnp.exp(parameters["log_q"])), pnp.diag(pnp.exp(parameters["log_r"]))

    def step(state, y):
        mean, covariance = state
        mean, covariance = a @ mean, a @ covariance @ a.T + q
        residual, s = y - h @ mean, h @ covariance @ h.T + r
        gain = pnp.linalg.solve(s, h @ covariance).T
        surprise = residual @ pnp.linalg.solve(s, residual) + pnp.linalg.slogdet(2 * pnp.pi * s)[1]
        return (mean + gain @ residual, covariance - gain @ s @ gain.T), -surprise / 2

    return lax.scan(step, (pnp.zeros(len(a)), pnp.eye(len(a))), observations)[1].sum()


derivative = pa.value_and_grad(log_likelihood)


def inputs(rng, states, observed, steps):
    parameters = {
        "dynamics": 0.8 * np.eye(states) + rng.normal(0, 0.05, (states, states)),
        "emission": rng.normal(size=(observed, states)),
        "log_q": rng.normal(-2, 0.1, states),
        "log_r": rng.normal(0, 0.1, observed),
    }
    return parameters, rng.normal(size=(steps, observed))
