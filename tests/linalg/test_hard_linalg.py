"""Linear algebra where a formula would overflow, cancel or divide by a rounding error."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
from array_checks import assert_same
from covering import in_sample
from linalg_sweep import DTYPES, ROWS, sweep
from matrix_checks import check_slopes, drawn
from numpy.testing import assert_allclose
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.numpy.linalg import cholesky, det, eig, eigh, eigvals, lstsq, norm, pinv, qr, svd
from polyad.scipy import linalg
from polyad.scipy.sparse.linalg import bicgstab, cg, gmres

both = pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "compiled"])
solvers = pytest.mark.parametrize("solve", [cg, gmres, bicgstab])


@pytest.mark.sampled(5, seed="name")
@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name in ROWS for dtype in DTYPES])
def test_value_and_derivative_against_mpmath(name, dtype, request):
    """A short run of the sweep. The differences of `log` in `funm` cancel by its size, which is up to 345."""
    value, derivative = sweep(name, dtype, sizes=[4], count=4, compiled=in_sample(request, 5))
    assert value.error <= 40, value
    assert derivative.error <= (400 if name == "funm" else 40), derivative


# Least squares.


@both
def test_slope_of_an_ill_conditioned_least_squares_fit(run):
    t = np.linspace(0, 1, 12)
    a, b, row = np.vander(t), np.cos(5 * t), np.eye(12)[3]
    at_one = lambda s: lstsq(a * (1 + s * row[:, None]), b)[0].sum()  # The last row alone fixes this sum.
    assert_allclose(run(pa.grad(at_one))(0.0), 0, atol=1e-5)
    assert_allclose(pa.jacfwd(pa.grad(at_one))(0.0), 0, atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 400_000), (400_000, 2)])
def test_derivatives_need_no_square_of_the_longer_side(shape):
    a, b = drawn(*shape), drawn(shape[0])
    assert_near(pa.jvp(pinv, (a,), (a,))[1], -np.linalg.pinv(a), of_largest=1e-12)  # pinv(t * a) is pinv(a) / t.
    a = a[:50_000, :50_000]
    parts = lambda a: (pinv(a), lstsq(a, b[: len(a)])[0], qr(a).R, svd(a, False).U)
    size = lambda t: sum(pnp.sum(x * x) for x in parts(t * a))
    squares = [np.sum(np.square(x)) for x in parts(a)]
    assert_allclose(pa.grad(pa.grad(size))(1.0), 6 * squares[0] + 6 * squares[1] + 2 * squares[2], rtol=1e-9)


def test_least_squares_shares_its_factors_over_a_batch():
    a, sides = drawn(5, 3), drawn(4, 5, 2)
    assert_same(pa.vmap(lambda b: lstsq(a, b)[0])(sides), np.linalg.pinv(a) @ sides)
    assert_same(pinv(a, np.array([0, 0.7])), np.stack([np.linalg.pinv(a, r) for r in (0, 0.7)]))
    check_slopes(lambda x: lstsq(x[:, 1:], x[:, 0], 0.7)[:2], drawn(5, 4), drawn(5, 4, seed=1))


def test_covariance_of_an_ill_conditioned_polynomial_fit():
    t = np.linspace(0, 1, 30)
    root = np.linalg.inv(np.linalg.qr(np.vander(t, 13)).R)
    assert_allclose(pnp.polyfit(t, np.cos(t), 12, cov="unscaled")[1], root @ root.T, rtol=1e-5)


# Determinants.


@both
def test_determinant_whose_partial_products_overflow(run):
    assert_allclose(run(det)(np.diag(np.repeat([100.0, 0.01], 200))), 1, rtol=1e-9)
    assert_allclose(run(det)(np.diag(np.array([1e20, 1e20, 1e-20, 1e-20], "f4"))), 1, rtol=1e-5)
    assert_allclose(run(det)(np.diag(np.repeat(np.array([1.9, 1 / 1.9], "f4"), 200))), 1, rtol=1e-4)


@both
@pytest.mark.parametrize("n", [4, 6])
def test_determinants_and_cofactors_at_the_ends_of_the_range(run, n):
    rows = [[1e-160, 1e-160, 1e300, 1], [1e200, 1e200, 1e-200, 0], [1e100] * 4, [1e-100] * 4, [5e-324, 1e300, 1, 1]]
    a = np.stack([np.diag(row + [1] * (n - 4)) for row in rows])
    values, slopes = run(pa.vmap(pa.value_and_grad(det)))(a)
    assert_allclose(values, [1e-20, 0, math.inf, 0, 5e-324 * 1e300], rtol=1e-14)
    assert_allclose(slopes[:, 3, 3], [1e-20, 1e200, 1e300, 1e-300, 5e-324 * 1e300], rtol=1e-14)


@both
def test_slope_of_a_small_determinant_whose_cofactors_cancel(run):
    want = np.eye(4) - 1e8 / (1 + 4e8)
    assert_allclose(run(pa.grad(lambda a: pnp.log(det(a))))(1e8 + np.eye(4)), want, atol=1e-5)
    a = rotated([1, 1e-10, 3e-10])
    assert_allclose(run(pa.grad(lambda t: pnp.log(abs(det(t * a)))))(1.0), 3, rtol=1e-4)


def test_curvature_of_a_determinant_whose_rows_and_columns_differ_in_scale():
    a, e, sides = drawn(6, 6), drawn(6, 6, seed=1), 2.0 ** np.array([0, 200, -100, 100, -200, 0])
    curvature = lambda a, e: pa.jvp(pa.grad(det), (a,), (e,))[1]
    for scales in (sides, sides[:, None], sides[::-1, None] * sides):
        assert_same(curvature(a * scales, e * scales) * scales, curvature(a, e), tolerance=1e-11)


def test_third_derivative_of_a_nearly_singular_determinant():
    a = drawn(5, 4) @ drawn(4, 5)
    assert np.isnan(pa.grad(pa.grad(pa.grad(lambda t: det(a + t * np.eye(5)))))(0.0))


# Ties, and matrices of deficient rank.

VECTORS = {"eigh": lambda a: eigh(a)[1][:, 0], "svd": lambda a: svd(a)[0][:, -1], "eig": lambda a: eig(a)[1][:, 0].real}


@pytest.mark.sampled(2)
@both
@pytest.mark.parametrize("name", VECTORS)
def test_small_eigenvalues_are_not_a_tie(run, name):
    for dtype, small in (("f4", 1e-7), ("f8", 1e-100)):
        a, e = np.diag(np.array([small, 3 * small, 1], dtype)), np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]], dtype)
        f = lambda t, a=a, e=e: pnp.prod(VECTORS[name](a + t * e)[:2])
        slopes = run(lambda t, f=f: (pa.grad(f)(t), pa.jacfwd(f)(t)))(np.zeros((), dtype))
        assert_allclose(slopes, -0.5 / small, rtol=1e-3)


def rotated(values, seed=0):
    q = np.linalg.qr(drawn(len(values), len(values), seed=seed))[0]
    return q * values @ q.T


def has_no_slope(f, a):
    """In either mode."""
    total = lambda a: pnp.sum(pnp.real(f(a) * drawn(*f(a).shape, dtype=a.dtype)))
    forward = pa.jvp(total, (a,), (drawn(*a.shape, dtype=a.dtype, seed=9),))[1]
    return not np.isfinite(forward) and not np.isfinite(pa.grad(total)(a)).all()


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tie_that_rounding_has_split_is_still_a_tie(dtype):
    for seed, n in enumerate([3, 4, 6, 40]):
        for first in (0, 1):
            a = rotated([first, first, *np.linspace(2, 3, n - 2)], seed).astype(dtype)
            for f in (lambda a: eigh(a)[1], lambda a: svd(a)[0], lambda a: eig(a)[1]):
                assert has_no_slope(f, a) and has_no_slope(f, a * dtype(1e-15))


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", DTYPES)
def test_factors_of_a_matrix_that_is_deficient_but_for_rounding_have_no_slope(dtype):
    for seed in range(4):
        a = (drawn(6, 2, seed=seed) @ drawn(2, 3, seed=seed)).astype(dtype)
        for f in (
            lambda a: qr(a).Q,
            lambda a: svd(a, False).U,
            lambda a: linalg.polar(a)[0],
            lambda a: lax.linalg.lu(a)[0],
        ):
            assert has_no_slope(f, a)
        assert has_no_slope(linalg.sqrtm, a.T @ a)
    assert has_no_slope(cholesky, np.array([[1, 1], [1, 1 + np.finfo(dtype).eps]], dtype))


def test_a_last_pivot_of_zero_is_not_divided_by():
    for a in (drawn(5, 4) @ drawn(4, 5), np.array([[2.0, 4], [1, 2]])):
        for f in (qr, lambda a: lax.linalg.lu(a)[0]):
            check_slopes(f, a, drawn(*a.shape))


def test_complete_qr_of_a_matrix_that_is_triangular_already():
    complement = lambda a: (lambda rest: rest @ rest.T)(qr(a, "complete").Q[:, 2:])
    check_slopes(complement, np.triu(drawn(5, 2)), drawn(5, 2, seed=1))


def test_eigenvalues_of_a_jordan_block_have_no_slope():
    block, e = np.array([[1.0, 1, 0], [0, 1, 0], [0, 0, 3]]), drawn(3, 3)
    q = np.linalg.qr(drawn(3, 3, seed=1))[0]
    for a, change in ((block, e), (q @ block @ q.T, q @ e @ q.T)):
        assert has_no_slope(eigvals, a)
        values, slopes = pa.jvp(eigvals, (a,), (change,))
        assert_allclose(slopes[np.argmax(values.real)], e[2, 2], rtol=1e-6)


@both
def test_eigenvalues_of_very_large_and_small_matrices(run):
    a, scales = drawn(3, 3), np.array([1e-300, 1e-150, 1e150, 1e300])[:, None]
    assert_allclose(run(eigvals)(a * scales[..., None]), np.linalg.eigvals(a) * scales, rtol=1e-13)


@pytest.mark.parametrize("ord", [2, 1, 1.5, 3, math.inf, "fro", "nuc"])
def test_a_norm_has_no_curvature_at_the_origin(ord):
    origin = np.zeros((2, 2) if isinstance(ord, str) else 2)
    square = lambda x: norm(x, ord) ** 2
    assert not pa.grad(square)(origin).any()
    for outer, inner in itertools.product([pa.jacfwd, pa.jacrev], repeat=2):
        assert not np.isfinite(outer(inner(square))(origin).reshape(origin.size, -1).diagonal()).any()
    if ord in (2, 1.5, 3, "fro"):
        assert not pa.grad(lambda x: norm(x, ord))(origin).any()


def test_a_norm_has_its_curvature_where_only_some_entries_are_zero():
    points, square = np.array([[1.0, 0], [0, 0]]), lambda x: norm(x, axis=1)[0] ** 2
    assert_same(pa.jit(pa.hessian(square))(points).reshape(4, 4), np.diag([2.0, 2, 0, 0]))


def matrix_function(f, a):
    w, v = eigh(a)
    return v * f(w) @ v.T


# Along `diag(values) + t * e`, the true derivatives of first and second order.
AT_TIES = {
    "exp by eigh": (lambda a: matrix_function(pnp.exp, a)[0, 1], [1, 1, 2], math.e, 0),
    "log by eigh": (lambda a: matrix_function(pnp.log, a)[0, 1], [1, 1, 2], 1, 0),
    "squares of eigenvalues": (lambda a: pnp.sum((eigh(a)[0] - 1) ** 2), [1, 1, 2], 0, 4),
    "squares of eigenvalues alone": (lambda a: pnp.sum(pnp.linalg.eigvalsh(a) ** 2), [0, 0, 2], 0, 4),
    "squares by eig": (lambda a: pnp.sum((eigvals(a).real - 1) ** 2), [1, 1, 2], 0, 4),
    "squares of singular values": (lambda a: pnp.sum(svd(a, compute_uv=False) ** 2), [0, 0, 2], 0, 4),
    "square of a singular value of zero": (lambda a: svd(a[:, :1], compute_uv=False)[0] ** 2, [0, 1, 2], 0, 2),
    "product of svd": (lambda a: (lambda u, s, vh: u * s @ vh)(*svd(a))[0, 1], [0, 0, 2], 1, 0),
    "squares of r": (lambda a: pnp.sum(qr(a).R ** 2), [0, 0, 2], 0, 4),
    "product of qr": (lambda a: pnp.matmul(*qr(a))[1, 0], [0, 1, 2], 1, 0),
    "square of polar": (lambda a: pnp.sum(linalg.polar(a)[1] ** 2), [0, 0, 2], 0, 4),
    "square of sqrtm": (lambda a: (lambda x: x @ x)(linalg.sqrtm(a))[0, 1].real, [0, 0, 2], 1, 0),
    "funm": (lambda a: linalg.funm(a, pnp.exp)[0, 0].real, [0, 0, 2], 0, 1),
}


@pytest.mark.parametrize("name", AT_TIES)
def test_a_finite_derivative_at_a_tie_is_the_true_one(name):
    function, values, first, second = AT_TIES[name]
    f = lambda t: function(np.diag(values) + t * np.array([[0, 1.0, 0], [1, 0, 0], [0, 0, 0]]))
    with pa.disable_jit():
        for inner in (pa.jacfwd, pa.grad):
            found = np.array([d(0.0) for d in (inner(f), pa.jacfwd(inner(f)), pa.grad(inner(f)))])
            assert np.all(np.isclose(found, [first, second, second], atol=0) | ~np.isfinite(found)), found


@both
def test_a_simple_vector_beside_a_tie_has_its_slope(run):
    e = np.array([[0, 1.0, 0], [1, 0, 0], [0, 0, 0]])

    def slopes(t):
        ends = lambda t: (lambda a: [eigh(a)[1][:, -1], svd(a)[0][:, 0], eig(a)[1][:, 0].real])(
            np.diag([5, 1, 1]) + t * e
        )
        return [mode(lambda t: pnp.prod(pnp.stack(ends(t))[:, :2], 1))(t) for mode in (pa.jacfwd, pa.jacrev)]

    assert_allclose(run(slopes)(0.0), 0.25)


# Functions of matrices.


@both
def test_exponential_of_a_large_matrix(run):
    stiff, skewed = [[-1e6, 1e6], [1.0, -1.0]], [[0.5, 1e12], [0.0, -0.5]]
    a = np.array([stiff, skewed, np.transpose(skewed), np.diag([-1e300, -1]), np.diag([-700, 700]), np.zeros((2, 2))])
    found = np.asarray(run(linalg.expm)(a))
    assert_near(found, scipy.linalg.expm(a), rtol=1e-7, of_largest=1e-12)
    assert_allclose(found[4, 0, 0], math.exp(-700), rtol=1e-12)


def test_small_entries_of_a_triangular_matrix_are_not_noise():
    a = np.array([[1e-20, 1e-20, 0], [0, 4e-20, 0], [0, 0, 1]])
    with pa.disable_jit():
        assert_allclose(linalg.sqrtm(a)[0, 1], 1e-10 / 3)
        assert_allclose(linalg.funm(a, pnp.log)[0, 1], math.log(4) / 3)
        assert_allclose(linalg.solve_sylvester(1e-20 * np.eye(2), 1e-20 * np.eye(2), np.eye(2)), 5e19 * np.eye(2))
        assert np.isnan(linalg.solve_sylvester(1e20 * rotated([1, 2]), -1e20 * rotated([1, 3], 1), np.eye(2))).all()


def test_funm_where_a_quotient_equals_the_mean_slope_by_chance():
    check_slopes(lambda a: linalg.funm(a, pnp.cos), np.diag([1.0, -1.0]), drawn(2, 2))


# Iterative solves.


@solvers
def test_the_solves_of_a_derivative_have_a_tolerance_of_their_own(solve):
    """Nor do they take over the guess, or a count of steps that suits only `b`."""
    a, b = np.diag([1.0, 2.0, 4.0]), np.full(3, 1e3)

    def slopes(b, guess, tol, atol, steps):
        f = lambda b: solve(a, b, guess, tol=tol, atol=atol, maxiter=steps)[0].sum()
        return pa.grad(lambda b: 1e-6 * f(b))(b) * 1e6, pa.jvp(f, (b,), (np.full(3, 1e-30),))[1] * 1e30

    compiled = pa.jit(slopes)
    for given in ((b, 0 * b, 1e-10, 1e-4, 30), (b, b / np.diag(a), 1e-10, 0.0, 1), (0 * b, b, 0.0, 1e-4, 30)):
        assert_same(compiled(*given), (1 / np.diag(a), np.float64(1.75)), tolerance=1e-4)


def test_a_derivative_whose_solve_does_not_converge_is_nan():
    singular = np.diag([1.0, 0.0])
    assert np.isnan(pa.jit(pa.grad(lambda b: gmres(singular, b)[0].sum()))(np.array([1.0, 0.0]))).all()


@solvers
def test_iterative_solves_with_operators_of_any_scale(solve):
    a, b, scales = rotated([1, 2, 5]), drawn(3), np.array([1e-250, 1e250])
    found = pa.jit(pa.vmap(lambda s: solve(a * s, b, tol=1e-12, M=lambda x: x * s)[0] * s))(scales)
    assert_same(found, np.stack([np.linalg.solve(a, b)] * 2), tolerance=1e-10)


# Conformance.


def test_triangular_solves_share_one_matrix_of_right_sides_over_a_batch():
    factors = np.stack([k * np.eye(4) for k in (1, 2, 4)])
    for b in (drawn(4, 2), drawn(4, 4)):
        assert_allclose(linalg.solve_triangular(factors, b), [b, b / 2, b / 4])
        assert_allclose(linalg.cho_solve((factors, True), b), [b, b / 4, b / 16])
        assert_allclose(linalg.lu_solve(linalg.lu_factor(factors), b), [b, b / 2, b / 4])
        assert_allclose(linalg.solve(factors, b), [b, b / 2, b / 4])


@pytest.fixture
def narrow():
    pa.config.update("enable_x64", False)
    yield
    pa.config.update("enable_x64", True)


def test_tridiagonal_solve_works_with_32_bit_types(narrow):
    ones = np.ones(3, np.float32)
    got = lax.linalg.tridiagonal_solve(ones, 4 * ones, ones, np.ones((3, 1), np.float32))
    assert_allclose(got, np.array([[3], [2], [3]]) / 14, rtol=1e-6)


@pytest.mark.parametrize("name", ROWS)
def test_every_function_and_its_gradient_stay_in_32_bit_types(narrow, name):
    row = ROWS[name]
    a = row.draw(np.random.default_rng(0), 5, 10).astype(np.float32)
    total = lambda a: sum(map(pnp.sum, pa.tree.leaves(row.function(a))))
    assert [x.dtype for x in pa.eval_shape(pa.value_and_grad(total), a)] == [np.float32] * 2
