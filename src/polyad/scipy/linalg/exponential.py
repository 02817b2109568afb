"""The matrix exponential, by scaling and squaring a Padé approximant (Higham, 2005)."""

from __future__ import annotations

import math
from typing import Any

import polyad.numpy as pnp
from polyad.api.derivatives import jvp
from polyad.control.linalg.matrices import identity
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.lax.elementwise import stop_gradient
from polyad.lax.linalg import triangular_solve
from polyad.lax.linalg.operands import arrays, floats, in_one_batch, squares
from polyad.lax.loops import fori_loop
from polyad.numpy.arguments import check_choice

_DEGREE = 13
# The numerator of the approximant. Its denominator is the same polynomial of -A.
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
# Up to this 1-norm, the approximant and its derivative are exact in double precision (Al-Mohy and Higham, 2009).
_LARGEST_NORM = 4.74


def _approximant(a: Array, one: Array, upper_triangular: bool) -> Array:
    square = a @ a
    fourth = square @ square
    sixth = fourth @ square

    def in_squares(c: list[float]) -> Array:
        high = c[4] * square + c[5] * fourth + c[6] * sixth
        return c[0] * one + c[1] * square + c[2] * fourth + c[3] * sixth + sixth @ high

    even, odd = in_squares(_COEFFICIENTS[::2]), a @ in_squares(_COEFFICIENTS[1::2])
    if upper_triangular:
        return triangular_solve(even - odd, even + odd, left_side=True)
    return pnp.linalg.solve(even - odd, even + odd)


def expm(A: Any, *, upper_triangular: bool = False, max_squarings: int = 16) -> Array:
    """The matrix exponential. It is NaN if it would need more squarings: with 16, from a 1-norm of about 3e5."""
    x = squares("expm", A)
    a = pnp.triu(Array(x)) if upper_triangular else Array(x)
    norm = pnp.linalg.matrix_norm(stop_gradient(a), ord=1, keepdims=True)
    needed = pnp.maximum(pnp.ceil(pnp.log2(norm / _LARGEST_NORM)), 0)
    feasible = needed <= max_squarings
    squarings = pnp.where(feasible, needed, 0)
    start = _approximant(a * pnp.where(feasible, pnp.exp2(-needed), math.nan), Array(identity(x)), upper_triangular)
    most = pnp.astype(pnp.max(squarings, initial=0), dtypes.INT32)
    result: Array = fori_loop(0, most, lambda k, y: y @ pnp.where(k < squarings, y, Array(identity(x))), start)
    return result


def expm_frechet(A: Any, E: Any, *, method: str | None = None, compute_expm: bool = True) -> Any:
    """`expm(A)`, and its derivative in the direction `E`. Without `compute_expm`, only the second."""
    check_choice("expm_frechet", "method", method, (None, "SPS", "blockEnlarge"))
    a, e = arrays(in_one_batch("expm_frechet", *(squares("expm_frechet", x) for x in floats("expm_frechet", A, E))))
    found = jvp(expm, (a,), (e,))
    return found if compute_expm else found[1]
