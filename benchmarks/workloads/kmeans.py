"""Newton's direction for the k-means cost, whose Hessian is diagonal."""

import polyad as pa
import polyad.numpy as pnp


def objective(centroids, points):
    distances = pnp.sum((points[:, None, :] - centroids) ** 2, axis=2)
    return distances.min(axis=1).sum()


def derivative(centroids, points):
    gradient = pa.grad(lambda centroids: objective(centroids, points))
    slope, curvature = pa.jvp(gradient, (centroids,), (pnp.ones_like(centroids),))
    return slope / curvature


def inputs(rng, k, n, d):
    points = rng.random((n, d))
    return points[-k:].copy(), points
