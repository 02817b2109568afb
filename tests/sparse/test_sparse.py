"""Sparse derivatives, against dense ones. Patterns are exact wherever the table says so."""

import numpy as np
import pytest
from sampling import assert_near
from scipy import integrate, optimize
from scipy import sparse as scipy_sparse

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, sparse, te
from polyad.scipy.sparse.linalg import cg
from polyad.sparse import colouring, detection, knowledge

N = 24
RNG = np.random.default_rng(0)
BAND = np.triu(np.tril(RNG.normal(size=(N, N)), 1), -1)
ORDER = RNG.permutation(N)


def diffuse(u):
    return u + 0.1 * pnp.sin(pnp.roll(u, 1))


@pa.custom_vjp
def reverse_only(x):
    return x[1:] * x[:-1]


def reverse_only_backward(x, g):
    def pull(x, g):
        return np.append(g * x[1:], 0) + np.append(0, g * x[:-1])

    return (pa.pure_callback(pull, x, x, g, vmap_method="sequential"),)


reverse_only.defvjp(lambda x: (reverse_only(x), x), reverse_only_backward)


@pa.custom_vjp
def doubled(x):
    return 2 * x[::-1]


doubled.defvjp(lambda x: (doubled(x), None), lambda _, g: (2 * g[::-1],))


