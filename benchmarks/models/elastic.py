"""The corotated energy of a mesh of tetrahedra and the forces on its vertices, with a 3x3 SVD for each element."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp


def element_energy(corners, inverse_rest, shear=1.0, bulk=10.0):
    stretches = pnp.linalg.svd((corners[1:] - corners[0]).T @ inverse_rest, compute_uv=False)
    return shear * pnp.sum((stretches - 1) ** 2) + bulk / 2 * (pnp.prod(stretches) - 1) ** 2


def energy(vertices, elements, inverse_rests):
    return pa.vmap(element_energy)(vertices[elements], inverse_rests).sum()


derivative = pa.value_and_grad(energy)


def inputs(rng, elements):
    """A helix, in which any four vertices in a row make a regular tetrahedron."""
    k = np.arange(elements + 3)
    angle = np.arccos(-2 / 3) * k
    rest = np.stack([0.52 * np.cos(angle), 0.52 * np.sin(angle), 0.316 * k], axis=1)
    corners = k[:elements, None] + np.arange(4)
    edges = rest[corners[:, 1:]] - rest[corners[:, :1]]
    return rest + rng.normal(0, 0.05, rest.shape), corners, np.linalg.inv(edges.mT)
