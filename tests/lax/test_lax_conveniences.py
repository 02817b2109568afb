"""The functions of `lax` that are other spellings of its primitives, against JAX."""

import jax
import numpy as np
import pytest
from array_checks import check_values

import polyad.lax as ours

CALLS = {
    "index_take": lambda lax, x: lax.index_take(x, (np.array([0, 5, -1]), np.array([1, 6, 0])), (0, 2)),
    "stack": lambda lax, x: lax.stack([x, 2 * x], -2),
    "unstack": lambda lax, x: lax.unstack(x, 1),
    "broadcast_like": lambda lax, x: lax.broadcast_like(x[:1], x),
    "empty": lambda lax, x: lax.empty(x.shape, "int8") * 0,
    "approx_max_k": lambda lax, x: lax.approx_max_k(x, 2),
    "approx_min_k": lambda lax, x: lax.approx_min_k(x, 2, 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    check_values(lambda x: CALLS[name](ours, x), [x], lambda x: CALLS[name](jax.lax, x))
