"""Matrices to test with, and a check of a matrix function's derivatives."""

import numpy as np
from array_checks import assert_same
from sampling import flat, leaves

import polyad as pa
import polyad.numpy as pnp


def drawn(*shape, dtype=float, seed=0):
    rng = np.random.default_rng([seed, *shape])
    x = rng.normal(size=shape)
    return (x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def operands(dtype=float):
    a, tall = drawn(2, 7, 7, dtype=dtype), drawn(2, 6, 4, dtype=dtype)
    return {
        "A": a, "P": a @ adjoint(a) + np.eye(7, dtype=dtype), "T": tall, "W": adjoint(tall), "S": a[0, :3, :3],
        "L": tall[0, :, :2] @ tall[1, :2], "B": drawn(3, 1, 7, 2, dtype=dtype), "v": drawn(7, dtype=dtype),
    }  # fmt: skip


def split(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";") if part.strip()]


def summary(results):
    parts = [x.ravel() for x in flat(results) if np.dtype(x.dtype).kind in "fc"]
    return sum(pnp.sum(pnp.real(x * x + x * pnp.cos(pnp.arange(x.shape[0])) * (1 + 1j))) for x in parts)


def check_slopes(function, x, direction, label="", compiled=False, step=1e-5, terms=0.0):
    """Both modes, and both ways to second order, against central differences. `terms` is what cancels in them."""
    loss, along = lambda x: summary(function(x)), lambda g: pnp.sum(pnp.real(g * direction))
    x, sides = pnp.asarray(x), [pnp.asarray(x + h * direction) for h in (step, -step)]
    (ahead, up), (behind, down) = map(pa.value_and_grad(loss), sides)
    gradient, curvature = pa.jvp(pa.grad(loss), (x,), (direction,))
    slopes = [along(gradient), pa.jvp(loss, (x,), (direction,))[1]]
    assert all(np.isfinite(y).all() for y in leaves([gradient, curvature])), label
    assert_same(slopes, [(ahead - behind) / (2 * step)] * 2, f"{label}: first order", 1e-6, terms)
    curvatures = [curvature, pa.grad(lambda x: along(pa.grad(loss)(x)))(x)]
    assert_same(curvatures, [(up - down) / (2 * step)] * 2, f"{label}: second order", 1e-5, terms)
    if compiled:
        symbolic = pa.jit(pa.grad(loss), shapes=("(n, n)" if x.shape[-1] == x.shape[-2] else "(m, n)",))
        assert_same(symbolic(x), gradient, f"{label}: compiled", 1e-9)
