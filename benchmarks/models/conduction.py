"""Steady heat flow on a grid, solved by conjugate gradients, with respect to the conductivity of every cell."""

import polyad as pa
import polyad.numpy as pnp
from polyad.scipy.sparse.linalg import cg


def compliance(density, source):
    k = pnp.pad(0.1 + density**3, 1, mode="edge")
    kx, ky = (k[1:, 1:-1] + k[:-1, 1:-1]) / 2, (k[1:-1, 1:] + k[1:-1, :-1]) / 2

    def outflow(u):
        u = pnp.pad(u, 1)
        return -pnp.diff(kx * pnp.diff(u[:, 1:-1], axis=0), axis=0) - pnp.diff(ky * pnp.diff(u[1:-1], axis=1), axis=1)

    temperature, _ = cg(outflow, source, tol=1e-10)
    return pnp.vdot(source, temperature)


derivative = pa.value_and_grad(compliance)


def inputs(rng, n):
    return tuple(rng.random((2, n, n)))
