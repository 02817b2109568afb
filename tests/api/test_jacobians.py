"""`jacfwd`, `jacrev`, `hessian` and `linear_transpose`, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

X, W = np.array([0.5, -1.0, 2.0]), np.arange(6.0).reshape(2, 3)
modes = pytest.mark.parametrize("jacobian", [pa.jacfwd, pa.jacrev])


@modes
def test_blocks_are_nested_result_first(jacobian):
    f = lambda p, k, x: ({"y": k * p["w"] @ x, "s": pnp.sin(x).sum()}, {"k": k})
    g = jacobian(f, (0, 2), has_aux=True)
    for run in (g, pa.jit(g)):
        blocks, aux = run({"w": W}, 2, X)
        assert_allclose(blocks["y"][0]["w"], 2 * np.einsum("ij,k->ijk", np.eye(2), X))
        assert_allclose(blocks["y"][1], 2 * W)
        assert_allclose(blocks["s"][0]["w"], np.zeros((2, 3)))
        assert_allclose(blocks["s"][1], np.cos(X))
        assert aux == {"k": 2}


@pytest.mark.parametrize("shapes", [None, ("(n,)",)])
def test_one_trace_serves_every_size(shapes):
    f = lambda x: x * x.sum()
    g = pa.jit(lambda x: (pa.jacfwd(f)(x), pa.jacobian(f)(x), pa.hessian(lambda x: x @ f(x))(x)), shapes=shapes)
    for n in (2, 3, 5, 1, 0):
        x = np.arange(float(n))
        first = x.sum() * np.eye(n) + x[:, None]
        assert_allclose(g(x), [first, first, 2 * (first + x)])


@modes
def test_dtypes(jacobian):
    assert jacobian(pnp.sin)(X.astype(np.float32)).dtype == np.float32
    assert_allclose(jacobian(pnp.exp, holomorphic=True)(X * 1j), np.diag(np.exp(X * 1j)))
    with pytest.raises(TypeError, match="Only floats"):
        jacobian(pnp.sin)(np.arange(3))
    with pytest.raises(TypeError, match="holomorphic"):
        jacobian(pnp.exp)(X * 1j)


def test_complex_on_one_side():
    assert_allclose(pa.jacfwd(lambda x: x * 2j)(X), 2j * np.eye(3))
    assert_allclose(pa.jacrev(lambda z: z.real + 2 * z.imag)(X + 0j), (1 - 2j) * np.eye(3))


def test_hessian_with_aux_and_stop_gradient():
    hessian, aux = pa.hessian(lambda x: ((x**2 * lax.stop_gradient(x)).sum(), x + 1), has_aux=True)(X)
    assert_allclose(hessian, np.diag(2 * X))
    assert_allclose(aux, X + 1)


LINEAR = {
    "product": lambda x: W @ x / 3,
    "views": lambda x: pnp.concatenate([x[::-1], x[np.array([0, 0])], pnp.zeros(1)]),
    "where": lambda x: pnp.where(X > 0, x, 0) - x.sum(),
    "scan": lambda x: lax.scan(lambda c, x: (2 * c + x, c), 0.0, x)[1],
    "jit": pa.jit(pnp.cumsum),
    "zero": lambda x: pnp.zeros(2),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_transpose(name):
    matrix = np.array([LINEAR[name](pnp.asarray(unit)) for unit in np.eye(3)])
    y = np.arange(1.0, matrix.shape[1] + 1)
    transposed = pa.linear_transpose(LINEAR[name], pa.ShapeDtypeStruct((3,), float))
    assert_allclose([transposed(y)[0], pa.jit(transposed)(y)[0]], [matrix @ y] * 2)
    assert_allclose(pa.linear_transpose(transposed, y)((X,))[0], X @ matrix)


@pytest.mark.parametrize("f", [pnp.sin, abs, lambda x: x * x, lambda x: x + 1, lambda x: x * (x > 0)])
def test_linear_transpose_refuses_other_functions(f):
    with pytest.raises(TypeError, match="not linear"):
        pa.linear_transpose(f, X)(X)
