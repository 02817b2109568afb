"""Prints what must be the same on JAX and on polyad."""

import collections
import functools
import json
import logging

import jax
import jax.numpy as jnp
import jax.scipy.stats.norm as norm
import numpy as np
from jax import lax, random
from jax.random import *  # noqa: F403
from jax.scipy.stats.t import logpdf

seen = {}
x = jnp.arange(4.0)
seen["types"] = [y.dtype.name for y in (x, jnp.arange(2), jnp.asarray(np.ones(2)), lax.add(1, 2), jnp.argmax(x))]
with jax.enable_x64():
    seen["wide"] = [jnp.ones(2).dtype.name, jax.config.jax_enable_x64]
seen["narrow"] = [jax.config.x64_enabled, lax.dtype(1.0).name, jax.typeof(x).shape, jax.default_backend()]
seen["out of range"] = [y.tolist() for y in (x[9], x.at[9].set(1), jax.jit(lambda i: x[i])(-9))]
seen["star"] = normal is random.normal  # noqa: F405
seen["density"] = round(float(norm.pdf(0.0)), 6), round(float(logpdf(0.0, 3)), 4)

traces = []


def double(y):
    traces.append(isinstance(y, jax.core.Tracer) and not isinstance(x, jax.core.Tracer))
    return 2 * y


logs = []
handler = logging.Handler()
handler.emit = logs.append
logging.getLogger("jax").addHandler(handler)
with jax.log_compiles():
    for step in range(3):
        if step == 2:
            jax.clear_caches()
        logs.clear()
        jax.jit(double)(x)
        seen[f"step {step}"] = list(traces), any("compilation" in log.getMessage() for log in logs)


@functools.partial(jax.jit, donate_argnums=0, inline=True)
@jax.named_scope("moving")
def move(keys):
    both = jnp.concatenate([keys, jnp.stack([keys[0], jnp.where(x[1] > 0, keys[1], keys[2])])])
    both = jnp.roll(jnp.broadcast_to(both, (2, *jnp.shape(both))), 1, 1)
    both = jnp.astype(both, keys.dtype).at[0, 0].set(jnp.zeros_like(keys[0]))
    return lax.dynamic_update_slice(both, jnp.array([[keys[2]]]), (1, 1))


seen["keys"] = random.key_data(move(random.split(random.key(1), 3))).tolist()
seen["uniform"] = random.uniform(random.PRNGKey(0), (3,), out_sharding=None).tolist()
ids = jnp.array([2, 0, 2, -1])
reductions = jax.ops.segment_sum, jax.ops.segment_prod, jax.ops.segment_min, jax.ops.segment_max
seen["segments"] = [[f(x, ids).tolist(), f(ids, ids, 2).tolist()] for f in reductions]
seen["top"] = [y.tolist() for f in (lax.approx_max_k, lax.approx_min_k) for y in f(x, 2)]
seen["older cond"] = [lax.cond(flag, x, jnp.sum, 2.0, jnp.negative).item() for flag in (True, False)]
seen["dtype is complex"] = [jnp.iscomplexobj(jnp.complex64), jnp.iscomplexobj(jnp.float32)]
unsorted = {"w": 1.0, "b": collections.defaultdict(list, z=2.0, a=3.0), "o": collections.OrderedDict(z=4.0, a=5.0)}
order = lambda tree: [*tree, *tree["b"], *tree["o"]]
seen["order of keys"] = [
    order(jax.tree.map(abs, unsorted)),
    order(jax.tree.map_with_path(lambda _, x: x, unsorted)),
    order(jax.grad(lambda tree: tree["w"])(unsorted)),
    *(order(jax.jit(lambda tree: tree)(unsorted)) for _ in range(3)),
    order(jax.lax.scan(lambda tree, _: (tree, None), unsorted, length=2)[0]),
    order(jax.lax.cond(True, lambda: unsorted, lambda: unsorted)),
    order(jax.vmap(lambda _: unsorted)(jnp.ones(2))),
    jax.jit(lambda tree: jnp.stack([*tree["b"].values()]))(unsorted).tolist(),
]
seen["key is complex"] = jnp.iscomplexobj(jax.random.key(0))


@jax.custom_gradient
def clipped(y, limit):
    return y * limit, lambda g: (jnp.clip(g * y, -limit, limit), None)


@jax.custom_gradient
def squared(y):
    return y**2, lambda g: g * y


def doubled_slope(function, y):
    converted, closed = jax.closure_convert(function, y)
    ruled = jax.custom_vjp(converted)
    ruled.defvjp(lambda *args: (converted(*args), args), lambda args, g: jax.vjp(converted, *args)[1](2 * g))
    return ruled(y, *closed)


def ruled_loss(y):
    return jnp.sum(clipped(y, 2.0) + squared(y) + doubled_slope(lambda z: z * y * x, y + 1))


seen["rules"] = [f(x).tolist() for f in (ruled_loss, jax.grad(ruled_loss), jax.grad(jax.jit(ruled_loss)))]
seen["float0"] = jax.jvp(jnp.multiply, (x, ids), (x, np.zeros(4, jax.dtypes.float0)))[1].tolist()
seen["hermitian svd"] = [y.tolist() for y in jnp.linalg.svd(jnp.diag(jnp.array([1.0, 1, -2])), hermitian=True)]
passed_on = seen["passed on"] = []
jax.grad(lambda y, table: (passed_on.append(type(table).__name__), y)[1])(1.0, np.ones(2))
jax.vmap(lambda y, table: (passed_on.append(type(table).__name__), y)[1], (0, None))(x, np.ones(2))
print(json.dumps(seen))
