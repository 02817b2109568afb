"""NUTS with blackjax, adaptation included, on a normal distribution whose moments are known."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

mean, deviation = np.array([1.0, -2.0, 0.5]), np.array([0.5, 3.0, 1.0])


def log_density(position):
    return jnp.sum(jax.scipy.stats.norm.logpdf(position["x"], mean, deviation))


for_warm_up, for_samples = jax.random.split(jax.random.key(0))
(state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_density).run(for_warm_up, {"x": jnp.zeros(3)}, 500)
kernel = blackjax.nuts(log_density, **tuned)


def step(state, key):
    state, _ = kernel.step(key, state)
    return state, state.position["x"]


_, samples = jax.lax.scan(step, state, jax.random.split(for_samples, 10_000))
np.testing.assert_allclose((samples.mean(0) - mean) / deviation, 0, atol=0.06)
np.testing.assert_allclose(samples.std(0), deviation, rtol=0.06)
