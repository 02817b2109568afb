"""`polyad.scipy.linalg` and the iterative solvers, against SciPy."""

import inspect

import jax.scipy.linalg
import jax.scipy.sparse.linalg
import numpy as np
import pytest
import scipy.linalg
from array_checks import assert_same
from matrix_checks import adjoint, check_slopes, drawn, operands, split

import polyad as pa
import polyad.numpy as pnp
from polyad.scipy import linalg
from polyad.scipy.sparse import linalg as iterative

SIZED = split("""
    cholesky(P); cholesky(P, True); cho_solve(cho_factor(P), A); cho_solve(cho_factor(P, True), v); det(A); inv(A)
    lu(A[:, 1:]); lu(A[1:], True); lu_factor(A); lu_solve(lu_factor(A), v); lu_solve(lu_factor(A), P, 2)
    solve(A, v); solve(P, A, assume_a="pos"); solve(A, v, assume_a="sym")
    solve(A + A.conj().T, v, True, assume_a="her")
    solve_triangular(P, v, "C", True); solve_triangular(A, P, unit_diagonal=True); svd(A, compute_uv=False)
    qr(A[:, 1:], mode="r", pivoting=True); qr_multiply(A[:, 1:], v); hessenberg(A, calc_q=True); polar(A[1:], "left")
    eigh(P, eigvals_only=True); abs(eigh(A + A.conj().T, P)[1]); eigh_tridiagonal(v.real, v.real[1:])[0]
    expm(A); expm(P / 9); sqrtm(A) + 0j; solve_sylvester(A, P[1:, 1:], A[:, 1:]); funm(A, xp.sin) + 0j
    block_diag(A, v, 2); toeplitz(v); toeplitz(v, A[0, 1:]); hankel(v); hankel(v[1:], v); circulant(v); companion(v)
    leslie(v, v[1:]); fiedler(v); hilbert(n); helmert(n); helmert(n, True); dft(n, "sqrtn")
    convolution_matrix(v, 4); convolution_matrix(v, 4, "same"); convolution_matrix(v[:2], n, "valid")
""")
FIXED = split("""
    hadamard(8); pascal(5) + 0.0; pascal(4, "upper") + 0.0; block_diag(); schur(A, "complex"); expm_frechet(A, P)
    eigh_tridiagonal(v.real, v.real[1:], eigvals_only=True, select="i", select_range=(1, 2))
    expm(xp.stack([A, A / 99])); toeplitz(A); qr_multiply(A, P, "left", True, True)
    qr(A[:, 1:], mode="economic"); hessenberg(A[:1, :1].real, calc_q=True)
""")


def evaluated(texts, module, xp):
    return lambda A, P, v: [
        eval(text, vars(module) | {"xp": xp, "A": A, "P": P, "v": v, "n": v.shape[0]}) for text in texts
    ]


def arguments(n, dtype):
    a = drawn(n, n, dtype=dtype)
    return a, a @ adjoint(a) + np.eye(n), drawn(n, dtype=dtype)


def check_texts(texts, function, given):
    for text, found, wanted in zip(texts, function(*given), evaluated(texts, scipy.linalg, np)(*given), strict=True):
        assert_same(found, wanted, text, 1e-9)


def test_values():
    check_texts(SIZED + FIXED, evaluated(SIZED + FIXED, linalg, pnp), arguments(6, complex))


@pytest.mark.sampled(6, seed="part")
@pytest.mark.parametrize("part", range(12))
def test_one_trace_serves_every_size(part):
    compiled = pa.jit(evaluated(SIZED[part::12], linalg, pnp), shapes=("(n, n)", "(n, n)", "(n,)"))
    for n in (9, 5):
        check_texts(SIZED[part::12], compiled, arguments(n, float))
    assert compiled.stats().traces == 1


def test_signatures_are_those_of_jax():
    for ours, theirs in ((linalg, jax.scipy.linalg), (iterative, jax.scipy.sparse.linalg)):
        for name in ours.__all__:
            found, wanted = (inspect.signature(getattr(module, name)).parameters.values() for module in (ours, theirs))
            assert [(p.name, p.kind, p.default) for p in found] == [(p.name, p.kind, p.default) for p in wanted]


def test_batches_broadcast():
    x = operands()
    a, p, b, vectors = x["A"], x["P"], x["B"], x["A"][:, 0]
    assert_same(linalg.solve(a, vectors), np.linalg.solve(a, vectors[..., None])[..., 0])
    assert_same(linalg.cho_solve(linalg.cho_factor(p), b), np.linalg.solve(p, b))
    assert_same(linalg.lu_solve(linalg.lu_factor(a), b, 1), np.linalg.solve(a.mT, b))


