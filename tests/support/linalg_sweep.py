"""The errors of matrix functions and their first derivatives against mpmath, at many scales and condition numbers.

An error is the largest in a result, over what rounding must cost there: a rounding of that result's largest entry, plus
the change in the exact result when each entry of the operands is rounded again. A stable method thus scores a small
number however ill-conditioned the matrix is, and one that squares the condition, overflows or gives NaN does not.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.numpy import linalg
from polyad.scipy import linalg as scipy_linalg
from polyad.scipy.sparse import linalg as iterative

DTYPES = (np.float64, np.float32)
# The first three have closed forms, and the last calls LAPACK for everything.
SIZES = (2, 3, 4, 7)
EXTREME = {np.float64: 1e150, np.float32: 1e18}
CONDITIONS = {np.float64: (10, 1e5, 1e10), np.float32: (10, 300, 1e4)}


def orthogonal(rng, m, n):
    return np.linalg.qr(rng.normal(size=(m, n)))[0]


def spread(n, condition):
    return np.geomspace(1, 1 / condition, n)


def general(rng, n, condition, extra_rows=0):
    """The singular values fall evenly, or all at once."""
    values = spread(n, condition) if rng.random() < 0.5 else np.append(1, spread(n - 1, 3) * 3 / condition)
    return orthogonal(rng, n + extra_rows, n) * values @ orthogonal(rng, n, n)


def tall(rng, n, condition):
    return general(rng, n, condition, 3)


def wide(rng, n, condition):
    return tall(rng, n, condition).T


def definite(rng, n, condition):
    q = orthogonal(rng, n, n)
    return q * spread(n, condition) @ q.T


def diagonalisable(rng, n, condition):
    v = general(rng, n, 4)
    return v * spread(n, condition) @ np.linalg.inv(v)


def mild(rng, n, _):
    return definite(rng, n, 10)


def banded(rng, n, condition):
    return np.triu(np.tril(general(rng, n, 10), 1), -1) * spread(n, condition)


# These take a matrix and the largest factor to use, and give the factor for each entry.
def evenly(a, factor):
    return np.full(a.shape, factor)


def by_columns(a, factor):
    """The factors multiply to 1, but the first half of them overflow."""
    n = a.shape[1]
    return np.ones(a.shape) * factor ** np.sign((n - 1) / 2 - np.arange(n))


def to_the_brim(a, factor):
    """The determinant becomes `factor`."""
    return evenly(a, (factor / abs(np.linalg.det(a))) ** (1 / len(a)))


def graded(a, factor):
    """From the top left down, which is the way that LAPACK keeps the small values of. They end below a rounding."""
    steps = spread(len(a), max(factor, 1 / factor) ** 0.04 * 1e4)
    return steps[:, None] * steps * factor


def stiff(rng, n, condition):
    """A chain of decays, whose rates run from 1 to the square of `condition`."""
    rates = rng.permutation(spread(n, 1 / condition**2))
    return np.diag(rates[:-1], -1) - np.diag(rates)


def skewed(a, factor):
    """A similarity, which makes the norm large and leaves the eigenvalues."""
    steps = spread(len(a), factor ** (1 / 3))
    return steps[:, None] / steps


def unscaled(a, _):
    return np.ones(a.shape)


def matrix(x):
    return mp.matrix(x.tolist())


def array(x):
    return np.array(x.tolist(), object)


def exact_inverse(a):
    return array(matrix(a) ** -1)


def exact_pinv(a):
    return exact_inverse(a.T @ a) @ a.T if len(a) >= len(a.T) else exact_pinv(a.T).T


def exact_lu(a):
    a = a.copy()
    for k in range(len(a)):
        pivot = k + np.argmax(abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def symmetric(a):
    return (a + a.T) / 2


def exact_cholesky(a):
    size = largest(a)
    return array(mp.cholesky(matrix(symmetric(a) / size))) * mp.sqrt(size)


def signed_qr(a):
    q, r = linalg.qr(a)
    signs = pnp.sign(pnp.diag(r))
    return q * signs, signs[:, None] * r


def exact_qr(a):
    q, r = a.copy(), np.zeros((a.shape[1],) * 2, object)
    for k in range(len(r)):
        q[:, k] /= mp.sqrt(q[:, k] @ q[:, k])
        r[k, k:] = q[:, k] @ a[:, k:]
        q[:, k + 1 :] -= np.outer(q[:, k], r[k, k + 1 :])
    return q, r


def exact_eigh(a):
    w, v = mp.eigsy(matrix(symmetric(a)))
    return array(w)[:, 0], array(v)


def squared_vectors(w, v):
    return w, v * v


def exact_svd(a):
    w, v = exact_eigh(a.T @ a)
    s, v = np.array([mp.sqrt(x) for x in w[::-1]]), v[:, ::-1]
    return a @ v / s, s, v.T


def svd_parts(u, s, vh):
    return s, u * u, vh * vh


def exact_polar(a):
    u, _, vh = exact_svd(a)
    return u @ vh


def sorted_eig(a):
    w, v = linalg.eig(a)
    order = pnp.argsort(w.real)
    return w.real[order], (v * v.conj()).real[:, order]


def exact_eig(a):
    w, v = mp.eig(matrix(a))
    w, squares = np.array([x.real for x in w]), abs(array(v)) ** 2
    return np.sort(w), (squares / squares.sum(0))[:, np.argsort(w)]


def exact_function(f):
    def applied(a):
        w, v = mp.eig(matrix(a))
        return array((v * mp.diag(list(map(f, w))) * v**-1).apply(mp.re))

    return applied


def exact_lyapunov(a):
    one = np.eye(len(a), dtype=int)
    solution = mp.lu_solve(matrix(np.kron(a, one) + np.kron(one, a)), mp.ones(a.size, 1))
    return array(solution).reshape(a.shape)


def side(a):
    return np.cos(np.arange(len(a))).astype(np.float32)


def tridiagonal_solve(a):
    bands = pnp.pad(pnp.diag(a, -1), (1, 0)), pnp.diag(a), pnp.pad(pnp.diag(a, 1), (0, 1))
    return lax.linalg.tridiagonal_solve(*bands, side(a)[:, None])[:, 0]


def exact_solve(a):
    return exact_pinv(a) @ side(a).astype(object)


def krylov(method):
    return lambda a: method(symmetric(a), side(a).astype(a.dtype), tol=float(np.finfo(a.dtype).eps))[0]


class Row(NamedTuple):
    function: Callable
    exact: Callable
    draw: Callable
    scalings: tuple = (evenly,)
    sizes: tuple = SIZES


ROWS = {
    "det": Row(linalg.det, lambda a: mp.det(matrix(a)), general, (to_the_brim, by_columns)),
    "slogdet": Row(lambda a: linalg.slogdet(a)[1], lambda a: mp.log(abs(mp.det(matrix(a)))), general),
    "inv": Row(linalg.inv, exact_inverse, general, (evenly, by_columns)),
    "solve": Row(lambda a: linalg.solve(a, side(a)), exact_solve, general, (evenly, by_columns)),
    "tridiagonal_solve": Row(tridiagonal_solve, lambda a: exact_solve(np.triu(np.tril(a, 1), -1)), banded),
    "lu": Row(lambda a: lax.linalg.lu(a)[0], exact_lu, general, (evenly, by_columns)),
    "cholesky": Row(linalg.cholesky, exact_cholesky, definite, (evenly, graded)),
    "qr": Row(signed_qr, exact_qr, general, (evenly, by_columns)),
    "qr, tall": Row(signed_qr, exact_qr, tall, (evenly, by_columns)),
    "lstsq": Row(lambda a: linalg.lstsq(a, side(a))[0], exact_solve, general),
    "lstsq, tall": Row(lambda a: linalg.lstsq(a, side(a))[0], exact_solve, tall),
    "lstsq, wide": Row(lambda a: linalg.lstsq(a, side(a))[0], exact_solve, wide),
    "pinv": Row(linalg.pinv, exact_pinv, general),
    "pinv, tall": Row(linalg.pinv, exact_pinv, tall),
    "eigh": Row(lambda a: squared_vectors(*linalg.eigh(a)), lambda a: squared_vectors(*exact_eigh(a)), definite),
    "eigh, graded": Row(
        lambda a: squared_vectors(*linalg.eigh(a)), lambda a: squared_vectors(*exact_eigh(a)), mild, (graded,)
    ),
    "eig": Row(sorted_eig, exact_eig, diagonalisable),
    "svd": Row(lambda a: svd_parts(*linalg.svd(a, False)), lambda a: svd_parts(*exact_svd(a)), tall),
    "polar": Row(lambda a: scipy_linalg.polar(a)[0], exact_polar, tall),
    "norm": Row(linalg.norm, lambda a: mp.sqrt((a * a).sum()), general),
    "expm": Row(scipy_linalg.expm, lambda a: array(mp.expm(matrix(a))), general, (skewed,)),
    "expm, stiff": Row(scipy_linalg.expm, lambda a: array(mp.expm(matrix(a))), stiff, (unscaled,)),
    "sqrtm": Row(lambda a: scipy_linalg.sqrtm(a).real, exact_function(mp.sqrt), diagonalisable),
    "funm": Row(lambda a: scipy_linalg.funm(a, pnp.log).real, exact_function(mp.log), diagonalisable),
    "solve_sylvester": Row(
        lambda a: scipy_linalg.solve_sylvester(a, a.T, pnp.ones_like(a)),
        exact_lyapunov,
        diagonalisable,
        sizes=SIZES[:3],
    ),
    **{
        method.__name__: Row(krylov(method), lambda a: exact_solve(symmetric(a)), mild)
        for method in (iterative.cg, iterative.bicgstab, iterative.gmres)
    },
}


def parts(results):
    return results if isinstance(results, tuple) else (results,)


def precise(x):
    return np.vectorize(mp.mpf, [object])(np.asarray(x, float))


def exact_results(row, a, e):
    """The results, and then their derivatives along `e`."""
    step = mp.mpf(2) ** -200
    here, there = ([np.asarray(y, object) for y in parts(row.exact(x))] for x in (a, a + e * step))
    return here + [np.asarray((y - x) / step, object) for x, y in zip(here, there, strict=True)]


def largest(x):
    return np.abs(np.asarray(x, object).ravel()).max()


def wanted_with_allowances(rng, row, a, e):
    eps, given = float(np.finfo(a.dtype).eps), (precise(a), precise(e))
    wanted = exact_results(row, *given)
    rounded = [
        exact_results(
            row, *(x + x * (eps * rng.choice([-1, 1], x.shape) * rng.uniform(0.5, 1, x.shape)) for x in given)
        )
        for _ in range(3)
    ]
    return wanted, [eps * largest(x) + max(largest(y - x) for y in ys) for x, *ys in zip(wanted, *rounded, strict=True)]


def with_derivatives(function):
    def run(a, e, weights):
        results, tangents = pa.jvp(lambda a: parts(function(a)), (a,), (e,))
        pull = pa.vjp(lambda a: parts(function(a)), a)[1]
        return results, tangents, pull(weights)[0]

    return run


class Worst(NamedTuple):
    error: float
    point: str


def score(found, wanted, allowance):
    return float(largest(precise(found) - wanted) / allowance) if np.isfinite(found).all() else math.inf


def errors_at(rng, row, runs, a, e):
    """In the value, and in the derivative by either mode. The gradient is held to its product with `e`."""
    wanted, allowances = wanted_with_allowances(rng, row, a, e)
    count, eps = len(wanted) // 2, float(np.finfo(a.dtype).eps)
    weights = tuple(np.asarray(rng.uniform(-1, 1, x.shape) / float(largest(x)), a.dtype) for x in wanted[:count])
    along = sum(np.dot(precise(w).ravel(), x.ravel()) for w, x in zip(weights, wanted[count:], strict=True))
    allowed = sum(math.hypot(*w.ravel()) * x for w, x in zip(weights, allowances[count:], strict=True))
    for run in runs:
        results, tangents, gradient = pa.tree.map(np.asarray, run(a, e, weights))
        scores = list(map(score, (*results, *tangents), wanted, allowances))
        terms = gradient.astype(float) * e
        yield max(scores[:count]), max(*scores[count:], score(terms.sum(), along, allowed + eps * abs(terms).sum()))


def sweep(name, dtype, sizes=None, count=None, seed=0, compiled=True):
    """The worst errors of the value and of the derivative, eager and compiled, at all points or `count` of them."""
    row, rng = ROWS[name], np.random.default_rng(seed)
    runs = [with_derivatives(row.function)] + [pa.jit(with_derivatives(row.function), shapes="static")] * compiled
    factors = (1, EXTREME[dtype], 1 / EXTREME[dtype])
    points = list(itertools.product(sizes or row.sizes, CONDITIONS[dtype], row.scalings, factors))
    worst = [Worst(0.0, "")] * 2
    for k in rng.permutation(len(points))[:count]:
        n, condition, scaling, factor = points[k]
        plain = row.draw(rng, n, condition)
        # Scaling the rows is a change that an ill-conditioned result follows closely, and so hides no errors.
        change = rng.normal(size=(len(plain), 1)) * plain if rng.random() < 0.5 else rng.normal(size=plain.shape)
        a, e = ((x * scaling(plain, factor)).astype(dtype) for x in (plain, change))
        point = f"{n} by {n}, condition {condition:.0e}, {scaling.__name__} {factor:.0e}"
        with mp.workprec(3000 if scaling is by_columns else 800):
            for errors in errors_at(rng, row, runs, a, e):
                worst = [max(before, Worst(error, point)) for before, error in zip(worst, errors, strict=True)]
    return worst


def table(seed=0):
    """The worst errors of every function, in Markdown."""
    lines = [["Function", *(f"{dtype.__name__} {order}" for dtype in DTYPES for order in ("f", "f'"))]]
    lines.append(["---", *["---:"] * (2 * len(DTYPES))])
    for name in ROWS:
        errors = [worst.error for dtype in DTYPES for worst in sweep(name, dtype, seed=seed)]
        function, *kind = name.split(", ")
        lines.append([", ".join([f"`{function}`", *kind]), *(f"{x:.1f}" if x < 10 else f"{x:.3g}" for x in errors)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
