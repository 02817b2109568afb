"""The direct solve, what it factors and keeps, and sparse derivatives under transformations."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy import sparse as scipy_sparse
from scipy.sparse import linalg

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, sparse
from polyad.sparse import structures
from polyad.test_util import check_grads

N = 12
RNG = np.random.default_rng(0)
A = scipy_sparse.csr_array(RNG.normal(size=(N, N)) * (RNG.random((N, N)) < 0.3) + 5 * np.eye(N)[RNG.permutation(N)])
LAPLACIAN = scipy_sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(N, N)).tocsr()
B = RNG.normal(size=N)


class Factored:
    """Counts SuperLU's factorisations, and the most that were alive at once."""

    def __init__(self, monkeypatch):
        self.count, self.most, self.alive, splu = 0, 0, weakref.WeakSet(), linalg.splu

        class Counted:
            def __init__(inner, *args, **kwargs):
                lu = splu(*args, **kwargs)
                inner.solve, inner.nnz = lu.solve, lu.nnz
                self.alive.add(inner)
                self.count, self.most = self.count + 1, max(self.most, len(self.alive))

        monkeypatch.setattr(linalg, "splu", Counted)

    def by(self, function, *args):
        self.count = 0
        function(*args)
        return self.count


@pytest.fixture
def factored(monkeypatch):
    return Factored(monkeypatch)


def with_data(data, a=A):
    return sparse.csr_array((data, a.indices, a.indptr), shape=a.shape)


@pytest.mark.sampled(2, seed="dtype")
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "int32"])
def test_solves_match_dense_ones(dtype, widest):
    a = (A * (1 + 2j if dtype == "complex128" else 1)).astype(dtype)
    both = lambda a, b: (sparse.solve(a, b), sparse.solve(sparse.csr_array(a).T, b))
    for b in B.astype(dtype), RNG.normal(size=(N, 3)).astype(dtype), np.zeros((N, 0), dtype):
        wanted = [pnp.linalg.solve(x, b) for x in (a.toarray(), a.toarray().T)]
        for found in both(a, b), pa.jit(both)(a, b):
            assert [x.dtype for x in found] == [x.dtype for x in wanted]
            assert_allclose(found, wanted, atol=300 * np.finfo(wanted[0].dtype).eps)


@pytest.mark.sampled(4, seed="around")
@pytest.mark.parametrize("around", [lambda f: f, pa.jit])
@pytest.mark.parametrize("scale", [1.0, 1 - 1j])
def test_derivatives_to_second_order(around, scale):
    function = around(lambda data, b: sparse.solve(with_data(data).T, sparse.solve(with_data(data), b)))
    check_grads(function, (scale * A.data, scale * B), order=2)


def test_vmap_over_matrices_and_sides(factored):
    datas, sides = A.data * RNG.uniform(1, 2, (5, A.nnz)), RNG.normal(size=(5, N))
    loss = lambda solve: pa.jit(pa.vmap(pa.grad(lambda data, b: pnp.sum(solve(with_data(data), b) ** 2))))
    assert_allclose(loss(sparse.solve)(datas, sides), loss(lambda a, b: pnp.linalg.solve(a.toarray(), b))(datas, sides))
    assert factored.count == 5
    assert_allclose(pa.vmap(lambda b: sparse.solve(A, b))(sides), np.linalg.solve(A.toarray(), sides.T).T)
    assert factored.count == 6


@pytest.mark.parametrize(
    "matrix", [[[1.0, 2], [2, 4]], [[0.0, 0], [0, 0]], [[1.0, 0], [1, 0]], [[0.0, 0], [1, 1]], [[np.nan, 1], [1, 1]]]
)
def test_a_singular_matrix_gives_no_numbers(matrix):
    a = sparse.csr_array(np.array(matrix))
    assert not np.isfinite(pnp.linalg.solve(a.toarray(), np.ones(2))).all()
    for solve in sparse.solve, pa.jit(sparse.solve):
        assert np.isnan(solve(a, np.ones(2))).all()


def test_threads_solve_with_their_own_matrices():
    scales, loop = np.arange(1.0, 9), pa.jit(lambda a: stepped(sparse.solve, a, B, 3))
    first = loop(A)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(lambda scale: loop(scale * A), scales)), first / scales**6)


def stepped(step, a, b, trips=20):
    return pnp.sum(lax.fori_loop(0, trips, lambda _, x: step(a, x), b) ** 2)


def until_small(a, b):
    return pnp.sum(lax.while_loop(lambda x: x @ x > 1e-9, lambda x: sparse.solve(a, x), b))