EYE = np.eye(3)
SMOOTH = {
    "expm": (linalg.expm, [0 * EYE, 3 * drawn(3, 3)]),
    "sqrtm": (linalg.sqrtm, [EYE, drawn(3, 3) + 3 * EYE]),
    "sylvester": (
        lambda x: linalg.solve_sylvester(x, x[1:, 1:].T + 4 * EYE[1:, 1:], x[:, 1:]),
        [drawn(3, 3, dtype=complex)],
    ),
    "funm": (lambda x: linalg.funm(x, pnp.sin), [drawn(3, 3)]),
    "wide polar": (linalg.polar, [drawn(2, 3)]),
    "definite solve": (lambda x: linalg.solve(x, x[-1], assume_a="pos"), [drawn(3, 3) + 5 * EYE]),
    "generalised eigh": (lambda x: linalg.eigh(x, x @ x.T + EYE)[1] ** 2, [drawn(3, 3)]),
}


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives(name):
    function, points = SMOOTH[name]
    with pa.disable_jit():
        for x in points:
            check_slopes(function, x, drawn(*x.shape, dtype=x.dtype, seed=1))


def test_funm_has_its_derivative_where_eigenvalues_repeat():
    q, weights = np.linalg.qr(drawn(4, 4))[0], drawn(4, 4, seed=1)
    slope = pa.grad(lambda a: pnp.sum(linalg.funm(a, pnp.exp).real * weights))
    points = np.stack([np.eye(4), q * [2, 2, 2, 5] @ q.T, q * [0, 1e-9, 1e-5, 1] @ q.T, 1e-17 * weights])
    expected = np.stack([scipy.linalg.expm_frechet(a.T, weights)[1] for a in points])
    assert_same([pa.jit(pa.vmap(slope))(points), np.stack(list(map(slope, points)))], [expected] * 2, tolerance=1e-9)


def test_what_has_no_answer_is_nan():
    jordan = np.eye(2, k=1)
    with pa.disable_jit():
        failures = linalg.sqrtm(jordan), linalg.funm(jordan, pnp.exp), linalg.solve_sylvester(EYE, -EYE, EYE)
        assert all(np.isnan(x).any() for x in (*failures, linalg.expm(np.inf + EYE), linalg.expm(np.nan * EYE)))
        assert_same([linalg.sqrtm(0 * EYE), linalg.sqrtm(-EYE)], [0j * EYE, 1j * EYE])
        assert_same([linalg.expm(-1e6 * EYE), linalg.expm(EYE[:0, :0])], [0 * EYE, EYE[:0, :0]])


def system(solver, dtype, n=12):
    a = drawn(n, n, dtype=dtype)
    return a @ adjoint(a) + np.eye(n) if solver is iterative.cg else a + 6 * np.eye(n), drawn(n, dtype=dtype)


SOLVERS = pytest.mark.parametrize("solver", [iterative.cg, iterative.bicgstab, iterative.gmres])


@pytest.mark.sampled(3, seed="solver")
@SOLVERS
def test_iterative_solves_of_trees_and_their_gradients(solver):
    def by_trees(a, b):
        pack = lambda x: {"head": x[0], "rest": x[1:]}
        unpack = lambda tree: pnp.append(tree["head"], tree["rest"])
        jacobi = lambda tree: pack(unpack(tree) / pnp.diag(a))
        return unpack(solver(lambda x: pack(a @ unpack(x)), pack(b), pack(b), tol=1e-13, M=jacobi)[0])

    def both(solve):
        return pa.value_and_grad(lambda a, b: pnp.sum(pnp.sin(solve(a, b)).real), (0, 1))

    compiled = pa.jit(both(by_trees), shapes=("(n, n)", "(n,)"))
    for n in (12, 5):
        given = system(solver, complex, n)
        assert_same(compiled(*given), both(pnp.linalg.solve)(*given), tolerance=1e-10)
    assert compiled.stats().traces == 1


@SOLVERS
def test_iterative_solves_at_any_scale_and_on_bad_input(solver):
    a, b = system(solver, float, 30)
    scales = np.array([1, 1e200, 1e-200, 0, np.nan, np.inf])[:, None]
    solve = pa.jit(pa.vmap(lambda a, b, steps: solver(a, b, tol=1e-12, maxiter=steps)[0], (None, 0, None)))
    found = np.asarray(solve(a, b * scales, 300))
    assert_same(found[:3] / scales[:3], np.stack([np.linalg.solve(a, b)] * 3), tolerance=1e-9)
    assert not found[3].any() and np.isnan(found[4:]).all()
    assert 1e-9 < np.linalg.norm(a @ np.asarray(solve(a, b * scales, 1))[0] - b) < np.inf
    assert_same(solve(2 * np.eye(30), b * scales, 1)[0], b / 2)
    if solver is not iterative.cg:  # The second residual is orthogonal to the first.
        a, b = 3 * np.eye(30) + np.eye(30, k=-1), np.eye(30)[0]
        assert_same(solve(a, b * scales[:1].repeat(6, 0), 300)[0], np.linalg.solve(a, b), tolerance=1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: iterative.cg(lambda x: x[1:], EYE[0]), pa.ShapeError, "like b"),
        (lambda: iterative.cg(1j * EYE, EYE[0]), TypeError, "Make b complex"),
        (lambda: iterative.gmres(EYE, EYE[0], restart=0), ValueError, "positive"),
        (lambda: linalg.solve(EYE, EYE, assume_a="banded"), ValueError, "assume_a"),
        (lambda: linalg.eigh(EYE, EYE, type=2), NotImplementedError, "type 1"),
        (lambda: linalg.hadamard(6), ValueError, "power of two"),
        (lambda: linalg.lu_solve((EYE, np.arange(2)), EYE), pa.ShapeError, "pivots"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
