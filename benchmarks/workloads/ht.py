"""Hand tracking: the tall Jacobian of the distances from measured points to a skinned mesh."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp

from .common import rotate

STATIC = (3, 4)
BONES = 22


def bone_rotation(alpha, zeta):
    ca, sa, cz, sz = pnp.cos(alpha), pnp.sin(alpha), pnp.cos(zeta), pnp.sin(zeta)
    about_x = pnp.array([[1, 0, 0, 0], [0, ca, -sa, 0], [0, sa, ca, 0], [0, 0, 0, 1]])
    about_z = pnp.array([[cz, -sz, 0, 0], [sz, cz, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return about_z @ about_x


def posed_vertices(theta, model, parents, mirrored):
    fingers, knuckles = theta[6:].reshape(5, 4), 4 * np.arange(5) + 2
    alpha = pnp.zeros(BONES).at[knuckles[:, None] + np.arange(3)].set(fingers[:, np.array([0, 2, 3])])
    zeta = pnp.zeros(BONES).at[knuckles].set(fingers[:, 1])
    relatives = model["base_relatives"] @ pa.vmap(bone_rotation)(alpha, zeta)
    absolutes = []
    for bone, parent in enumerate(parents):
        absolutes.append(relatives[bone] if parent < 0 else absolutes[parent] @ relatives[bone])
    transforms = pnp.stack(absolutes) @ model["inverse_base_absolutes"]

    blended = pnp.einsum("vb,bij->vij", model["weights"], transforms[:, :3])
    vertices = pnp.einsum("vij,vj->vi", blended, model["base_positions"])
    if mirrored:
        vertices = vertices * pnp.array([-1.0, 1.0, 1.0])
    rotated, turns = rotate(theta[:3], vertices, least=1e-4)
    return pnp.where(turns, rotated, vertices) + theta[3:6]


def objective(theta, us, data, parents, mirrored):
    vertices = posed_vertices(theta, data, parents, mirrored)
    if us.size == 0:
        return (data["points"] - vertices[data["correspondences"]]).ravel()
    corners = vertices[data["triangles"][data["correspondences"]]]
    shares = pnp.concatenate([us, 1 - us.sum(axis=1, keepdims=True)], axis=1)
    return (data["points"] - pnp.sum(shares[:, :, None] * corners, axis=1)).ravel()


def derivative(theta, us, *rest):
    by_theta = pa.jacfwd(objective)(theta, us, *rest)
    if us.size == 0:
        return by_theta
    # A residual depends only on its own row of `us`, so one shift of all the rows finds every block.
    by_us = pa.jacfwd(lambda shift: objective(theta, us + shift, *rest))(pnp.zeros(2))
    return pnp.concatenate([by_us, by_theta], axis=1)


def rigid_motions(rng):
    motions = np.tile(np.eye(4), (BONES, 1, 1))
    motions[:, :3, :3] = np.linalg.qr(rng.normal(size=(BONES, 3, 3))).Q
    motions[:, :3, 3] = rng.normal(size=(BONES, 3))
    return motions


def inputs(rng, count, vertices, triangles, barycentric=True, mirrored=False):
    """A made-up hand: a root, five fingers of four bones, and a forearm."""
    parents = (-1, *(0 if bone % 4 == 1 else bone - 1 for bone in range(1, BONES)))
    data = {
        "base_relatives": rigid_motions(rng),
        "inverse_base_absolutes": rigid_motions(rng),
        "base_positions": np.column_stack([rng.normal(size=(vertices, 3)), np.ones(vertices)]),
        "weights": rng.dirichlet(np.ones(BONES), vertices),
        "triangles": rng.integers(0, vertices, (triangles, 3)),
        "correspondences": rng.integers(0, triangles if barycentric else vertices, count),
        "points": rng.normal(size=(count, 3)),
    }
    return rng.random(26), rng.random((count if barycentric else 0, 2)) / 2, data, parents, mirrored