def carried(a, b):
    return pnp.sum(lax.scan(lambda c, _: ((1 * c[0], sparse.solve(*c)), None), (a, b), length=9)[0][1])


def unrolled(a, b):
    for _ in range(5):
        b = sparse.solve(a, b)
    return pnp.sum(b)


def rebuilt(a, x):
    return sparse.solve(sparse.eye_array(N) + 0.5 * a, x)


def changing(a, b):
    return pnp.sum(lax.scan(lambda x, s: (sparse.solve(s * a, x), None), b, pnp.arange(1.0, 8))[0])


# Each with the number of matrices that it solves with.
LOSSES = {
    "once": (lambda a, b: pnp.sum(sparse.solve(a, b) ** 2), 1),
    "two": (lambda a, b: pnp.sum(sparse.solve(2 * a, sparse.solve(a, b))), 2),
    "loop": (lambda a, b: stepped(sparse.solve, a, b), 1),
    "loop of calls": (lambda a, b: stepped(pa.jit(sparse.solve), a, b), 1),
    "while": (until_small, 1),
    "carried": (carried, 1),
    "summed in the loop": (lambda a, b: stepped(rebuilt, a, b), 1),
    "in turns": (lambda a, b: stepped(lambda a, x: sparse.solve(a, sparse.solve(3 * a, x)), a, b), 2),
    "changing": (changing, 7),
}


@pytest.mark.sampled(6, seed="how")
@pytest.mark.parametrize("how", ["jit", "grad", "jit of grad", "grad of jit", "jit of hessian"])
@pytest.mark.parametrize("name", LOSSES)
def test_each_matrix_is_factored_once(name, how, factored, monkeypatch):
    loss, count = LOSSES[name]
    curvature = lambda a, b: pa.jvp(lambda a: pa.grad(loss)(a, b), (a,), (a,))[1]
    ways = {"jit": pa.jit(loss), "grad": pa.grad(loss), "jit of grad": pa.jit(pa.grad(loss))}
    function = (ways | {"grad of jit": pa.grad(pa.jit(loss)), "jit of hessian": pa.jit(curvature)})[how]
    a = sparse.csr_array(A * RNG.uniform(1, 2))
    found = function(a, B)
    assert factored.count == count
    monkeypatch.setattr(sparse, "solve", lambda a, b: pnp.linalg.solve(a.toarray(), b))
    if how == "grad":
        assert_allclose(found.data, pa.grad(lambda a: loss(a, B))(a).data, rtol=1e-6, atol=1e-18)


def test_a_loop_in_python_is_factored_once_under_jit(factored):
    assert factored.by(pa.jit(pa.grad(unrolled)), A, B) == 1


def test_many_matrices_in_turns_are_not_factored_on_every_trip(factored):
    many = pa.jit(pa.vmap(lambda data: stepped(sparse.solve, with_data(data), B)))
    assert factored.by(many, A.data * RNG.uniform(1, 2, (9, 1))) <= 2 * 9


@pytest.mark.long
def test_no_factorisation_is_leaked(factored):
    loss, steps = LOSSES["once"][0], pa.jit(changing)
    for k in range(1, 30):
        pa.vjp(loss, A * k, B)
        pa.grad(loss)(A * k, B)
    gc.collect()
    assert not factored.alive
    factored.most = 0
    for k in range(1, 4):
        steps(A * k, B)
    assert factored.most == 1
    for function in pa.jit(pa.grad(changing)), pa.grad(steps), pa.jit(pa.grad(pa.checkpoint(changing))):
        for k in range(1, 4):
            function(A * k, B)
        assert len(factored.alive) <= 7
    compiled = pa.jit(loss)
    for k in range(1, 60):
        pa.vjp(compiled, A * k, B)
    assert len(factored.alive) <= 17


def test_what_does_not_fit_in_memory_is_factored_again(factored):
    def both(a, b):
        return changing(a, b) + stepped(lambda a, x: pnp.tanh(5 * sparse.solve(a, x)), a, b, 100)

    slope = pa.jit(pa.grad(both))
    wanted, factored.count = slope(A, B).data, 0
    pa.config.update("gradient_memory", 6000)
    try:
        assert_allclose(slope(A, B).data, wanted)
    finally:
        pa.config.update("gradient_memory", None)
    assert "gradient_memory" in slope.explain() and 8 < factored.count < 50


def bratu(u, strength, laplacian):
    return laplacian @ u - strength * pnp.exp(u) / u.shape[0] ** 2


def newton(strength, laplacian):
    residual = lambda u: bratu(u, strength, laplacian)
    step = lambda _, u: u - sparse.solve(sparse.jacobian(residual)(u), residual(u))
    return lax.fori_loop(0, 6, step, pnp.zeros(laplacian.shape[0]))


