"""Programs that repeat themselves. Each function takes how often, and gives a function and its arguments."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def wide(count):
    """A step of Adam over many arrays."""

    def update(p, g, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return p - 1e-3 * m / (pnp.sqrt(v) + 1e-8), m, v

    rng = np.random.default_rng(0)
    return lambda *trees: pa.tree.map(update, *trees), [[*rng.uniform(size=(count, 32, 32))] for _ in range(4)]


def long(count):
    """The gradient of a chain of elementwise steps and reductions, drawn at random so that no stretch repeats."""
    rng = np.random.default_rng(0)
    functions = pnp.sin, pnp.cos, pnp.tanh, lambda x: x / (1 + x * x), lambda x: pnp.exp(-x * x)
    reductions = pnp.mean, pnp.max, lambda x, **axes: pnp.sqrt(1 + pnp.mean(x * x, **axes))
    choices = functions, functions, reductions, (0, 1), np.linspace(0, 1).tolist()
    steps = [[options[rng.integers(len(options))] for options in choices] for _ in range(count)]

    def total(x):
        for f, g, reduce, axis, weight in steps:
            x = x + 0.05 * (f(x) * weight - reduce(g(x), axis=axis, keepdims=True))
        return (x * x).sum()

    return pa.grad(total), [rng.normal(size=(32, 64))]


def deep(count, wrap=lambda block: block):
    """The gradient of a transformer's layers, each of which is a call of one block under `wrap`."""

    def normalised(x):
        x = x - x.mean(-1, keepdims=True)
        return x / pnp.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)

    @wrap
    def block(x, *layer):
        *projections, out, up, down = layer
        q, k, v = ((normalised(x) @ w).reshape(-1, 4, 16) for w in projections)
        weights = pa.nn.softmax(pnp.einsum("ihd,jhd->hij", q, k) / 4)
        x = x + pnp.einsum("hij,jhd->ihd", weights, v).reshape(x.shape) @ out
        return x + pa.nn.gelu(normalised(x) @ up) @ down

    def loss(layers, x):
        for layer in layers:
            x = block(x, *layer)
        return (x * x).mean()

    rng, shapes = np.random.default_rng(0), [*[(64, 64)] * 4, (64, 128), (128, 64)]
    layers = [[rng.normal(0, 0.1, shape) for shape in shapes] for _ in range(count)]
    return pa.grad(loss), [layers, rng.normal(size=(32, 64))]


def carries(count):
    """The gradient of a loop that carries many numbers."""

    def total(coupling):
        step = lambda state, _: ([x + coupling * pnp.sin(state[k - 1]) for k, x in enumerate(state)], None)
        return sum(lax.scan(step, [coupling * k for k in range(count)], length=50)[0])

    return pa.grad(total), [np.float64(0.01)]


def nested(count):
    """Loops within loops. Each sum starts as a Python number, and takes its type from the body."""

    def total(x, depth=count):
        if depth == 0:
            return pnp.sin(x)
        return lax.fori_loop(0, 2, lambda i, so_far: so_far + total(x + so_far / 2, depth - 1) / 2, 0.0)

    return total, [np.float32(0.5)]
