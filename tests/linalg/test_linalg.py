"""Linear algebra against NumPy and JAX: values, derivatives, failures and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from array_checks import assert_same, check_values, eagerly
from covering import in_sample
from matrix_checks import adjoint, check_slopes, drawn, operands, split, summary
from sampling import assert_agree, leaves

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.numpy import linalg

NAN = np.nan
HASTE = {"xla_backend_optimization_level": 0}


def function_of(text, module):
    """The names in `text` are those of `module`, of `linalg` in it, and of `operands`."""
    xp = module.numpy
    names = vars(xp.linalg) | {"xp": xp, "ll": module.lax.linalg, "adjoint": adjoint, "inf": np.inf}
    return lambda arrays: eval(text, names | arrays)


# Both libraries call LAPACK alike, so even the signs of vectors agree.
AS_IN_JAX = split("""
    cholesky(P); cholesky(P + xp.triu(A, 1), symmetrize_input=False); cholesky(P, upper=True); cholesky(P[:, :3, :3])
    solve(A, B); solve(A, v); solve(S, B[:, :, :3]); inv(A); inv(S); det(A); det(S); slogdet(A); slogdet(S)
    qr(T); qr(W); qr(T, "complete"); qr(T, "r"); qr(T, "raw"); ll.qr(T, pivoting=True)
    eigvalsh(P); eigvalsh(A, "U", symmetrize_input=False); abs(eigh(A)[1]); abs(ll.eigh(P)[0]); eig(A); eigvals(S)
    ll.eig(A); ll.eig(A, compute_right_eigenvectors=False); svdvals(W); svd(T, False); svd(W); svd(P, hermitian=True)
    svd(A + adjoint(A), hermitian=True); svd(A + adjoint(A), compute_uv=False, hermitian=True)
    pinv(T); pinv(W); pinv(L); pinv(A, 0.3); pinv(P, hermitian=True); matrix_rank(L); matrix_rank(T)
    lstsq(T[0], v[:6]); lstsq(L, T[0])[:3]; lstsq(W[0], v[:4])[0]; lstsq(A[0], v, 0.3)
    cond(A); cond(T, -2); cond(A, 1); cond(A, "fro"); norm(T, 2, (2, 1)); norm(L, "nuc"); matrix_norm(A, ord=-2)
    norm(T, 2, (2, 0), True); matrix_power(A, 5); matrix_power(S, -2); matrix_power(A, 0)
    tensorinv(A[0, :6, :6].reshape(2, 3, 6)); tensorsolve(A[0, :6, :6].reshape(6, 2, 3), v[:6].reshape(2, 3), (0,))
    multi_dot([v[:6], L, W[0], T[1]]); multi_dot([v, A[0], v]); cross(S, S[::-1]); outer(v, v); trace(T, offset=1)
    diagonal(T); ll.lu(A); ll.lu(T); ll.lu(W); ll.lu(T[:, :4, :3]); ll.lu_pivots_to_permutation(ll.lu(T)[1], 6)
    ll.triangular_solve(P, A); ll.triangular_solve(P, A, left_side=True, lower=True, transpose_a=True)
    ll.triangular_solve(P[0], v, conjugate_a=True, unit_diagonal=True); ll.triangular_solve(S, S, transpose_a=True)
    ll.tridiagonal_solve(*A[0, :3], B[0, 0]); ll.hessenberg(A); ll.tridiagonal(P); ll.tridiagonal(P, lower=False)
    ll.schur(A); ll.householder_product(qr(T, "raw")[0].mT, qr(T, "raw")[1]); ll.qdwh(T[0])[:2]
    ll.ormqr(qr(T, "raw")[0].mT, qr(T, "raw")[1], W, left=False, transpose=True)
    ll.ormqr(qr(T, "raw")[0].mT, qr(T, "raw")[1], T); ll.ormqr(qr(T, "raw")[0].mT, qr(T, "raw")[1], T, transpose=True)
    ll.symmetric_product(W[0].real, L[:4].real, alpha=2.0, beta=0.5, symmetrize_output=True)
    ll.cholesky_update(cholesky(P[0].real, upper=True), v.real)
