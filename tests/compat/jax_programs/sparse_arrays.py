"""Prints what `jax.experimental.sparse` gives, as dense numbers. It runs on JAX and on polyad."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import sparse
from jax.experimental.sparse.linalg import spsolve

rng = np.random.default_rng(0)
D, E = (rng.normal(size=(2, 4, 5)) * (rng.random((2, 4, 5)) < 0.4)).astype("float32")
STACK, x, y, X = np.stack([D, E]), *(rng.normal(size=shape).astype("float32") for shape in (5, 4, (5, 3)))
M, N = sparse.BCOO.fromdense(D), sparse.BCOO.fromdense(E, nse=14)
# Out of order, with a repeat, a negative index and a spare entry.
ODD = sparse.BCOO((jnp.arange(1.0, 6), jnp.array([[3, 1], [0, 2], [3, 1], [-1, 0], [4, 2]])), shape=(4, 5))
REPEATS = sparse.BCOO((jnp.array([1.0, 2, -3, 0]), jnp.array([[3, 1], [0, 2], [3, 1], [1, 1]])), shape=(4, 5))
R, BATCH = sparse.BCSR.fromdense(E, nse=14), sparse.BCOO.fromdense(STACK, n_batch=1)
S = scipy.sparse.csr_array(D @ D.T + np.eye(4, dtype="float32"))
loss = lambda a, x: jnp.sum((a @ x) ** 2)
solved = lambda data, b: spsolve(data, jnp.asarray(S.indices), jnp.asarray(S.indptr), b)

COMMON = {
    "parts": lambda: (M.data, M.indices, N.data, N.indices, M.nse, M.shape, BATCH.indices, R.data, R.indptr),
    "names": lambda: np.frombuffer(f"{M} {R} {BATCH} {M.dtype} {M.indices.dtype} {M.n_sparse}".encode(), "uint8"),
    "compiled": lambda: jax.jit(lambda a, r, x: (a @ x, r @ x, N @ x, ODD.T @ (R @ x)))(ODD, R, x),
    "solve": lambda: jax.value_and_grad(lambda *args: jnp.sum(solved(*args) ** 2), (0, 1))(S.data, y),
}
OTHERS = {
    "products": lambda: (M @ x, jnp.asarray(y) @ N, N.T @ y, ODD @ X, R @ x, R @ X, ODD.todense(), R.todense()),
    "gradients": lambda: (jax.grad(loss, 1)(R, x), *sparse.grad(loss, (0, 1))(N, x)),
    "from SciPy": lambda: (sparse.BCOO.from_scipy_sparse(S) @ y, sparse.BCSR.from_scipy_sparse(S) @ y),
    "conversions": lambda: (R.to_bcoo(), sparse.BCSR.from_bcoo(M).indptr, M.astype(int), sparse.todense(M)),
    "arithmetic": lambda: (M + N, M - N, -M, 2 * M, M / 2, M * E, M * x, M * N, M + E, abs(REPEATS), REPEATS**2),
    "sparse product": lambda: (M @ N.T, jax.jit(lambda a, b: (a.T @ b) @ x)(M, N)),
    "sums": lambda: (N.sum(), N.sum(0), ODD.sum(axis=1), BATCH.sum((0, 2)), sparse.bcoo_reduce_sum(M, axes=[1])),
    "duplicates": lambda: [(a.data, a.indices) for a in (REPEATS.sum_duplicates(), REPEATS.sum_duplicates(nse=5))],
    "sorting": lambda: (REPEATS.sort_indices().indices, sparse.bcoo_sum_duplicates(REPEATS).nse),
    "indexing": lambda: (M[1], N[1:3, ::2], M[:, -1], M[2, 3], M[jnp.array([3, 3, 0])], BATCH[1]),
    "shapes": lambda: (N.reshape(2, 10), sparse.bcoo_concatenate([M, N], dimension=1), BATCH.transpose((0, 2, 1))),
    "batches": lambda: (BATCH @ x, BATCH @ X, jax.vmap(lambda a: a @ x)(BATCH), jax.vmap(lambda v: R @ v)(X.T)),
    "dense axes": lambda: (sparse.BCOO.fromdense(STACK, n_dense=1), sparse.BCOO.fromdense(D, n_dense=1).data),
    "vectors": lambda: (sparse.BCOO.fromdense(D[0]) @ X, sparse.BCOO.fromdense(STACK) @ x),
    "dot_general": lambda: (
        sparse.bcoo_dot_general(BATCH, STACK, dimension_numbers=(([1], [1]), ([0], [0]))),
        sparse.bcoo_dot_general(X, N, dimension_numbers=(([0], [1]), ([], []))),
        sparse.bcsr_dot_general(R, X, dimension_numbers=(([1], [0]), ([], []))),
        sparse.bcoo_dot_general_sampled(D @ X, X, M.indices, dimension_numbers=(([1], [1]), ([], []))),
    ),
    "made": lambda: (sparse.eye(3, 4, 1), sparse.empty((2, 3)), sparse.bcoo_extract(M, E)),
    "random": lambda: (lambda a: (a.nse, a.shape, a.data, a.indices))(sparse.random_bcoo(jax.random.key(0), (4, 5))),
    "sparsify": lambda: sparse.sparsify(lambda a, b, v: (2 * jnp.dot(a.T, v) + 1, jnp.sin(a) - b, a.sum(0)))(M, N, y),
    "sparsify and jit": lambda: jax.jit(jax.grad(sparse.sparsify(jax.jit(loss)), 1))(N, x),
    "assembly": lambda: jax.jit(jax.grad(lambda d: loss(sparse.BCOO((d, ODD.indices), shape=(4, 5)), x)))(ODD.data),
    "fromdense under jit": lambda: jax.jit(lambda d: sparse.BCOO.fromdense(d, nse=3))(D),
    "iterative": lambda: jax.scipy.sparse.linalg.cg(sparse.BCOO.from_scipy_sparse(S), y, tol=1e-7)[0],
    "loop": lambda: jax.lax.fori_loop(0, 3, lambda _, s: (0.5 * s[0], s[0].T @ (s[0] @ s[1])), (M, x)),
}


def plain(result):
    leaves = jax.tree.leaves(result, is_leaf=lambda x: isinstance(x, sparse.JAXSparse))
    kinds = [type(x).__name__ if isinstance(x, sparse.JAXSparse) else "dense" for x in leaves]
    return [
        (kind, np.asarray(x if kind == "dense" else x.todense()).tolist())
        for kind, x in zip(kinds, leaves, strict=True)
    ]


print(json.dumps({name: plain(case()) for name, case in (COMMON | (OTHERS if "all" in sys.argv else {})).items()}))
