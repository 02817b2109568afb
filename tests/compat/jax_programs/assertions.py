"""chex, whose assertions on values go through checkify."""

import chex
import jax
import jax.numpy as jnp
import pytest


@jax.jit
@chex.assert_max_traces(1)
def mean_log(x):
    chex.assert_rank(x, 1)
    chex.assert_tree_all_finite(jnp.log(x))
    return jnp.log(x).mean()


checked = chex.chexify(mean_log, async_check=False)
chex.assert_trees_all_close(checked(jnp.exp(jnp.arange(3.0))), 1.0)
with pytest.raises(AssertionError, match="non-finite"):
    checked(-jnp.ones(3))
with pytest.raises(AssertionError, match="traced > 1 times"):
    checked(jnp.ones(3, int))
with chex.restrict_backends(forbidden=["cpu"]), pytest.raises(RuntimeError, match="forbidden"):
    jax.jit(lambda x: x + 1)(1.0)