""")


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("part", range(3))
def test_values_are_those_of_jax(part, dtype, request):
    texts, arrays = AS_IN_JAX[part::3], operands(dtype)
    expected = jax.jit(lambda x: [function_of(text, jax)(x) for text in texts], compiler_options=HASTE)(arrays)
    everything = lambda x: [function_of(text, pa)(x) for text in texts]
    runs = [everything] + [pa.jit(everything)] * in_sample(request, 3)
    for run in runs:
        for text, found, wanted in zip(texts, run(pa.tree.map(pnp.asarray, arrays)), expected, strict=True):
            assert_same(found, wanted, text, 1e-10)


def test_public_names_are_those_of_jax():
    for ours, theirs in ((linalg, jnp.linalg), (lax.linalg, jax.lax.linalg)):
        assert set(ours.__all__) == {name for name in dir(theirs) if name[0] != "_" and not name.endswith("_p")}


def test_tolerances_and_residuals_are_those_of_numpy():
    a, x = np.diag([10.0, 2.0, 0.5]), operands()
    assert [linalg.matrix_rank(a, **given) for given in ({"rtol": 0.1}, {"tol": 0.1}, {"tol": 3})] == [2, 3, 1]
    for matrix in (x["T"][0], x["L"], x["W"][0]):
        b = x["B"][0, 0, : len(matrix)]
        check_values(
            lambda a, b: linalg.lstsq(a, b, numpy_resid=True)[:2], [matrix, b], lambda *x: np.linalg.lstsq(*x)[:2]
        )
    check_values(lambda a: lax.linalg.eigh(a, subset_by_index=(1, 3))[1], [a], lambda _: np.array([2.0, 10.0]))
    assert linalg.cond(np.zeros((2, 2))) == np.inf and linalg.matrix_rank(x["v"]) == 1
    assert linalg.det(np.eye(2, dtype=int)).dtype == np.float64


def test_least_squares_leaves_a_small_residual_when_ill_conditioned():
    a = np.vander(np.linspace(0, 1, 40), 16)
    assert np.sqrt(linalg.lstsq(a, a @ np.ones(16))[1][0]) < 1e-12


def small(a, b):
    p = a @ adjoint(a) + pnp.eye(a.shape[-1], dtype=a.dtype)
    return linalg.cholesky(p), linalg.solve(a, b), linalg.det(a), *linalg.slogdet(a), *lax.linalg.lu(a)


@pytest.mark.sampled(2, seed="n")
@pytest.mark.parametrize(("n", "dtype"), [(1, "float64"), (2, "complex128"), (3, "float32"), (4, "float64")])
def test_small_matrices_are_generated_and_agree_with_lapack(n, dtype):
    a, b = drawn(67, n, n, dtype=dtype), drawn(67, n, 2, dtype=dtype)
    a += 3 * np.eye(n, dtype=dtype)[np.random.default_rng(0).permuted(np.tile(np.arange(n), (67, 1)), axis=1)]
    expected = [np.concatenate(parts) for parts in zip(small(a[:40], b[:40]), small(a[40:], b[40:]), strict=True)]
    compiled = pa.jit(small, shapes=("(b, _, _)", "(b, _, _)"))
    for found in (compiled(a, b), eagerly(small, a, b)):
        assert_agree(found, expected, lambda dtype: 1000 * np.finfo(dtype).eps)
    assert not any(name in compiled.lower(a, b).as_text("llvm") for name in ("lapack.", "blas."))


def projectors(v):
    """What the phases of the columns do not change."""
    return v[:, None] * v.conj()


def svd_parts(x, full=False):
    u, s, vh = linalg.svd(x, full_matrices=full)
    k = s.shape[0]
    rest = [y[:, k:] @ adjoint(y[:, k:]) for y in (u, adjoint(vh))]
    return s, u[:, None, :k] * vh[:k].T, *rest


SQUARE, TALL, WIDE, ALL = [(5, 5)], [(5, 3)], [(3, 5)], [(4, 4), (3, 5), (5, 3)]
DIFFERENTIABLE = {
    "cholesky": (lambda x: linalg.cholesky(x / 4 + 3 * np.eye(5), symmetrize_input=False), SQUARE),
    "inv": (linalg.inv, [(3, 3), *SQUARE]),
    "det": (linalg.det, [(1, 1), (4, 4), *SQUARE]),
    "slogdet": (linalg.slogdet, SQUARE),
    "triangular_solve": (
        lambda x: lax.linalg.triangular_solve(x, x[::-1], unit_diagonal=True, conjugate_a=True),
        SQUARE,
    ),
    "lu": (lax.linalg.lu, ALL),
    "qr": (linalg.qr, ALL),
    "complete qr": (lambda x: linalg.qr(x, "complete"), [*TALL, (6, 2)]),
    "pivoted qr": (lambda x: lax.linalg.qr(x, pivoting=True, full_matrices=False), WIDE),
    "eigh": (lambda x: (linalg.eigvalsh(x, "U", symmetrize_input=False), projectors(linalg.eigh(x)[1])), SQUARE),
    "eig": (lambda x: (linalg.eigvals(x), *lax.linalg.eig(x)), SQUARE),
    "svd": (lambda x: (svd_parts(x), linalg.svdvals(x)), ALL),
    "full svd": (lambda x: svd_parts(x, full=True), WIDE + TALL),
    "polar": (lambda x: lax.linalg.qdwh(x)[:2], SQUARE + TALL),
    "pinv": (linalg.pinv, ALL),
    "truncated pinv": (lambda x: linalg.pinv(x, 0.7), ALL),
    "lstsq": (lambda x: linalg.lstsq(x[:, 1:], x[:, 0]), TALL + WIDE),
}


@pytest.mark.sampled(4, seed="name")
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives(name, dtype):
    function, shapes = DIFFERENTIABLE[name]
    for shape in shapes:
        compiled = dtype is float and shape == shapes[-1] and name in ("det", "lu", "qr", "eig", "full svd", "pinv")
        check_slopes(function, drawn(*shape, dtype=dtype), drawn(*shape, dtype=dtype, seed=1), f"{shape}", compiled)


def check(function, *arguments, want):
    check_values(function, list(map(np.asarray, arguments)), lambda *_: np.asarray(want, float))


def test_det_gradient_at_singular_matrices():
    f = pa.grad(linalg.det)
    check(f, [[0.0]], want=[[1.0]])
    check(f, np.zeros((4, 4)), want=np.zeros((4, 4)))
    check(f, np.diag([2.0, 3.0, 5.0, 0.0]), want=np.diag([0.0, 0.0, 0.0, 30.0]))
    check(f, np.diag([0.0, 2.0, 3.0, 5.0]), want=np.diag([30.0, 0.0, 0.0, 0.0]))
    mixed = [np.diag([2.0, 0, 3, 5, 1]), np.eye(5, k=1), np.zeros((5, 5)), 2 * np.eye(5)]
    check(pa.vmap(f), mixed, want=[np.diag([0, 30, 0, 0, 0]), np.eye(5, k=-4), np.zeros((5, 5)), 16 * np.eye(5)])
    tiny = np.diag([1e-200, 1e-200, 1, 1, 1])
    np.testing.assert_allclose(f(tiny)[0, 0], 1e-200, rtol=1e-12)


@pytest.mark.parametrize("n", [4, 5])
def test_det_second_derivative_at_identity_and_low_rank(n):
    f = pa.grad(pa.grad(lambda t, d: linalg.det(pnp.diag(d) + t * pnp.eye(n))))
    diagonals = np.array([[1.0, 1, 1, 1, 1], [2, 3, 5, 0, 1], [2, 3, 0, 0, 1], [2, 0, 0, 0, 1]])[:, :n]
    check(pa.vmap(f, (None, 0)), 0.0, diagonals, want=[2 * np.poly(-d)[-3] for d in diagonals])
    assert_same(pa.grad(f)(0.0, diagonals[0]), np.float64(n * (n - 1) * (n - 2)))


@pytest.mark.parametrize("rank", [6, 5, 4, 3])
def test_det_of_any_rank(rank):
    a = drawn(6, rank, dtype=complex) @ drawn(rank, 6, dtype=complex) / 4
    # Below rank 5 the slope is 0, as a sum of products of five entries.
    check_slopes(linalg.det, a, drawn(6, 6, dtype=complex), terms=np.abs(a).mean() ** 5)


def test_det_third_derivative():
    a, e = drawn(5, 5), drawn(5, 5, seed=1)
    third = pa.grad(pa.grad(pa.grad(lambda t: linalg.det(a + t * e))))(0.0)
    assert_same(third, 6 * np.linalg.det(a) * np.poly(-np.linalg.solve(a, e))[3].real, tolerance=1e-9)


def test_isolated_eigenvector_beside_a_repeated_pair():
    bump = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]])
    for top in (lambda a: linalg.eigh(a)[1][:, -1], lambda a: linalg.svd(a)[0][:, 0]):
        f = lambda t, a, top=top: pnp.prod(top(a + t * bump)[:2])
        check(pa.grad(f), 0.0, np.diag([5.0, 1.0, 1.0]), want=0.25)
        assert_same(pa.jacfwd(f)(0.0, np.diag([5.0, 1.0, 1.0])), np.float64(0.25))


def test_functions_of_repeated_values():
    q = np.linalg.qr(drawn(3, 3))[0]
    a = q * [2, 2, 5] @ q.T
    for values in (lambda a: linalg.eigh(a)[0], lambda a: linalg.svd(a)[1], lambda a: linalg.eig(a)[0].real):
        for x in (a, 2 * np.eye(3)):
            assert_same(pa.grad(lambda a, values=values: pnp.sum(pnp.log(values(a))))(x), np.linalg.inv(x))
    for smooth in (linalg.pinv, lambda x: lax.linalg.qdwh(x)[:2]):
        check_slopes(smooth, np.eye(4, 3), drawn(4, 3))


def through_eigh(f, a):
    w, v = linalg.eigh(a)
    return v * f(w) @ v.T


def through_eig(f, a):
    w, v = linalg.eig(a)
    return (v * f(w) @ linalg.inv(v)).real


def through_svd(f, a):
    u, s, vh = linalg.svd(a)
    return u * f(s) @ vh


@pytest.mark.sampled(3, seed="applied")
@pytest.mark.parametrize("applied", [through_eigh, through_eig, through_svd])
def test_tied_vectors_give_nan_and_no_wrong_number(applied):
    """Also where f is zero at the tie, and where the tie is between two roundings of zero."""
    ties = [(pnp.square, [1, 1]), (pnp.log, [1] * 20), (pnp.log, [1, 1, 3]), (pnp.sin, [0, 0, 1])]
    points = [(f, np.diag(np.array(values, float))) for f, values in ties]
    for f, a in [*points, (pnp.exp, drawn(3, 1) * drawn(3, 1).T)]:
        corner = lambda a, f=f: applied(f, a)[0, 1]
        assert not np.isfinite(pa.grad(corner)(a)[0, 1]), a
        assert not np.isfinite(pa.jvp(corner, (a,), (np.ones_like(a),))[1]), a
    assert not np.isfinite(pa.jit(pa.grad(lambda a: applied(pnp.log, a)[0, 1]))(np.eye(2))[0, 1])


def test_tied_vectors_that_are_cut_off_leave_the_derivative_right():
    def by_eigh(a):
        w, v = linalg.eigh(a)
        kept = pnp.where(w > 1, v, 0)
        return kept * (w - 1) @ kept.T

    def by_svd(a):
        u, s, vh = linalg.svd(a)
        return pnp.where(s > 1, u, 0) * (s - 1) @ pnp.where(s[:, None] > 1, vh, 0)

    for f in (by_eigh, by_svd):
        assert_same(pa.grad(lambda a, f=f: f(a)[0, 2])(np.diag([0.0, 0, 4])).sum(), np.float64(0.75))
    assert not pa.grad(lambda a: linalg.lstsq(a, np.ones(3))[0].sum())(np.zeros((3, 2))).any()


def test_least_squares_along_matrices_of_constant_rank():
    right, b = drawn(2, 4), drawn(5)
    function = lambda left: (linalg.pinv(left @ (right + left[:2, :1])), linalg.lstsq(left @ right, b)[:2])
    check_slopes(function, drawn(5, 2), drawn(5, 2, seed=1))


FACTORS = "cholesky(a), eigh(a), eig(a), svd(a), qr(a), pinv(a), ll.schur(a), det(a), slogdet(a)[1], inv(a)"


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", [float, complex])
def test_failure_is_nan_for_that_matrix_alone_and_silent(dtype, capfd):
    factors = lambda a: function_of(FACTORS, pa)({"a": a})
    compiled = pa.jit(factors, shapes=("(b, n, n)",))
    for n in (1, 3, 30):
        a = np.stack([np.eye(n), np.full((n, n), NAN), np.full((n, n), np.inf), -np.eye(n), np.eye(n)]).astype(dtype)
        a[4, -1, 0] = NAN
        for found in map(leaves, (compiled(a), eagerly(factors, a))):
            assert all(np.isfinite(x[0]).all() and np.isnan(x[1]).any() and np.isnan(x[4]).any() for x in found)
            assert all(np.isnan(x[2]).any() for x in found[1:-3])
            assert np.array_equal(found[0][3], np.tril(np.full((n, n), NAN)), equal_nan=True)
    for shape in ((2, 0, 0), (0, 3, 3)):
        assert_same(compiled(np.zeros(shape, dtype)), factors(np.zeros(shape, dtype)))
    assert capfd.readouterr() == ("", "") and compiled.stats().traces == 1
    assert np.isnan(pa.jit(linalg.cholesky)(np.ones((2, 2), dtype))[0, 0])


def test_empty_and_singular_matrices():
    both = lambda m: lambda a: (m.svd(a), m.qr(a, "complete"), m.pinv(a), m.lstsq(a, a.sum(1))[0])
    for shape in ((3, 0), (0, 3)):
        check_values(both(linalg), [np.zeros(shape)], both(np.linalg))
        assert pa.grad(lambda a: summary(both(linalg)(a)))(np.zeros(shape)).shape == shape
    empty = np.zeros((0, 0))
    assert pa.grad(lambda a: summary(function_of(FACTORS.replace("ll.schur(a), ", ""), pa)({"a": a})))(empty).size == 0
    assert linalg.det(empty) == 1 and linalg.matrix_rank(empty) == 0
    for n in (2, 5):
        check_values(linalg.slogdet, [np.ones((n, n))], np.linalg.slogdet)
        assert not np.isfinite(linalg.inv(np.ones((n, n)))).all()


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("inv(T)", pa.ShapeError, "square"),
        ("svd(v)", pa.ShapeError, "matrix"),
        ("solve(A, v[:3])", pa.ShapeError, "needs 7 rows"),
        ("solve(A, B[:, 0])", pa.ShapeError, "broadcast"),
        ("det(S.astype('float16'))", TypeError, "float32"),
        ("qr(A, 'thin')", ValueError, "mode"),
        ("eigh(P, 'X')", ValueError, "UPLO"),
        ("pinv(A, 0.1, rcond=0.1)", ValueError, "not both"),
        ("lstsq(T, v)", pa.ShapeError, "vmap"),
        ("ll.eigh(P, subset_by_index=(2, 9))", ValueError, "out of range"),
        ("ll.householder_product(W, v[:4])", pa.ShapeError, "more columns"),
        ("ll.householder_product(T, v[:5])", pa.ShapeError, "more scalars"),
        ("ll.schur(A, sort_eig_vals=True)", NotImplementedError, "sort"),
        ("cross(v[:2], v[:2])", pa.ShapeError, "3 components"),
    ],
)
def test_errors(text, error, message):
    with pytest.raises(error, match=message):
        function_of(text, pa)(operands())
