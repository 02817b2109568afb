"""Sparse matrices, against dense ones. They have three rows, of which one is empty, and their entries repeat."""

import numpy as np

import polyad.numpy as pnp
from laws.case import NUMBER, Case
from laws.linalg import LAPACK
from polyad import sparse


def dense(parts, shape):
    data, indices, indptr = parts
    np.add.at(matrix := np.zeros(shape, data.dtype), (np.repeat(range(3), np.diff(indptr)), indices), data)
    return matrix


def products(xp, make, data, columns, x):
    a = make((data, columns, xp.asarray([0, data.shape[0] // 2, data.shape[0] // 2, data.shape[0]])), (3, x.shape[0]))
    return (a @ x).T @ a


def squared(xp, make, data):
    """Indices that are computed are not known while tracing."""
    a = make((data, xp.arange(4) % 3, np.array([0, 3, 3, 4])), (3, 3))
    return (a @ a.T).sum(axis=0, dtype=data.dtype)


def solve(xp, make, data, b):
    a = make(
        (data + xp.asarray([0, 9, 9, 0, 9], data.dtype), np.array([2, 0, 1, 0, 2]), np.array([0, 2, 3, 5])), (3, 3)
    )
    return (np.linalg if xp is np else sparse).solve(a, b)


def case(name, function, operands, dtypes):
    ours, theirs = (lambda *xs, tools=tools: function(*tools, *xs) for tools in ((pnp, sparse.csr_array), (np, dense)))
    return Case(name, ours, theirs, operands, dtypes, slack=8, cancels=True)


WIDE = tuple(dtype for dtype in NUMBER if dtype.itemsize > 2)
CASES = [
    case("sparse_products", products, "T[k]; int32[k] in 0, n + 1; T[n + 1, 2]", WIDE),
    case("sparse_times_sparse", squared, "T[4]", WIDE),
    case("sparse_solve", solve, "T[5] in -1, 1; T[3, k]", LAPACK),
]
