"""flax's linen and nnx, against NumPy and closed forms."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx, serialization
from flax.training.train_state import TrainState
from numpy.testing import assert_allclose

rng, key, traces = np.random.default_rng(0), jax.random.key(0), []
BATCHES = [rng.normal(size=(n, 3)).astype("f") for n in (8, 13, 21, 30, 17)]


def descended(w):
    """Steps of a tenth down the slope of mean((x @ w)**2)."""
    for x in BATCHES:
        w = w - 0.2 * x.T @ (x @ w) / len(x)
    return w


def check_training(step, weights, jitted):
    start = np.array(weights())
    for x in BATCHES:
        step(x)
    assert_allclose(weights(), descended(start), rtol=1e-4)
    assert jitted.stats().compiles <= 2, jitted.explain()


@jax.jit
def linen_step(state, x):
    return state.apply_gradients(grads=jax.grad(lambda p: jnp.mean(state.apply_fn(p, x) ** 2))(state.params))


dense = nn.Dense(1, use_bias=False)
variables = dense.lazy_init(key, jax.ShapeDtypeStruct((5, 3), jnp.float32))
states = [TrainState.create(apply_fn=dense.apply, params=variables, tx=optax.sgd(0.1))]
kernel = lambda: states[-1].params["params"]["kernel"]
check_training(lambda x: states.append(linen_step(states[-1], x)), kernel, linen_step)
restored = serialization.from_bytes(variables, serialization.to_bytes(states[-1].params))
assert_allclose(restored["params"]["kernel"], kernel())


@nnx.jit
def nnx_step(model, optimizer, x):
    optimizer.update(model, nnx.grad(lambda model: jnp.mean((x @ model.kernel) ** 2))(model))


model = nnx.Linear(3, 1, use_bias=False, rngs=nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
check_training(lambda x: nnx_step(model, optimizer, x), lambda: model.kernel[...], nnx_step.jitted_fn)
nnx_step.trace(model, optimizer, BATCHES[0]).lower().compile()(model, optimizer, BATCHES[0])
assert optimizer.step[...] == len(BATCHES) + 1

try:
    jax.jit(lambda: model.kernel.set_value(0.0))()
except Exception as error:
    assert "trace level" in str(error), error
else:
    raise AssertionError("a variable was changed from another trace")

try:
    nnx.Param(jnp.ones(2), hijax=True)
except NotImplementedError as error:
    assert "no hijax" in str(error), error
else:
    raise AssertionError("hijax did not refuse")


class Cell(nn.Module):
    @nn.jit
    @nn.compact
    def __call__(self, state, x):
        traces.append(None)
        return jnp.tanh(nn.Dense(3, use_bias=False)(state) + x), None


kept = nn.remat(Cell, policy=jax.checkpoint_policies.dots_saveable)
recurrent = nn.scan(kept, variable_broadcast="params", split_rngs={"params": False})()
(final, _), variables = recurrent.init_with_output(key, jnp.ones(3), BATCHES[0])
expected = np.ones(3)
for row in BATCHES[0]:
    expected = np.tanh(expected @ np.array(variables["params"]["Dense_0"]["kernel"]) + row)
assert_allclose(final, expected, atol=1e-5)

traces.clear()
for _ in range(3):
    Cell().apply(variables, final, final)
assert len(traces) == 1

x = BATCHES[0]
doubled = lambda *args, **options: 2 * jax.lax.dot_general(*args, **options)
assert_allclose(jnp.einsum("ik,jk->ji", x, x[:2], _dot_general=doubled), 2 * x[:2] @ x.T, atol=1e-5)
assert jnp.asarray(final) is final and jnp.asarray(key) is key and jnp.array_equal(key, jax.random.key(0))
assert jax.device_put(final, final.sharding).sharding.device_set == set(jax.devices()) and not final.is_deleted()
assert_allclose(jnp.einsum("i1,j1->ij", x, x), x @ x.T, atol=1e-5)
assert_allclose(final + nnx.Variable(1.0), expected + 1, atol=1e-5)

# The cotangent of a variable may be a bare array.
square = jax.custom_vjp(lambda variable: variable[...] ** 2)
square.defvjp(lambda variable: (square(variable), variable[...]), lambda x, cotangent: (2 * x * cotangent,))
assert jax.grad(square)(nnx.Param(jnp.array(3.0)))[...] == 6
