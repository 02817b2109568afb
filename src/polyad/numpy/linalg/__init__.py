"""Linear algebra, with the signatures of `jax.numpy.linalg`. Axes before the last two are a batch."""

from polyad.numpy.linalg.chains import cross, diagonal, multi_dot, outer, trace
from polyad.numpy.linalg.factors import cholesky, eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from polyad.numpy.linalg.inverses import cond, det, inv, matrix_power, slogdet, solve, tensorinv, tensorsolve
from polyad.numpy.linalg.least_squares import lstsq, matrix_rank, pinv
from polyad.numpy.linalg.norms import matrix_norm, norm, vector_norm
from polyad.numpy.products import matmul, tensordot, vecdot
from polyad.numpy.shapes import matrix_transpose

__all__ = [
    "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr",
    "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip
