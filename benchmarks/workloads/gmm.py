"""The log posterior of a Gaussian mixture with full covariances and a Wishart prior."""

import math

import numpy as np

import polyad as pa
import polyad.numpy as pnp

from .common import logsumexp

STATIC = (2, 3)


def objective(parameters, x, m, gamma):
    alpha, mu, q, l = (parameters[name] for name in ("alpha", "mu", "q", "l"))
    n, (k, d) = x.shape[0], mu.shape
    columns, rows = np.triu_indices(d, 1)
    factors = (pnp.exp(q)[:, :, None] * pnp.eye(d)).at[:, rows, columns].set(l)
    whitened = pnp.einsum("kij,nkj->nki", factors, x[:, None, :] - mu)
    log_densities = alpha + q.sum(axis=1) - pnp.sum(whitened**2, axis=2) / 2
    data = logsumexp(log_densities).sum() - n * logsumexp(alpha) - n * d / 2 * math.log(2 * math.pi)

    freedom = d + m + 1
    log_gamma = d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma((freedom - j) / 2) for j in range(d))
    prior = m * q.sum() - gamma**2 / 2 * (pnp.sum(pnp.exp(q) ** 2) + pnp.sum(l**2))
    return data + prior + k * (freedom * d * math.log(gamma / math.sqrt(2)) - log_gamma)


derivative = pa.grad(objective)


def inputs(rng, d, k, n, m=0, gamma=1.0):
    parameters = {
        "alpha": rng.normal(size=k),
        "mu": rng.random((k, d)),
        "q": rng.normal(size=(k, d)),
        "l": rng.normal(size=(k, d * (d - 1) // 2)),
    }
    return parameters, rng.normal(size=(n, d)), m, gamma
