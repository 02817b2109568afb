"""Factorisations, solves and Fourier transforms.

Random matrices are made well conditioned, and their eigenvalues are drawn apart. A vector's sign is taken out.
The longer derivative rules take seconds to compile at second order, so those operands are fixed here, and
`test_linalg.py` differentiates them.
"""

import numpy as np
import scipy.linalg

import polyad as pa
import polyad.numpy as pnp
from laws.case import Case
from polyad.lax import linalg
from polyad.numpy import fft

LAPACK = tuple(map(np.dtype, ["float64", "complex128", "float32", "complex64"]))
REAL = LAPACK[::2]


def tame(xp, a):
    """Close to a diagonal from 1 to 2, whose entries have gaps that the rest cannot close."""
    m, n = a.shape
    ramp = xp.arange(n, dtype=a.real.dtype)
    count = xp.sum(xp.ones_like(ramp)) + 1
    return xp.eye(m, n, dtype=a.dtype) * (1 + ramp / count) + a / (4 * count**1.5)


def case(name, function, operands="T[n, n]", dtypes=LAPACK, slack=8, cancels=False):
    """`function` takes the namespace first, and serves as its own reference."""
    functions = (lambda *xs, xp=xp: function(xp, *xs) for xp in (pnp, np))
    return Case(name, *functions, operands, dtypes, slack=slack, cancels=cancels)


def cholesky(xp, a):
    a = tame(xp, a)
    return xp.linalg.cholesky(a + a.conj().T)


def solves(xp, a, b):
    a = tame(xp, a)[::-1]
    return xp.linalg.solve(a, b), *xp.linalg.slogdet(a)


def cofactors(xp, a):
    """The determinant is homogeneous, which gives its second derivative along the matrix itself."""
    a = tame(xp, a) / 1.5
    if xp is np:
        slopes = np.linalg.det(a) * np.linalg.inv(a).T
        return np.linalg.det(a), slopes, (len(a) - 1) * slopes
    return pnp.linalg.det(a), *pa.jvp(pa.grad(pnp.linalg.det, holomorphic=a.dtype.kind == "c"), (a,), (a,))


def lu(xp, a):
    if xp is pnp:
        return linalg.lu(tame(xp, a))[0]
    return scipy.linalg.lu_factor(tame(xp, a))[0] if a.size else a


def qr(xp, a):
    """R grows with the matrix."""
    a = tame(xp, a)
    q, r = xp.linalg.qr(a)
    return q, r, r if xp is np else pa.jvp(pnp.linalg.qr, (a,), (a,))[1].R


def eigh(xp, a):
    a = tame(xp, a)
    w, v = xp.linalg.eigh(a + a.conj().T)
    return w, (v * v.conj()).real


def eig(xp, a):
    w, v = xp.linalg.eig(tame(xp, a))
    order, complex_ = xp.argsort(w.real), np.promote_types(a.dtype, np.complex64)
    return w[order].astype(complex_), (v * v.conj()).real[:, order]


def svd(xp, a):
    u, s, vh = xp.linalg.svd(tame(xp, a), full_matrices=False)
    return s, u * s**2 @ vh


def polar(xp, a):
    """Its scale does not change the unitary factor."""
    a = tame(xp, a)
    if xp is pnp:
        return pa.jvp(lambda a: linalg.qdwh(a)[0], (a,), (a,))
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh, np.zeros_like(a)


def least_squares(xp, a, b):
    """Doubling the matrix halves its inverse."""
    a = tame(xp, a)
    if xp is pnp:
        return pa.jvp(lambda a: pnp.linalg.lstsq(a, b)[0], (a,), (a,))
    return np.linalg.pinv(a) @ b, -np.linalg.pinv(a) @ b


def tridiagonal_solve(xp, bands, b):
    below, middle, above = bands[0], bands[1] + 4, bands[2]
    if xp is pnp:
        return linalg.tridiagonal_solve(below, middle, above, b)
    n = len(b)
    return np.linalg.solve(np.eye(n, k=-1) * below[:, None] + np.diag(middle) + np.eye(n, k=1) * above[:, None], b)


def reductions(xp, a):
    """Each keeps the sum of squares, whichever of its many forms comes out."""
    squares = lambda x: xp.sum((x * x.conj()).real)
    if xp is np:
        return [squares(a)] * 3 + [squares(a + a.conj().T), squares(np.eye(len(a)))]
    (t, _), (h, _), (_, d, e, _) = linalg.schur(a), linalg.hessenberg(a), linalg.tridiagonal(a + a.conj().T)
    packed, scalars = pnp.linalg.qr(a, "raw")
    q = linalg.householder_product(packed.T, scalars)
    return *map(squares, (t, pnp.triu(h, -1), pnp.tril(packed))), squares(d) + 2 * squares(e), squares(q)


def fourier(xp, x):
    transforms = fft if xp is pnp else np.fft
    spectrum = transforms.rfft2(x) * (1 + 2j)
    return spectrum, transforms.irfft2(spectrum, x.shape), transforms.ifft(transforms.fft(x, axis=0))


CASES = [
    case("cholesky", cholesky),
    case("solve_and_slogdet", solves, "T[n, n]; T[n, m]"),
    case("det_and_cofactors", cofactors, "fixed T[n, n]"),
    case("lu", lu, "fixed T[m, n]"),
    case("qr", qr, "fixed T[m, n]"),
    case("eigh", eigh, "fixed T[n, n]", slack=64),
    case("eig", eig, "fixed T[n, n]", slack=64),
    case("svd", svd, "fixed T[m, n]", slack=64),
    case("polar", polar, "fixed T[n + m, n]", cancels=True),
    case("least_squares", least_squares, "fixed T[m, n]; T[m, k]", slack=64),
    case("tridiagonal_solve", tridiagonal_solve, "T[3, n]; T[n, m]"),
    case("unitary_reductions", reductions, "fixed T[n, n]"),
    case("fft", fourier, "T[m + 1, n + 1]", REAL, slack=1),
]
