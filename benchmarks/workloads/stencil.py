"""Reaction and diffusion on a grid, stepped in time, with respect to the diffusivity of every cell."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (3,)


def objective(diffusivity, start, target, steps):
    def step(_, u):
        padded = pnp.pad(u, 1)
        laplacian = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * u
        return u + 0.2 * (diffusivity * laplacian + 0.1 * u * (1 - u))

    return pnp.sum((lax.fori_loop(0, steps, step, start) - target) ** 2)


derivative = pa.grad(objective)


def inputs(rng, n, steps):
    return *rng.random((3, n, n)), steps
