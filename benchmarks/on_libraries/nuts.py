"""NUTS with adaptation on a logistic regression. The result is a posterior mean, so it agrees only roughly."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

TOLERANCE = 0.05
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5))
Y = (rng.random(200) < 1 / (1 + np.exp(-X @ np.linspace(-1, 2, 5)))).astype(int)


def model(x, y):
    w = numpyro.sample("w", dist.Normal(0, 2).expand([5]))
    numpyro.sample("y", dist.Bernoulli(logits=x @ w), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=4000, progress_bar=False, jit_model_args=True)


def call():
    mcmc.run(jax.random.key(0), X, Y)
    return mcmc.get_samples()["w"].mean(0)
