"""equinox: a network that trains, loops that stop at different steps, and an error at run time."""

import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lengths import lengths

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
network = eqx.nn.MLP(2, "scalar", 4, depth=1, activation=jnp.tanh, key=jax.random.key(0))


@eqx.filter_jit
@eqx.filter_grad
def gradient(network, x):
    return jnp.sum(jax.vmap(network)(x)) / len(x)


for n in lengths():
    x, first = rng.normal(size=(n, 2)), network.layers[0]
    hidden = np.tanh(x @ np.asarray(first.weight).T + np.asarray(first.bias))
    np.testing.assert_allclose(gradient(network, jnp.asarray(x)).layers[1].weight[0], hidden.mean(0), rtol=1e-12)


def grown(x, kind):
    return eqxi.while_loop(lambda y: y < 100, lambda y: 3 * y, x, max_steps=16, kind=kind, base=4, checkpoints=2)


starts = jnp.array([1.0, 20.0, 50.0, 200.0])
for kind in "checkpointed", "bounded":
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(lambda x, kind=kind: grown(x, kind))))(starts)
    assert (values.tolist(), slopes.tolist()) == ([243, 180, 150, 200], [243, 9, 3, 1]), kind

checked = eqx.filter_jit(jax.vmap(lambda x: eqx.error_if(x, x < 0, "a negative mass")))
assert checked(starts).tolist() == starts.tolist()
with pytest.raises(eqx.EquinoxRuntimeError, match="a negative mass"):
    checked(starts - 10)
