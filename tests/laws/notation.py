"""Index notation, what is built on it, and functions that run backwards."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from laws.case import FLOAT, NUMBER, Case
from polyad import lax, te


def convolve(x, w):
    n = x.shape[0]
    at = lambda p: pnp.where((p >= 0) & (p < n), x[p], 0)
    return te.compute(n, lambda i: te.sum(w.shape[0], lambda j: at(2 * i - j) * w[j]).astype(x.dtype))


def convolve_in_numpy(x, w):
    terms = lambda i: [x[2 * i - j] * w[j] for j in range(len(w)) if 0 <= 2 * i - j < len(x)]
    return np.array([np.sum(terms(i), dtype=x.dtype) for i in range(len(x))], x.dtype)


def shear(xp, pair, w):
    return pair[0] * xp.exp(pair[1] * w), pair[1]


doubled = pa.custom_inverse(lambda x: x + x, lambda y: y / 2)

CASES = [
    Case(
        "invertible",
        lambda a, b, w: pa.invertible(lambda p: shear(pnp, (doubled(p[0]), p[1]), w))((a, b)),
        lambda a, b, w: shear(np, (a + a, b), w),
        "T[n]; T[n]; T[]",
        FLOAT,
    ),
    Case("custom_inverse", doubled, lambda x: x + x, "T[n]", FLOAT),
    Case("te_convolve", convolve, convolve_in_numpy, "T[n]; T[k]", NUMBER),
    Case("te_jacobian", te.jacobian(lambda x: pnp.sin(x[::-1])), lambda x: np.diag(np.cos(x))[::-1], "T[n]", FLOAT),
    Case(
        "reduce_window",
        lambda x: lax.reduce_window(x, 0, lax.add, (2, 1), padding=[(1, 0), (0, 0)]),
        lambda x: x + np.pad(x, [(1, 0), (0, 0)])[:-1],
        "T[n, m]",
        NUMBER,
    ),
]
