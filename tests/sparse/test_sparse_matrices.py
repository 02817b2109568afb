"""Sparse matrices as values, against SciPy's and against dense arrays."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse as scipy_sparse

import polyad as pa
import polyad.numpy as pnp
from polyad import checkify, lax, sparse
from polyad.scipy.sparse import linalg as iterative
from polyad.test_util import check_grads


def random_matrix(height, width, per_row=3, seed=0, dtype=float):
    """Its rows are not sorted, some are empty, and some entries repeat."""
    rng = np.random.default_rng(seed)
    indptr = np.r_[0, rng.poisson(per_row * bool(width), height).cumsum()].astype(np.int32)
    data = rng.normal(size=indptr[-1]) + (1j * rng.normal(size=indptr[-1]) if np.dtype(dtype).kind == "c" else 0)
    indices = rng.integers(0, max(width, 1), indptr[-1]).astype(np.int32)
    return scipy_sparse.csr_array(((3 * data).astype(dtype), indices, indptr), (height, width))


def dense(x):
    return x.toarray() if sparse.issparse(x) else x


def in_place(method):
    def change(a):
        getattr(a := a.copy(), method)()
        return a

    return change


PICKED, MASK = np.array([4, 0, -1, 4]), np.arange(5) % 2 == 0
# Of the module, two matrices of shape (7, 5), and a dense one.
OPERATIONS = {
    "vector": lambda s, a, b, x: a @ x[0],
    "matrix": lambda s, a, b, x: a @ x.T,
    "from the left": lambda s, a, b, x: x[:, 0] @ a,
    "matrix from the left": lambda s, a, b, x: x.T @ a,
    "transposed": lambda s, a, b, x: (2 * a.T).dot(x),
    "sparse product": lambda s, a, b, x: a @ b.T,
    "three factors": lambda s, a, b, x: a.T @ b @ a.T @ x,
    "transpose": lambda s, a, b, x: a.T,
    "sum": lambda s, a, b, x: a + b,
    "difference": lambda s, a, b, x: a - b / 4,
    "same pattern": lambda s, a, b, x: sum([a, -3 * a, a * a]),
    "plus dense": lambda s, a, b, x: x - a + b,
    "elementwise": lambda s, a, b, x: a * b,
    "times dense": lambda s, a, b, x: a.multiply(x),
    "broadcast": lambda s, a, b, x: (a * x[0]).T * x[:, 1] / x[:1].T,
    "scalar": lambda s, a, b, x: x[0, 0] * a,
    "power": lambda s, a, b, x: abs(a) ** 3,
    "tanh": lambda s, a, b, x: a.T.tanh(),
    "total": lambda s, a, b, x: a.sum() + a.mean() + a.trace(),
    "column sums": lambda s, a, b, x: a.sum(0) + a.T.mean(axis=-1),
    "row sums": lambda s, a, b, x: a.sum(axis=1),
    "max": lambda s, a, b, x: a.max(axis=1),
    "min": lambda s, a, b, x: a.min(axis=0) * a.min(),
    "maximum": lambda s, a, b, x: a.maximum(b) + a.minimum(0),
    "diagonal": lambda s, a, b, x: a.diagonal()[:2] + a.T.diagonal(3)[:2],
    "comparison": lambda s, a, b, x: (a > b).astype(float) + (a != 0).astype(float) * a,
    "count": lambda s, a, b, x: a.count_nonzero(axis=0) * a.sum(),
    "element": lambda s, a, b, x: a[-1, 2] + a[PICKED, PICKED],
    "row": lambda s, a, b, x: a[3],
    "column": lambda s, a, b, x: a[:, 1],
    "slices": lambda s, a, b, x: a[1:6:2, ::-1],
    "rows then columns": lambda s, a, b, x: a[PICKED][:, MASK],
    "grid": lambda s, a, b, x: a[np.ix_(PICKED, [1, 0])],
    "reshape": lambda s, a, b, x: a.reshape(-1, 1),
    "sum_duplicates": lambda s, a, b, x: in_place("sum_duplicates")(a).data,
    "sort_indices": lambda s, a, b, x: in_place("sort_indices")(a).indices,
    "eliminate_zeros": lambda s, a, b, x: in_place("eliminate_zeros")(a * (x > 0)),
    "from dense": lambda s, a, b, x: s.csr_array(x * (x > 0)),
    "diagonals": lambda s, a, b, x: s.diags_array([x[1:, 0], x[:, 1], x[3:, 2]], offsets=[1, 0, -3]) @ a,
    "constant diagonals": lambda s, a, b, x: s.diags_array([1.0, -2.0], offsets=[-1, 2], shape=a.shape) + a,
    "eye": lambda s, a, b, x: a - s.eye_array(*a.shape, k=-1),
    "kron": lambda s, a, b, x: s.kron(a, b.T),
    "blocks": lambda s, a, b, x: s.block_array([[a, None], [b, s.hstack([a, b])]]),
    "stacks": lambda s, a, b, x: s.vstack([s.block_diag([a, b]), s.hstack([b, a])]),
    "triangles": lambda s, a, b, x: s.tril(a, -1) + 2 * s.triu(a, 1),
}
A, B, X = random_matrix(7, 5), random_matrix(7, 5, seed=1), np.random.default_rng(2).normal(size=(7, 5))


def expected(name):
    return dense(OPERATIONS[name](scipy_sparse, A.copy(), B.copy(), X))


def with_data(a, data):
    return sparse.csr_array((data, a.indices, a.indptr), shape=a.shape)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_match_scipy(name, widest):
    found = OPERATIONS[name](sparse, sparse.csr_array(A), sparse.csr_array(B), pnp.asarray(X))
    assert_allclose(dense(found), expected(name), atol=1e-12 if widest == 64 else 1e-3, strict=False)
    assert dense(found).shape == expected(name).shape


@pytest.mark.sampled(15, seed="name")
@pytest.mark.parametrize("how", ["arguments", "closed over", "symbolic", "derivatives"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_under_transformations(name, how):
    operation = lambda a, b, x: OPERATIONS[name](sparse, a, b, x)
    of_data = lambda p, q, x: dense(operation(with_data(A, p), with_data(B, q), x))
    if how == "derivatives":
        check_grads(lambda *args: 1.0 * of_data(*args), (A.data, B.data, X), order=2)
        return
    if how == "symbolic":
        specs = ["(m, 5)" if name == "rows then columns" else "(m, n)"] * 3
        found = pa.jit(operation, shapes=specs)(A, B, X)
    else:
        found = pa.jit(operation)(A, B, X) if how == "arguments" else pa.jit(of_data)(A.data, B.data, X)
    assert_allclose(dense(found), expected(name), atol=1e-12)


@pytest.mark.sampled(5, seed="dtype")
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "int32", "bool"])
@pytest.mark.parametrize("columns", [(), (3,)])
def test_every_kernel_matches_scipy(dtype, columns):
    """Short and long rows, with and without threads, from one piece of code."""
    both = pa.jit(lambda a, x, y: (a @ x, a.T @ y))
    for height, width, per_row in (9, 8, 2), (20, 300, 60), (20_000, 900, 4), (700, 800, 150), (0, 5, 1), (5, 0, 1):
        a = random_matrix(height, width, per_row, dtype=dtype)
        x, y = (np.random.default_rng(0).normal(size=(k, *columns)).astype(dtype) for k in (width, height))
        for found in both(a, x, y), (sparse.csr_array(a) @ x, sparse.csr_array(a).T @ y):
            for ours, theirs in zip(found, (a @ x, a.T @ y), strict=True):
                assert ours.dtype == theirs.dtype
                assert_allclose(ours, theirs, atol=1e-3 if dtype == "float32" else 1e-10)
        if not height or not width:
            both.clear_cache()


def test_the_compiled_gradient_of_data_outside_jit():
    a, x = random_matrix(300, 200), np.random.default_rng(0).normal(size=(200, 4))
    slope = pa.grad(lambda a: pnp.sum((a @ x) ** 2))(a)
    rows = np.repeat(np.arange(300), np.diff(a.indptr))
    assert_allclose(slope.data, (2 * (a @ x) @ x.T)[rows, a.indices], atol=1e-10)


def test_one_compile_serves_every_shape_and_number_of_entries():
    def energy(values, rows, columns, x):
        a = sparse.csr_array((values, (rows, columns)), shape=(x.shape[0],) * 2)
        return x @ sparse.solve(a + 9 * sparse.eye_array(x.shape[0]), x)

    declared = pa.jit(pa.value_and_grad(energy), shapes=("k", "k", "k", "n"))
    automatic = pa.jit(lambda a, x: a @ x)
    for seed, (n, count) in enumerate([(6, 20), (9, 14), (30, 100), (1, 2), (4, 0)]):
        rng = np.random.default_rng(seed)
        values, places, x = rng.normal(size=count), rng.integers(0, n, (2, count)), rng.normal(size=n)
        a = scipy_sparse.csr_array((values, places), (n, n))
        value, slope = declared(values, *places, x)
        y, z = (np.linalg.solve(m.toarray() + 9 * np.eye(n), x) for m in (a, a.T))
        assert_allclose(value, x @ y)
        assert_allclose(slope, -z[places[0]] * y[places[1]], atol=1e-12)
        if n > 4:
            assert_allclose(automatic(a, x), a @ x)
    assert declared.stats().traces == 1 and automatic.stats().traces == 2


def test_a_matrix_is_declared_by_its_shape():
    total = pa.jit(lambda a, more: (a + more["b"]).sum(0) @ more["x"], shapes=("m, n", {"b": "(m, n)", "x": "n"}))
    for shape in (7, 5), (1, 9), (0, 0):
        a, b, x = random_matrix(*shape), random_matrix(*shape, seed=1), np.arange(1.0 * shape[1])
        assert_allclose(total(a, {"b": sparse.csr_array(b), "x": x}), np.sum((a + b) @ x))
    assert total.stats().traces == 1
    with pytest.raises(pa.ShapeError, match="declared by its shape"):
        pa.jit(lambda a: a, shapes=("n",))(A)


@pytest.mark.parametrize("width", [300, 2**30])
def test_assembly_of_many_entries(width):
    rng = np.random.default_rng(0)
    values, places = rng.normal(size=30_000), (rng.integers(0, 200, 30_000), rng.integers(0, width, 30_000))
    found, wanted = (s.csr_array((values, places), shape=(200, width)) for s in (sparse, scipy_sparse))
    assert_array_equal(found.indptr, wanted.indptr)
    assert_array_equal(found.indices, wanted.indices)
    assert_allclose(found.data, wanted.data, atol=1e-14)


def test_a_large_product_of_sparse_matrices_and_its_slopes():
    a, b = random_matrix(200, 100, 40), random_matrix(100, 50, 30, seed=1)
    assert_allclose((sparse.csr_array(a) @ b).toarray(), (a @ b).toarray(), atol=1e-10)
    slopes = pa.grad(lambda a, b: (a @ b).sum(), (0, 1))(a, b)
    assert_allclose(slopes[0].data, b.sum(1)[a.indices], atol=1e-10)
    assert_allclose(slopes[1].data, np.repeat(a.sum(0), np.diff(b.indptr)), atol=1e-10)


def test_places_have_64_bits_whatever_the_settings(narrow):
    corner = sparse.csr_array(([1.0], ([70_000], [70_000])))
    for a in corner.reshape(70_001, -1), corner + corner.T:
        assert [x.tolist() for x in a.nonzero()] == [[70_000], [70_000]]


def test_a_traced_shape():
    ones = pa.jit(lambda rows, n: sparse.csr_array((pnp.ones(3), (rows, rows)), shape=(n, n + 1)))
    assert_array_equal(ones(np.array([0, 2, 2]), 4).toarray(), np.eye(4, 5) * np.c_[[1, 0, 2, 0]])
    assert pa.jit(lambda rows: sparse.csr_array((pnp.ones(2), (rows, 2 * rows))))(np.array([0, 3])).shape == (4, 7)


def test_constructors():
    a = sparse.csr_array(([1, 2, 3], ([1, 0, 1], [2, 0, 2])), dtype=float)
    assert (a.shape, a.nnz, a.dtype, a.data.tolist(), a.indptr.tolist()) == ((2, 3), 2, float, [2, 4], [0, 1, 2])
    assert repr(a) == "<csr_array of float64 with 2 stored elements and shape (2, 3)>"
    assert sparse.csr_array((2, 3)).toarray().tolist() == [[0] * 3] * 2
    assert sparse.csr_array([[0, 1], [2, 0]]).to_scipy().toarray().tolist() == [[0, 1], [2, 0]]
    assert sparse.csr_array(([], ([], [])), shape=(0, 2)).T.toarray().shape == (2, 0)
    assert sparse.csr_array(([True, True], ([0, 0], [0, 0]))).data.tolist() == [True]
    odd = A.data.astype(">f8")[::-1].copy()[::-1], A.indices.astype(">u2"), A.indptr.astype(np.uint64)
    assert_array_equal(sparse.csr_array(odd, A.shape).toarray(), A.toarray())
    assert [x.tolist() for x in a.T.nonzero()] == [[0, 2], [0, 1]]
    stack = np.arange(30.0).reshape(2, 5, 3)
    assert_allclose(sparse.csr_array(A) @ stack, A.toarray() @ stack)
    assert_allclose(stack.mT @ sparse.csr_array(A).T, stack.mT @ A.T.toarray())


@pytest.mark.parametrize("format", ["csr_array", "csc_array", "coo_array", "lil_array", "dok_array", "bsr_matrix"])
def test_matrices_of_scipy_are_accepted(format):
    a, x = getattr(scipy_sparse, format)(A.copy()), X[0]
    product = pa.jit(lambda pair: pair["a"] @ pair["x"])
    for scale in 1, 2:
        assert_allclose(product({"a": scale * a, "x": x}), scale * A @ x)
    slope = pa.grad(lambda a: pnp.sum(a @ x))(a)
    assert isinstance(slope, sparse.csr_array) and slope.nnz == a.tocsr().nnz
    assert_allclose(slope.data, x[a.tocsr().indices])
    assert_allclose(pa.jvp(lambda a: a @ x, (a,), (2 * a,))[1], 2 * A @ x)
    assert_allclose(dense(sparse.csr_array(B) - a + (a + sparse.csr_array(B))), 2 * B.toarray(), atol=1e-12)
    assert_allclose(dense(a @ sparse.csr_array(B).T), (A @ B.T).toarray())


@pytest.mark.parametrize("kind", [scipy_sparse.csr_array, scipy_sparse.coo_matrix])
def test_a_function_may_close_over_a_matrix_of_scipy(kind):
    a = kind(A.copy())
    function = pa.jit(pa.grad(lambda x, y: y @ (x[0] * a) @ x + pnp.sum(a @ x) + pnp.sum((a / x[1]).dot(x))))
    dense_function = pa.grad(lambda x, y, a: y @ (x[0] * a) @ x + pnp.sum(a @ x) + pnp.sum((a / x[1]).dot(x)))
    for _ in range(2):
        assert_allclose(function(X[0], X[:, 0]), dense_function(X[0], X[:, 0], a.toarray()))
        a.data *= 2
    assert_allclose(dense(pa.jit(lambda x: a * x)(X[0])), dense(a * X[0]))


def test_a_change_in_a_matrix_that_is_closed_over_is_seen():
    a = sparse.csr_array(A)
    total = pa.jit(lambda x: pnp.sum(a @ x))
    first = total(X[0])
    a.data *= 2
    assert_allclose(total(X[0]), 2 * first)
    a.data[:] = A.data
    assert_allclose(total(X[0]), first)
    a = sparse.csr_array(B)
    assert_allclose(total(X[0]), np.sum(B @ X[0]))
    with pytest.raises((TypeError, ValueError)):
        a.indices[0] = 99


def test_objects_and_optimisers_see_only_the_data():
    class Layer:
        def __init__(self, weights):
            self.weights = weights

    slope = pa.jit(pa.grad(lambda layer: pnp.sum(layer.weights @ X[0])))(Layer(sparse.csr_array(A)))
    stepped = pa.tree.map(pnp.subtract, sparse.csr_array(A), slope.weights)
    assert_allclose(stepped.data, A.data - X[0][A.indices])
    assert_array_equal(stepped.indices, A.indices)
    assert pa.grad(lambda x: (x, A), has_aux=True)(1.0)[1] is A
    assert_allclose(pa.jit(pa.grad(lambda x, layer: pnp.sum(layer.weights @ x)))(X[0], Layer(A)), A.sum(0))
    with pytest.raises(ValueError):
        pa.tree.map(pnp.add, sparse.csr_array(A), sparse.csr_array(B))


def test_vmap():
    a, datas = sparse.csr_array(A), np.stack([A.data, A.data**2, -A.data])
    matrices = np.stack([with_data(A, data).toarray() for data in datas])
    assert_allclose(pa.vmap(lambda x: a @ x)(X), X @ A.T)
    assert_allclose(pa.vmap(lambda a, y: y @ a, (None, 1))(A, X), X.T @ A)
    stack = pa.vmap(lambda data: with_data(A, data))(datas)
    assert_allclose(pa.jit(pa.vmap(lambda a, x: a @ x))(stack, X[:3]), np.einsum("bij,bj->bi", matrices, X[:3]))
    assert_allclose(
        pa.vmap(lambda a: (a.T @ a + a.T @ B).sum())(stack), (matrices.mT @ (matrices + B.toarray())).sum((1, 2))
    )
    assert_allclose(pa.vmap(pa.grad(lambda a: pnp.sum(a @ X[0])))(stack).data[2], X[0][A.indices])
    with pytest.raises(pa.ShapeError, match="stack"):
        stack @ X[0]
    places = np.random.default_rng(0).integers(0, 4, (3, 2, 9))
    squares = lambda s, at: (s.csr_array((np.ones(9), (at[0], at[1])), shape=(4, 4)) ** 2).sum()
    assert pa.vmap(lambda at: squares(sparse, at))(places).tolist() == [squares(scipy_sparse, at) for at in places]


def test_loops_and_branches_carry_matrices():
    def run(a, x, as_matrix):
        def step(carry, scale):
            a, x = carry
            a = lax.cond(scale > 0, lambda a: a * scale, lambda a: a - 0.5 * a, a)
            return (a, pnp.tanh(a.T @ (a @ x))), a.sum()

        (a, x), sums = lax.scan(step, (as_matrix(a), x), pnp.array([0.5, -1.0, 0.25]))
        return pnp.sum(lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] / 2), (0, a))[1] @ x) + sums.sum()

    value, slope = pa.jit(pa.value_and_grad(lambda a: run(a, X[0], lambda a: a)))(A)
    wanted = pa.value_and_grad(lambda data: run(with_data(A, data), X[0], dense))(A.data)
    assert_allclose(value, wanted[0])
    assert_allclose(slope.data, wanted[1])


@pytest.mark.sampled(3, seed="method")
@pytest.mark.parametrize("method", [iterative.cg, iterative.bicgstab, iterative.gmres])
def test_iterative_solvers_take_matrices(method):
    a, b = A.T @ A + scipy_sparse.eye_array(5), X[0]
    x, inverse = np.linalg.solve(a.toarray(), b), scipy_sparse.diags_array(1 / a.diagonal())
    value, slope = pa.value_and_grad(lambda a: b @ method(a, b, tol=1e-12, M=inverse)[0])(a)
    assert_allclose(value, b @ x)
    assert_allclose(slope.toarray(), -np.outer(x, x) * (a.toarray() != 0), atol=1e-10)


def test_a_zero_of_the_derivative_stays_zero_beside_an_infinity():
    first = lambda x: (sparse.eye_array(2) @ pnp.sqrt(x))[0]
    assert (
        pa.jit(pa.grad(first))(np.array([4.0, 0.0])).tolist()
        == pa.grad(first)(np.array([4.0, 0.0])).tolist()
        == [0.25, 0]
    )


FAULTS = {
    "an entry is in column 3, but there are 3 columns": ([0, 3], [0, 1, 2]),
    "an entry is in column -1": ([-1, 0], [0, 1, 2]),
    "an entry is in column 2147483647": ([2**40, 0], [0, 1, 2]),
    "indptr must start at 0": ([0, 1], [1, 1, 2]),
    "indptr ends at 1000000000, but there are 2 entries": ([0, 1], [0, 1, 10**9]),
    "indptr must not decrease": ([0, 1], [0, 10**9, 2]),
}


def test_parts_that_do_not_fit_raise_even_if_indices_are_not_checked():
    uses = lambda a: (a @ pnp.ones(3), pnp.ones(2) @ a, a.toarray())
    built = lambda indices, indptr: uses(sparse.csr_array((pnp.ones(2), indices, indptr), shape=(2, 3)))
    pa.config.update("check_indices", False)
    try:
        compiled = pa.jit(built)
        for message, parts in FAULTS.items():
            for function in built, compiled:
                with pytest.raises(ValueError, match=message):
                    function(*map(np.array, parts))
    finally:
        pa.config.update("check_indices", True)


def test_bad_leaves_and_bad_matrices_of_scipy_raise():
    product = pa.jit(lambda a: a @ pnp.ones(3))
    going_on = pa.jit(checkify.checkify(product, checkify.all_checks))
    for message, (indices, indptr) in FAULTS.items():
        theirs = scipy_sparse.csr_array(np.eye(2, 3))
        theirs.indices, theirs.indptr = np.array(indices), np.array(indptr)
        for function in product, sparse.csr_array, pa.grad(lambda a: a.sum()):
            with pytest.raises(ValueError, match=message):
                function(theirs)
        with pytest.raises(ValueError):
            going_on(theirs)[0].throw()
    shorter = pa.tree.map(lambda data: data[1:], sparse.csr_array(np.eye(2, 3)))
    for function in product, lambda a: a.toarray():
        with pytest.raises(pa.ShapeError, match="there are 2 indices, but data is"):
            function(shorter)
    by_columns = scipy_sparse.csc_array(np.eye(2, 3))
    by_columns.indices[0] = 10**9
    with pytest.raises(ValueError, match="indices"):
        product(by_columns)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda a: sparse.csr_array(([1.0], ([2], [0])), shape=(2, 2)), IndexError, "in row 2, but there are 2 rows"),
        (lambda a: sparse.csr_array(([1.0], ([0.5], [0]))), pa.ShapeError, "vector of integers"),
        (lambda a: sparse.csr_array(([1.0], ([0, 1], [0]))), pa.ShapeError, "2 rows for the entries, but 1"),
        (lambda a: sparse.csr_array(([1.0], [0], [0, 1]), shape=(2, 2)), pa.ShapeError, "2 rows need 3"),
        (lambda a: sparse.csr_array((1, 2**31)), OverflowError, "at most 2,147,483,647"),
        (lambda a: sparse.csr_array(a, shape=(5, 7)), pa.ShapeError, "has shape"),
        (lambda a: sparse.csr_array(np.ones(3)), pa.ShapeError, "two dimensions"),
        (lambda a: a @ np.ones(7), pa.ShapeError, "cannot multiply"),
        (lambda a: a @ a, pa.ShapeError, "cannot multiply"),
        (lambda a: a + a.T, pa.ShapeError, "differ"),
        (lambda a: a * np.ones(7), pa.ShapeError, "does not broadcast"),
        (lambda a: a + 1, NotImplementedError, "would fill"),
        (lambda a: a**0, ValueError, "would fill"),
        (lambda a: a == a, TypeError, "would fill"),
        (lambda a: a[7, 0], IndexError, "out of bounds"),
        (lambda a: sparse.diags_array([[1, 2]], offsets=[0], shape=(3, 3)), pa.ShapeError, "too short"),
        (lambda a: sparse.solve(a, np.ones(7)), pa.ShapeError, "square"),
        (lambda a: pnp.sum(a), TypeError, "got a csr_array"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(sparse.csr_array(A))


def test_pickles_and_copies():
    a = sparse.csr_array(A).T
    for other in pickle.loads(pickle.dumps(a)), copy.copy(a), copy.deepcopy(a), a.copy():
        assert_array_equal(other.toarray(), A.T.toarray())
        other.data[0] = 99
    assert_array_equal(a.toarray(), A.T.toarray())
    assert b"polyad.sparse.matrices" not in pickle.dumps(a)


def test_a_matrix_of_scipy_is_accepted_before_polyad_has_imported_its_own():
    program = (
        "import sys, polyad as pa; assert 'scipy.sparse' not in sys.modules; from scipy.sparse import eye_array;"
        "assert pa.grad(lambda a: a.sum())(eye_array(2)).nnz == 2"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
