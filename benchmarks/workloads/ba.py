"""Bundle adjustment: the sparse Jacobian of reprojection errors, in compressed rows."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp

from .common import rotate


def reprojection_error(camera, point, weight, feature):
    rotation, centre, focus, principal, kappa = camera[:3], camera[3:6], camera[6], camera[7:9], camera[9:]
    v = point - centre
    rotated, turns = rotate(rotation, v)
    seen = pnp.where(turns, rotated, v + pnp.cross(rotation, v))
    u = seen[:2] / seen[2]
    rho = pnp.sum(u**2)
    return weight * (focus * u * (1 + kappa[0] * rho + kappa[1] * rho**2) + principal - feature)


def weight_error(weight):
    return 1 - weight**2


def objective(cameras, points, weights, features, pairs):
    errors = pa.vmap(reprojection_error)(cameras[pairs[:, 0]], points[pairs[:, 1]], weights, features)
    return errors, weight_error(weights)


def derivative(cameras, points, weights, features, pairs):
    n, m, p = cameras.shape[0], points.shape[0], weights.shape[0]
    blocks = pa.vmap(pa.jacrev(reprojection_error, argnums=(0, 1, 2)))
    by_camera, by_point, by_weight = blocks(cameras[pairs[:, 0]], points[pairs[:, 1]], weights, features)
    values = pnp.concatenate([by_camera, by_point, by_weight[:, :, None]], axis=2)

    camera_columns = 11 * pairs[:, :1] + pnp.arange(11)
    point_columns = 11 * n + 3 * pairs[:, 1:] + pnp.arange(3)
    weight_columns = 11 * n + 3 * m + pnp.arange(p)
    columns = pnp.concatenate([camera_columns, point_columns, weight_columns[:, None]], axis=1)
    return {
        "rows": pnp.concatenate([15 * pnp.arange(2 * p), 30 * p + pnp.arange(p + 1)]),
        "cols": pnp.concatenate([pnp.repeat(columns, 2, axis=0).ravel(), weight_columns]),
        "vals": pnp.concatenate([values.ravel(), pa.vmap(pa.grad(weight_error))(weights)]),
    }


def pair_up(n, m, p):
    return np.stack([np.arange(p) % n, np.arange(p) % m], axis=1)


def inputs(rng, n, m, p):
    points = rng.random((m, 3)) + np.array([0, 0, 5])
    return rng.random((n, 11)) / 2, points, rng.random(p), rng.random((p, 2)), pair_up(n, m, p)
