"""The determinant by cofactors: one loop per row, nested, for factorial work."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

# Reverse mode stores a few words per term. Above this order it recomputes each minor instead.
LARGEST_STORED = 9


def objective(a):
    order = len(a)
    if order == 1:
        return a[0, 0]
    minor = pa.checkpoint(objective) if order > LARGEST_STORED else objective

    def add_cofactor(j, total):
        others = pnp.arange(order - 1)
        others = pnp.where(others < j, others, others + 1)
        return total + (1 - 2 * (j % 2)) * a[0, j] * minor(a[1:, others])

    return lax.fori_loop(0, order, add_cofactor, 0.0)


derivative = pa.grad(objective)


def inputs(rng, order):
    return (rng.random((order, order)),)
