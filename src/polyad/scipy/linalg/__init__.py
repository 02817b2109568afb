"""Linear algebra, with the signatures of `jax.scipy.linalg`. Axes before the last two are a batch.

No input is ever overwritten, and none is checked for being finite: a failure gives NaN.
"""

# isort: skip_file
# fmt: off

from polyad.scipy.linalg.exponential import expm, expm_frechet
from polyad.scipy.linalg.factors import (
    cho_factor, cholesky, det, eigh, eigh_tridiagonal, hessenberg, lu, lu_factor, polar, qr, qr_multiply, schur, svd,
)
from polyad.scipy.linalg.functions import funm, solve_sylvester, sqrtm
from polyad.scipy.linalg.solves import cho_solve, inv, lu_solve, solve, solve_triangular
from polyad.scipy.linalg.structured import (
    block_diag, circulant, companion, convolution_matrix, dft, fiedler, hadamard, hankel, helmert, hilbert, leslie,
    pascal, toeplitz,
)

__all__ = [
    "block_diag", "cho_factor", "cho_solve", "cholesky", "circulant", "companion", "convolution_matrix", "det", "dft",
    "eigh", "eigh_tridiagonal", "expm", "expm_frechet", "fiedler", "funm", "hadamard", "hankel", "helmert",
    "hessenberg", "hilbert", "inv", "leslie", "lu", "lu_factor", "lu_solve", "pascal", "polar", "qr", "qr_multiply",
    "schur", "solve", "solve_sylvester", "solve_triangular", "sqrtm", "svd", "toeplitz",
]
