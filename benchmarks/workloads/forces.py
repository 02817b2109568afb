"""The forces between all pairs of bodies in space, from their softened potential."""

import polyad as pa
import polyad.numpy as pnp


def objective(positions, masses):
    squared = pnp.sum((positions[:, None, :] - positions[None, :, :]) ** 2, axis=2)
    return -pnp.sum(masses[:, None] * masses[None, :] / pnp.sqrt(squared + 1e-2)) / 2


derivative = pa.grad(objective)


def inputs(rng, n):
    return rng.normal(size=(n, 3)), rng.random(n)