def assemble(state, i):
    """It overwrites, adds twice to one element, reads what it has just written, and drops a write."""
    y, last = state
    y = y.at[pnp.asarray(ORDER)[i]].set(pnp.sin(y[i] + last))
    y = y.at[pnp.stack([i // 2, i // 2])].add(pnp.stack([y[i], y[N - 1 - i] ** 2]))
    return (y.at[5 * i].set(last, mode="drop"), y[i - 3]), y[i]


def heat(v):
    return 3 * v - pnp.roll(v, 1, -1) - pnp.roll(v, -1, -1)


EXACT = {
    "stencil": lambda x: x[2:] - 2 * x[1:-1] + x[:-2] + pnp.exp(x[1:-1]),
    "views": lambda x: pnp.pad(x.reshape(4, 6).T[::2, ::-1], 1) ** 2,
    "rows": lambda x: pnp.sin(x.reshape(4, 6)).sum(1),
    "constant matrix": lambda x: BAND @ pnp.tanh(x),
    "constant mask": lambda x: pnp.where(ORDER % 2 == 0, x, x[::-1]) * (ORDER > 3),
    "gather": lambda x: x[ORDER[:9]] * x[ORDER[3:12]],
    "scatter": lambda x: x.at[ORDER[:5]].set(x[:5] ** 2).at[ORDER[4:9] // 2].add(x[5:10]),
    "running sum": lambda x: pnp.cumsum(x.reshape(4, 6), 1),
    "running product": lambda x: pnp.cumprod(x.reshape(4, 6), 0),
    "no slope": lambda x: pnp.floor(x[::-1] + 9) * x + lax.stop_gradient(x.sum()),
    "constant": lambda x: pnp.ones(3),
    "arrow": lambda x: pnp.concatenate([pnp.sin(x) * x[0], pnp.sum(x * x)[None]]),
    "tree": lambda x: {"a": x[0] * x[5], "b": x[3:6].astype("float32").astype("float64")},
    "convolution": lambda x: lax.conv(x.reshape(1, 1, 4, 6), np.ones((2, 1, 2, 3)), (1, 2), "SAME"),
    "te": lambda x: te.compute(N, lambda i: te.sum(i % 3 + 1, lambda j: x[(2 * i + j) % N] ** 2)),
    "short scan": lambda x: lax.scan(lambda u, _: (diffuse(u), u[0]), x, length=3),
    "long scan": lambda x: lax.scan(lambda u, t: (diffuse(u) * t, u[0]), x[:3], x[3:] + 1.5, reverse=True),
    "steady scan": lambda x: lax.scan(lambda u, _: (u + 0.01 * u[::-1] ** 2, u[0]), x, length=50),
    "loop over elements": lambda x: lax.fori_loop(1, N, lambda i, y: y.at[i].set(x[i] * x[i - 1]), x),
    "writes in place": lambda x: lax.scan(assemble, (x, x[0]), pnp.arange(N)),
    "writes backwards": lambda x: lax.scan(assemble, (x, x[0]), pnp.arange(N), reverse=True)[0],
    "delay": lambda x: lax.scan(lambda last, v: (v, v * last), 1.0, x),
    "map": lambda x: lax.map(lambda v: v * x[0], x),
    "counted while": lambda x: lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, diffuse(s[1])), (0, x))[1],
    "known branch": lambda x: lax.cond(pnp.asarray(ORDER).sum() > 0, pnp.sin, pnp.cumsum, x),
    "known filter": lambda x: x[pnp.asarray(ORDER) > 9] ** 2,
    "solves": lambda x: pnp.linalg.solve(x.reshape(6, 2, 2) + 3 * np.eye(2), np.ones((6, 2, 1))),
    "right-hand sides": lambda x: pnp.linalg.solve(np.eye(3) + 0.2, x.reshape(2, 3, 4)),
    "iterative solves": lambda x: cg(heat, x.reshape(8, 3), tol=1e-14)[0],
    "fft": lambda x: abs(pnp.fft.fft(x.reshape(4, 6))),
    "checkpoint": pa.checkpoint(pa.jit(diffuse)),
    "vjp rule": doubled,
}
# These have other entries for other values.
COVERING = {
    "where": lambda x: pnp.where(x > 0, x, x[::-1] ** 2),
    "maximum": lambda x: x.reshape(6, 4).max(1),
    "sort": lambda x: pnp.sort(x.reshape(6, 4)),
    "index from data": lambda x: x[pnp.argmax(x)] * x[:3],
    "write at data": lambda x: x.at[pnp.argmax(x)].set(x[0] ** 2),
    "loop that writes at data": lambda x: lax.fori_loop(0, N, lambda i, y: y.at[pnp.argmax(y)].set(x[i] - 9), x),
    "branch": lambda x: lax.cond(x[0] > 0, pnp.sin, pnp.flip, x),
    "branch by row": pa.vmap(lambda v: lax.cond(v > 0, lambda: v ** pnp.arange(2.0).sum(), lambda: -v)),
    "while": lambda x: lax.while_loop(lambda u: (u * u).sum() < 90, lambda u: 1.5 * u + 0.1 * u[::-1], x),
    "filter": lambda x: x[:4] * x[4:8][x[4:8] > 0].sum(),
    "callback in a rule": reverse_only,
}


def dense(f, x):
    flat = lambda x: pnp.concatenate([leaf.ravel() for leaf in pa.tree.leaves(f(x))])
    return np.asarray(pa.jacrev(flat)(x))


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", EXACT | COVERING)
def test_jacobians_and_their_patterns(name):
    f = (EXACT | COVERING)[name]
    points = np.random.default_rng(1).normal(size=(2, N))
    pattern, jacobian = sparse.jacobian_pattern(f)(points[0]), sparse.jacobian(f)
    assert isinstance(pattern, scipy_sparse.csr_array) and pattern.dtype == bool
    for x in points:
        expected, found = dense(f, x), jacobian(x)
        assert_near(found.toarray(), expected, rtol=1e-10, of_largest=1e-13)
        assert found.nnz == pattern.nnz and pattern.toarray()[expected != 0].all()
    if name in EXACT:
        np.testing.assert_array_equal(pattern.toarray(), expected != 0)


@pytest.mark.parametrize(
    ("name", "entries"), [("where", 48), ("sort", 96), ("branch", 48), ("while", 48), ("branch by row", 24)]
)
def test_data_widens_a_pattern_no_further_than_it_must(name, entries):
    assert sparse.jacobian_pattern(COVERING[name])(np.ones(N)).nnz == entries


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize(
    "name",
    [
        "stencil",
        "rows",
        "gather",
        "running product",
        "arrow",
        "convolution",
        "long scan",
        "loop over elements",
        "counted while",
        "vjp rule",
        "while",
        "sort",
    ],
)
def test_hessians(name):
    loss = lambda x: sum(pnp.sum(pnp.cos(leaf)) for leaf in pa.tree.leaves((EXACT | COVERING)[name](x)))
    x = np.random.default_rng(1).normal(size=N)
    expected = np.asarray(pa.hessian(loss)(x))
    assert_near(sparse.hessian(loss)(x).toarray(), expected, rtol=1e-9, of_largest=1e-12)
    if name in EXACT:
        np.testing.assert_array_equal(sparse.hessian_pattern(loss)(x).toarray(), expected != 0)


def test_a_loop_over_elements_is_followed_once_for_all_trips(monkeypatch):
    def loss(x):
        return lax.fori_loop(1, len(x), lambda i, total: total + pnp.sin(x[i] * x[i - 1]), 0.0)

    followed, follow = [], detection.follow
    monkeypatch.setattr(detection, "follow", lambda *args: followed.append(1) or follow(*args))
    found = sparse.hessian_pattern(loss)(np.ones(1000))
    np.testing.assert_array_equal(found.toarray(), abs(np.arange(1000)[:, None] - np.arange(1000)) <= 1)
    assert 0 < len(followed) < 50


def test_a_broadcast_sum_is_written_out_only_in_the_result(monkeypatch):
    def f(x):
        rows = x.reshape(4, -1)
        spread = (rows - rows.mean(1, keepdims=True)).var(1)
        return pnp.concatenate([x[:5] * spread[0], spread, (x * spread[1:3].sum())[None, :300].sum(1)])

    entries, shortened = [], knowledge.Bundles.shortened
    spy = lambda self, x: entries.append(getattr(x, "nnz", 0)) or shortened(self, x)
    monkeypatch.setattr(knowledge.Bundles, "shortened", spy)
    x = np.random.default_rng(1).normal(size=1200)
    np.testing.assert_array_equal(sparse.jacobian_pattern(f)(x).toarray(), dense(f, x) != 0)
    assert max(entries) <= 4 * len(x)


def passes(pattern, symmetric=False):
    found = colouring.passes_for(pattern, symmetric)
    return colouring.count(found.forward), colouring.count(found.reverse)


def laplacian(u):
    padded = pnp.pad(u, 1)
    return sum(pnp.roll(padded, step, axis) for axis in range(u.ndim) for step in (1, -1))[(slice(1, -1),) * u.ndim] - u


@pytest.mark.parametrize(("shape", "colours"), [((50,), 3), ((30, 20), 5), ((17, 23), 5), ((7, 8, 9), 7)])
def test_a_stencil_takes_as_many_passes_as_it_has_points(shape, colours):
    assert passes(sparse.jacobian_pattern(laplacian)(np.ones(shape))) == (colours, 0)


def test_long_rows_take_few_passes():
    x = np.ones(500)
    assert passes(sparse.jacobian_pattern(lambda x: x.reshape(5, 100).sum(1))(x)) == (0, 1)
    assert passes(sparse.jacobian_pattern(EXACT["arrow"])(x)) == (2, 1)
    assert passes(sparse.hessian_pattern(lambda x: pnp.sum(pnp.sin(x * x[7])))(x), symmetric=True) == (2, 0)


@pytest.mark.parametrize("seed", range(6))
def test_random_patterns_are_recovered(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(60, 60)) * (rng.random((60, 60)) < [0.03, 0.1, 0.6][seed % 3])
    matrix[rng.integers(60, size=seed)], matrix[:, rng.integers(60, size=seed // 2)] = 1.5, 2.5
    x = np.ones(60)
    np.testing.assert_array_equal(sparse.jacobian(lambda x: matrix @ x)(x).toarray(), matrix)
    np.testing.assert_allclose(sparse.hessian(lambda x: x @ (matrix @ x))(x).toarray(), matrix + matrix.T)


def test_the_pattern_follows_integer_arguments_and_the_function_is_traced_once():
    traces = []

    def springs(x, pairs, stiffness):
        traces.append(1)
        return stiffness * (x[pairs[:, 0]] - x[pairs[:, 1]])

    jacobian, pairs = sparse.jacobian(springs), np.array([[0, 1], [1, 2]])
    assert jacobian(np.ones(3), pairs, 2.0).toarray().tolist() == [[2, -2, 0], [0, 2, -2]]
    assert jacobian(np.ones(3), pairs, 0.0).nnz == 4
    pairs[0, 1] = 2
    assert jacobian(np.ones(3), pairs, 1.0).toarray().tolist() == [[1, 0, -1], [0, 1, -1]]
    assert len(traces) == 1
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        jacobian(np.ones(3), pairs + 2, 1.0)


def test_results_share_nothing():
    jacobian, x = sparse.jacobian(lambda x: x * x), np.array([1.0, 0.0, 2.0])
    first = jacobian(x)
    first.eliminate_zeros()
    first *= 0
    np.testing.assert_array_equal(jacobian(x + 1).toarray(), np.diag([4, 2, 6]))


def test_trees_keywords_and_other_layouts():
    f = lambda scale, p, *, mode: p["b"] * p["a"].T.ravel() * (scale if mode == "scaled" else 1)
    p = {"a": np.asfortranarray(np.arange(4, dtype=">f4").reshape(2, 2)), "b": np.float32(2)}
    found = sparse.jacobian(f, 1)(3, p, mode="scaled")
    assert found.dtype == np.float32
    assert found.toarray().tolist() == [[6, 0, 0, 0, 0], [0, 0, 6, 0, 6], [0, 6, 0, 0, 3], [0, 0, 0, 6, 9]]


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="x is int64"):
        sparse.jacobian(lambda x: x)(np.arange(3))
    with pytest.raises(pa.ShapeError, match="depends on the values of floats"):
        sparse.jacobian(lambda x: x[x > 0])(np.ones(3))
    with pytest.raises(pa.ShapeError, match="needs a scalar"):
        sparse.hessian(lambda x: x)(np.ones(3))


def test_scipy_takes_the_results():
    residual = lambda x: pnp.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x[:-1]])
    loss, start = lambda x: pnp.sum(residual(x) ** 2), np.full(12, 0.8)
    np.testing.assert_allclose(
        optimize.least_squares(pa.jit(residual), start, sparse.jacobian(residual)).x, 1, atol=1e-5
    )
    fit = optimize.minimize(
        pa.jit(loss), start, method="trust-constr", jac=pa.jit(pa.grad(loss)), hess=sparse.hessian(loss)
    )
    np.testing.assert_allclose(fit.x, 1, atol=1e-4)
    decay = lambda t, y: -np.arange(1, 13) * y
    path = integrate.solve_ivp(
        pa.jit(decay), (0, 1), start, "BDF", jac=sparse.jacobian(decay, 1), rtol=1e-8, atol=1e-12
    )
    np.testing.assert_allclose(path.y[:, -1], 0.8 * np.exp(-np.arange(1, 13)), rtol=1e-4)
