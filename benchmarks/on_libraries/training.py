"""A small network in flax, trained by a Python loop of 200 jitted steps of Adam."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

TOLERANCE = 1e-3
X = np.random.default_rng(0).normal(size=(200, 32, 16)).astype(np.float32)
LABELS = (X[..., 0] * X[..., 1] > 0).astype(np.int32)


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            x = nn.tanh(nn.Dense(64, kernel_init=nn.initializers.normal(0.2))(x))
        return nn.Dense(2, kernel_init=nn.initializers.normal(0.2))(x)


@jax.jit
def step(state, x, labels):
    def loss(params):
        return optax.softmax_cross_entropy_with_integer_labels(state.apply_fn(params, x), labels).mean()

    value, gradient = jax.value_and_grad(loss)(state.params)
    return state.apply_gradients(grads=gradient), value


states = []


def call():
    if not states:
        params = Network().init(jax.random.key(0), jnp.zeros((32, 16), np.float32))
        states.append(TrainState.create(apply_fn=Network().apply, params=params, tx=optax.adam(1e-2)))
    (state,) = states
    for x, labels in zip(X, LABELS, strict=True):
        state, value = step(state, x, labels)
    return value
