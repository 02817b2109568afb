"""Pickles that JAX wrote. Each key is `split(key(1))`, and the state is Adam's after a gradient of [2, -4]."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

KEYS = {
    "0.4.30": [[2441914641, 1384938218], [3819641963, 2025898573]],
    "0.10.2": [[507451445, 1853169794], [1948878966, 4237131848]],
}

for version, words in KEYS.items():
    found = pickle.loads((Path(__file__).parents[2] / "data" / f"jax_{version}.pickle").read_bytes())
    arrays = [found[name] for name in ("x", "half", "weak")]
    assert all(isinstance(x, jax.Array) for x in arrays)
    assert [(x.tolist(), x.dtype, x.weak_type) for x in arrays] == [
        ([0, 1], jnp.float32, False),
        ([1, 1], jnp.bfloat16, False),
        (1.5, jnp.float32, True),
    ]
    assert type(found["key"]) is type(jax.random.key(0))
    assert jax.jit(jax.random.key_data)(found["key"]).tolist() == words

updates, state = jax.jit(optax.adam(0.1).update)({"w": jnp.array([2.0, -4.0])}, found["state"])
assert state[0].count == 2
np.testing.assert_allclose(updates["w"], [-0.1, 0.1], rtol=1e-4)
