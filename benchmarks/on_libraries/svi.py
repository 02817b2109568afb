"""Variational inference for a regression with a random effect per group: 5,000 steps of Adam in one compiled loop."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO, autoguide

TOLERANCE = 1e-6
rng = np.random.default_rng(0)
GROUP, X = rng.integers(0, 10, 200), rng.normal(size=200)
Y = rng.normal(size=10)[GROUP] + 2 * X + rng.normal(0, 0.3, 200)


def model():
    slope, noise = numpyro.sample("slope", dist.Normal(0, 5)), numpyro.sample("noise", dist.HalfNormal(1))
    with numpyro.plate("groups", 10):
        effects = numpyro.sample("effects", dist.Normal(0, 1))
    numpyro.sample("y", dist.Normal(effects[GROUP] + slope * X, noise), obs=Y)


svi = SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.01), Trace_ELBO())
steps = jax.jit(lambda state: jax.lax.scan(lambda state, _: svi.update(state), state, length=5000))
states = []


def call():
    states[:] = states or [svi.init(jax.random.key(0))]
    return steps(states[0])[1][-100:].mean()
