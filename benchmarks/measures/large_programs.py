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


def deep(count):
    """The gradient of a transformer's layers."""

    def normalised(x):
        x = x - x.mean(-1, keepdims=True)
        return x / pnp.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)

    def loss(layers, x):
        for *projections, out, up, down in layers:
            q, k, v = ((normalised(x) @ w).reshape(-1, 4, 16) for w in projections)
            weights = pa.nn.softmax(pnp.einsum("ihd,jhd->hij", q, k) / 4)
            x = x + pnp.einsum("hij,jhd->ihd", weights, v).reshape(x.shape) @ out
            x = x + pa.nn.gelu(normalised(x) @ up) @ down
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