@pytest.fixture
def patterns_found(monkeypatch):
    found, follow = [], structures.follow
    monkeypatch.setattr(structures, "follow", lambda *args: found.append(1) or follow(*args))
    return found


def test_newtons_method_is_one_function_with_a_derivative(patterns_found):
    def total(strength, data, indices, indptr):
        return pnp.sum(newton(strength, sparse.csr_array((data, indices, indptr), (indptr.shape[0] - 1,) * 2)))

    compiled = pa.jit(pa.value_and_grad(total), shapes=("", "k", "k", "n + 1"))
    for n in 5, 30, 30:
        a = scipy_sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
        u = optimize.fsolve(lambda u, a=a: np.asarray(bratu(u, 2.0, a)), np.zeros(n), xtol=1e-13)
        source = np.exp(u) / n**2
        slope = np.linalg.solve(a.toarray() - np.diag(2 * source), source)
        assert_allclose(compiled(2.0, a.data, a.indices, a.indptr), (u.sum(), slope.sum()))
    assert compiled.stats().traces == 1 and len(patterns_found) == 2


def test_a_root_found_by_newtons_method_has_an_implicit_derivative():
    def total(strength):
        residual = lambda u: bratu(u, strength, sparse.csr_array(LAPLACIAN))
        linear = lambda apply, y: sparse.solve(sparse.jacobian(apply)(y), y)
        return pnp.sum(lax.custom_root(residual, pnp.zeros(N), lambda *_: newton(strength, LAPLACIAN), linear))

    assert_allclose(pa.jit(pa.grad(total))(2.0), (total(2.0 + 1e-6) - total(2.0 - 1e-6)) / 2e-6, rtol=1e-6)


def arrowhead(x, scale):
    return pnp.concatenate([pnp.sum(x**2)[None], scale * x[0] * x[1:] ** 3])


@pa.custom_vjp
def reverse_only(x, scale):
    return x[1:] * x[:-1]


reverse_only.defvjp(
    lambda x, scale: (reverse_only(x, scale), x),
    lambda x, g: (pnp.pad(g * x[1:], (0, 1)) + pnp.pad(g * x[:-1], (1, 0)), None),
)


@pytest.mark.sampled(3, seed="function")
@pytest.mark.parametrize("sizes", ["static", ("n", "")])
@pytest.mark.parametrize("function", [arrowhead, reverse_only, lambda x, scale: 0 * scale * pnp.ones(3)])
def test_jacobians_under_jit(function, sizes, widest):
    jacobian = pa.jit(sparse.jacobian(function), shapes=sizes)
    for x in B, B[:7]:
        found, outside = jacobian(x, 2.0), sparse.jacobian(function)(x, 2.0)
        assert isinstance(found, sparse.csr_array) and isinstance(outside, scipy_sparse.csr_array)
        assert found.indices.tolist() == outside.indices.tolist()
        assert_allclose(found.toarray(), pa.jacrev(function)(x, 2.0), rtol=1e-5)


def test_hessians_under_vmap_and_grad():
    loss = lambda x, scale: pnp.sum(arrowhead(x, scale)[1:] * pnp.sin(x[:-1]))
    points = RNG.normal(size=(3, N))
    found = pa.vmap(lambda x: sparse.hessian(loss)(x, 2.0).toarray())(points)
    assert_allclose(found, pa.vmap(lambda x: pa.hessian(loss)(x, 2.0))(points))
    check_grads(lambda x, scale: sparse.hessian(loss)(x, scale) @ x, (B, 2.0), order=1)


def test_the_pattern_follows_traced_indices_but_not_a_counter(patterns_found):
    pairs = lambda x, edges: (x[edges[0]] - x[edges[1]]) ** 2
    jacobian = pa.jit(sparse.jacobian(pairs))
    for edges in RNG.integers(0, N, (2, 2, 9)):
        assert jacobian(B, edges).nnz <= 18
        assert_allclose(jacobian(B, edges).toarray(), pa.jacfwd(pairs)(B, edges))
    patterns_found.clear()
    step = lambda t, x: x + sparse.jacobian(lambda x: t * x**2)(x).diagonal()
    assert_allclose(pa.jit(lambda x: lax.fori_loop(0, 4, step, x))(B), 105 * B)
    assert len(patterns_found) == 1


def test_a_product_with_a_sparse_matrix_has_its_pattern():
    assert (sparse.jacobian_pattern(lambda x: sparse.csr_array(A).T @ x)(B) != (A.T != 0)).nnz == 0
