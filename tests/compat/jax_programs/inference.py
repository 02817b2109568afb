"""numpyro's NUTS and SVI on a normal model whose posterior is known, for data sets of several lengths."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.sparse
from jax.experimental.ode import odeint
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoDelta
from numpyro.infer.inspect import get_dependencies

compiles = []
logging.getLogger("jax").addFilter(compiles.append)
jax.config.update("jax_log_compiles", True)
key = jax.random.key(0)


def model(y):
    mean = numpyro.sample("mean", dist.Normal(0, 1))
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(mean, 1), obs=y)


def sample(y):
    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=4000, progress_bar=False)
    mcmc.run(key, y)
    scores = (mcmc.get_samples()["mean"] - y.sum() / (len(y) + 1)) * np.sqrt(len(y) + 1)
    np.testing.assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.1)


def fit(y):
    """With its progress bar, `run` jits a new function each time."""
    found = SVI(model, AutoDelta(model), numpyro.optim.Adam(0.1), Trace_ELBO()).run(key, 300, y)
    np.testing.assert_allclose(found.params["mean_auto_loc"], y.sum() / (len(y) + 1), rtol=1e-4)


for infer in sample, fit:
    counts = []
    for n in 20, 20, 31, 42, 53:
        compiles.clear()
        infer(np.linspace(0, 4, n, dtype=np.float32))
        counts.append(len(compiles))
    assert counts[0] and counts[1] == counts[3] == counts[4] == 0, counts

numpyro.set_host_device_count(2)
chains = MCMC(NUTS(model), num_warmup=200, num_samples=2000, num_chains=2, progress_bar=False)
chains.run(key, np.ones(9, np.float32))
assert chains.chain_method == "parallel" and [device.id for device in jax.devices()] == [0, 1]
np.testing.assert_allclose(chains.get_samples(group_by_chain=True)["mean"].mean(1), [0.9, 0.9], atol=0.05)

assert get_dependencies(model, (np.ones(3),))["prior_dependencies"]["y"].keys() == {"y", "mean"}
assert dist.CAR(0.0, 0.5, 1.0, scipy.sparse.csr_matrix(1 - np.eye(3)), is_sparse=True).event_shape == (3,)
np.testing.assert_allclose(odeint(lambda y, t: -y, 1.0, jnp.arange(3.0)), np.exp(-np.arange(3)), rtol=1e-5)
assert jax.jit(lambda: 1 if dist.constraints.real_vector(np.ones(2)) else 0)() == 1
with jax.enable_custom_prng():
    assert jax.random.PRNGKey(0).shape == ()
assert any(x is key for x in jax.live_arrays())
