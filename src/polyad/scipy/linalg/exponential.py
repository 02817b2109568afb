"""The matrix exponential, by scaling and squaring a Padé approximant (Higham, 2005).

Scaled down for the sake of its largest entries, a matrix has an exponential so close to the identity that the rest
would round away. So a 1 is left out of each entry of the diagonal, as `expm1` does, until that entry has decayed.
"""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.api.derivatives import jvp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.elementwise import stop_gradient
from polyad.lax.linalg import triangular_solve
from polyad.lax.linalg.operands import arrays, floats, in_one_batch, squares
from polyad.lax.loops import fori_loop
from polyad.linalg.matrices import diagonal, identity
from polyad.numpy.arguments import check_choice

_DEGREE = 7
# The numerator of the approximant. Its denominator is the same polynomial of -A.
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
# Up to this 1-norm, the approximant and its derivative are exact in double precision (Al-Mohy and Higham, 2009).
# Its denominator is then diagonally dominant, so the solve swaps no rows and small entries keep their digits.
_LARGEST_NORM = 0.78
# These are always done, outside the loop, where they fuse. No entry decays far in so few.
_FIRST_SQUARINGS = 2


def _approximant_less_one(a: Array, one: Array, upper_triangular: bool) -> Array:
    square = a @ a
    fourth = square @ square
    sixth = fourth @ square

    def in_squares(c: list[float]) -> Array:
        return c[0] * one + c[1] * square + c[2] * fourth + c[3] * sixth

    even, odd = in_squares(_COEFFICIENTS[::2]), a @ in_squares(_COEFFICIENTS[1::2])
    if upper_triangular:
        return triangular_solve(even - odd, 2 * odd, left_side=True)
    return pnp.linalg.solve(even - odd, 2 * odd)


def _squared(f: Array, ones: Array) -> tuple[Array, Array]:
    """The square of `f + diag(ones)`, in the same form. `ones` is a column of booleans."""
    decayed = ones & (pnp.real(Array(diagonal(as_value(f))))[..., None] < -0.5)
    f, ones = _with_ones(f, decayed), ones & ~decayed
    return f @ f + (pnp.where(ones, f, 0) + pnp.where(ones.mT, f, 0)), ones


def _with_ones(f: Array, ones: Array) -> Array:
    return pnp.where(ones & pnp.eye(f.shape[-1], dtype=bool), f + 1, f)


@boundary
def expm(A: Any, *, upper_triangular: bool = False, max_squarings: int = 16) -> Array:
    """The matrix exponential. It squares as often as the norm needs, whatever `max_squarings` is."""
    x = squares("expm", A)
    a = pnp.triu(Array(x)) if upper_triangular else Array(x)
    norm = pnp.linalg.matrix_norm(stop_gradient(a), ord=1, keepdims=True)
    needed = pnp.maximum(pnp.ceil(pnp.log2(norm) - math.log2(_LARGEST_NORM)) - _FIRST_SQUARINGS, 0)
    feasible = pnp.isfinite(needed)
    squarings = pnp.where(feasible, needed, 0)
    scaled = a * pnp.where(feasible, pnp.exp2(-needed - _FIRST_SQUARINGS), math.nan)

    def step(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (f, ones), active = state, k < squarings
        square, ones = _squared(pnp.where(active, f, 0), ones)
        return pnp.where(active, square, f), ones

    f = _approximant_less_one(scaled, Array(identity(x)), upper_triangular)
    for _ in range(_FIRST_SQUARINGS):
        f = f @ f + 2 * f
    start = f, pnp.ones((*a.shape[:-1], 1), bool)
    return _with_ones(*fori_loop(0, pnp.astype(pnp.max(squarings, initial=0), dtypes.INT32), step, start))


@boundary
def expm_frechet(A: Any, E: Any, *, method: str | None = None, compute_expm: bool = True) -> Any:
    """`expm(A)`, and its derivative in the direction `E`. Without `compute_expm`, only the second."""
    check_choice("expm_frechet", "method", method, (None, "SPS", "blockEnlarge"))
    a, e = arrays(in_one_batch("expm_frechet", *(squares("expm_frechet", x) for x in floats("expm_frechet", A, E))))
    found = jvp(expm, (a,), (e,))
    return found if compute_expm else found[1]
