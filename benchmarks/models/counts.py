"""The log posterior of a negative binomial regression with an effect for each group, and its gradient."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad.scipy.special import gammaln
from polyad.scipy.stats import norm


def log_posterior(parameters, x, group, y):
    slopes, effects = parameters["slopes"], parameters["effects"]
    mean = pnp.exp(x @ slopes + effects[group])
    r = pnp.exp(parameters["log_dispersion"][group])
    ways = gammaln(y + r) - gammaln(r) - gammaln(y + 1)
    likelihood = ways + r * pnp.log(r / (r + mean)) + y * pnp.log(mean / (r + mean))
    prior = norm.logpdf(slopes).sum() + norm.logpdf(effects, 0, pnp.exp(parameters["log_scale"])).sum()
    return likelihood.sum() + prior


derivative = pa.value_and_grad(log_posterior)


def inputs(rng, n, features, groups):
    sizes = {"slopes": features, "effects": groups, "log_dispersion": groups, "log_scale": ()}
    parameters = {name: rng.normal(0, 0.2, size) for name, size in sizes.items()}
    return parameters, rng.normal(size=(n, features)), rng.integers(groups, size=n), np.float64(rng.poisson(3, n))
