"""Bratu's equation, Laplacian(u) + 6 exp(u) = 0 on the unit square, by Newton's method with a sparse Jacobian.

The residual is plain array code. With a file name as its argument, this also draws the solution and the pattern.
"""

import sys

import numpy as np
from scipy.sparse.linalg import spsolve

import polyad as pa
import polyad.numpy as pnp
from polyad import sparse
from polyad.sparse.colouring import colour_columns  # Internal, and only for the picture.


def residual(u):
    grid = pnp.pad(u, 1)  # It is zero on the boundary.
    neighbours = grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]
    return (neighbours - 4 * u) * (u.shape[0] + 1) ** 2 + 6 * pnp.exp(u)


def solve(side):
    function, jacobian, u = pa.jit(residual), sparse.jacobian(residual), np.zeros((side, side))
    for step in range(20):
        r = np.asarray(function(u))
        print(f"residual after {step} steps: {abs(r).max():.1e}")
        if abs(r).max() < 1e-9:
            return u
        u -= spsolve(jacobian(u), r.ravel()).reshape(u.shape)
    raise RuntimeError("Newton's method did not converge")


def draw(u, path, side=7):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    figure.colorbar(left.imshow(u, extent=(0, 1, 0, 1), origin="lower"))
    left.set_title(f"The solution, on {len(u)} x {len(u)} points")
    pattern = sparse.jacobian_pattern(residual)(np.zeros((side, side)))
    colours = colour_columns(pattern)
    right.imshow(np.where(pattern.toarray(), colours, np.nan), cmap="tab10", vmax=9, interpolation="none")
    right.set_title(f"The Jacobian on {side} x {side} points, in {colours.max() + 1} passes")
    figure.savefig(path, dpi=90)


def main():
    u = solve(100)
    print(f"peak: {u.max():.4f}")
    if len(sys.argv) > 1:
        draw(u, sys.argv[1])


if __name__ == "__main__":
    main()
