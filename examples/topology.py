"""Topology optimisation: the stiffest half of an MBB beam that can be made of half the material.

Each square element has a density, which is filtered and then penalised so that grey is wasteful (SIMP). One compiled
step assembles the stiffness matrix, solves with it, differentiates the compliance, and updates the densities by the
optimality criterion. The arguments are the number of elements from top to bottom, and a file name for the picture.
"""

import sys

import numpy as np
from scipy.spatial import KDTree

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, sparse

VOLUME, PENALTY, VOID, POISSON, MOVE = 0.5, 3, 1e-9, 0.3, 0.2
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness():
    """Of a bilinear unit square in plane stress, by Gauss's rule."""
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    signs, total = 2 * CORNERS - 1, np.zeros((8, 8))
    for point in signs / np.sqrt(3):
        dx, dy = (signs * (1 + signs * point)[:, ::-1] / 2).T  # The slopes of the shape functions.
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = dx, dy, dy, dx
        total += strain.T @ elasticity @ strain / 4
    return total


class Beam:
    """It is pressed down at its top left. That edge is a plane of symmetry, and the bottom right is on a roller."""

    def __init__(self, height):
        self.shape = width, height = 3 * height, height
        cells = np.indices(self.shape).reshape(2, -1).T
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        unknowns = (2 * nodes[tuple((cells[:, None] + CORNERS).T)].T[..., None] + np.arange(2)).reshape(-1, 8)
        self.places = np.repeat(unknowns, 8, 1).ravel(), np.tile(unknowns, 8).ravel()
        self.free = np.setdiff1d(np.arange(2 * nodes.size), [*2 * nodes[0], 2 * nodes[-1, 0] + 1])
        self.load = -1.0 * (self.free == 2 * nodes[0, -1] + 1)

        # The filter is a mean over a cone, which keeps members from being thinner than its radius.
        radius, tree = max(0.06 * height, 1.5), KDTree(cells)
        near = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
        weights = sparse.csr_array((radius - near["v"], (near["i"], near["j"])))
        self.filter = weights / weights.sum(axis=1)[:, None]

    def compliance(self, design):
        stiffness = VOID + (1 - VOID) * (self.filter @ design) ** PENALTY
        matrix = sparse.csr_array((pnp.outer(stiffness, element_stiffness()).ravel(), self.places))
        return self.load @ sparse.solve(matrix[self.free][:, self.free], self.load)

    def volume(self, design):
        return pnp.mean(self.filter @ design)

    def step(self, design):
        compliance, slope = pa.value_and_grad(self.compliance)(design)
        cost = pa.grad(self.volume)(design)

        def updated(price):
            wanted = design * pnp.sqrt(pnp.maximum(-slope, 0) / (price * cost))
            return pnp.clip(pnp.clip(wanted, design - MOVE, design + MOVE), 0, 1)

        def bisect(_, bounds):
            """For the price of material at which the volume, which is linear, is just used up."""
            middle = pnp.sqrt(bounds[0] * bounds[1])
            return pnp.where(cost @ updated(middle) > VOLUME, bounds.at[0].set(middle), bounds.at[1].set(middle))

        return updated(lax.fori_loop(0, 30, bisect, pnp.array([1e-9, 1e9]))[1]), compliance


def draw(beam, design, path):
    from matplotlib.figure import Figure

    half = np.asarray(beam.filter @ design).reshape(beam.shape).T
    figure = Figure(figsize=(9, 2), layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.hstack([half[:, ::-1], half]), cmap="Greys", vmin=0, vmax=1, origin="lower", extent=(-3, 3, 0, 1))
    axes.annotate("", (0, 1), (0, 1.25), arrowprops={"color": "C3", "width": 2})
    axes.plot([-3, 3], [-0.05, -0.05], "^", color="C0", markersize=12, clip_on=False)
    axes.set(xlim=(-3.1, 3.1), ylim=(-0.1, 1.25))
    axes.set_axis_off()
    figure.savefig(path, dpi=100)


def main(height="50", path=None):
    beam = Beam(int(height))
    step, design = pa.jit(beam.step), np.full(beam.filter.shape[0], VOLUME)
    print(f"unknowns: {len(beam.free)}")
    for k in range(101):
        design, compliance = step(design)
        if k % 20 == 0:
            print(f"compliance after {k} steps: {compliance:.2f}")
    print(f"volume: {beam.volume(design):.4f}")
    print(f"compiles: {step.stats().compiles}")
    if path:
        draw(beam, design, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
