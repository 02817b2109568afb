"""An optimiser takes a plain object just as it takes a dict of the same arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from polyad import objects


class Layer:
    def __init__(self, w, b):
        self.w, self.b, self.name = w, b, "layer"


class Model:
    def __init__(self, w, b, scale):
        self.layers, self.scale, self.power = [Layer(w, b)], scale, 2
        self.again, self.apply = w, self.output  # A tie, and a method that must follow each copy.

    def output(self, x):
        return (self.scale * (x @ self.layers[0].w + x @ self.again + self.layers[0].b)) ** self.power


X, W, B = jnp.arange(6.0).reshape(2, 3) / 6, jnp.arange(6.0).reshape(3, 2) / 6, jnp.ones(2)
SCALE = jnp.array(0.5)


def loss(p):
    return (((p["scale"] * (2 * X @ p["w"] + p["b"])) ** 2) if isinstance(p, dict) else p.apply(X)).sum()


def trained(optimiser, params, around):
    @around
    def step(params, state):
        updates, state = optimiser.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    state = optimiser.init(params)
    for _ in range(3):
        params, state = step(params, state)
    return params


def matrices(p):
    return objects.map(lambda x: jnp.ndim(x) > 1, p)


OPTIMISERS = [
    optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(0.01, weight_decay=0.1)),
    optax.chain(optax.add_decayed_weights(0.5, matrices), optax.sgd(0.01, momentum=0.9)),
    optax.masked(optax.adam(0.01), matrices),
    optax.adafactor(0.01),
    optax.MultiSteps(optax.apply_if_finite(optax.lamb(0.01), 2), 2),
]
for optimiser in OPTIMISERS:
    expected = trained(optimiser, {"w": W, "b": B, "scale": SCALE}, lambda f: f)
    assert not np.allclose(expected["w"], W)
    for around in (lambda f: f), jax.jit:
        model = trained(optimiser, Model(W, B, SCALE), around)
        assert type(model) is Model and model.power == 2 and model.again is model.layers[0].w
        for found, name in (model.again, "w"), (model.layers[0].b, "b"), (model.scale, "scale"):
            np.testing.assert_allclose(found, expected[name], rtol=1e-4)

assert jax.tree.leaves(model) == [model]  # To everyone but optax.
