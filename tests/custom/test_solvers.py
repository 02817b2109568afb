"""`custom_root` and `custom_linear_solve`, with solvers that cannot be differentiated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.test_util import check_grads

A = np.array([[4.0, 1.0, -0.5], [0.3, 3.0, 1.0], [0.2, -1.0, 5.0]])
B = np.array([1.0, -2.0, 0.5])


def bisect(f, guess):
    """Its own derivative is zero."""

    def halve(_, bounds):
        middle = (bounds[0] + bounds[1]) / 2
        above = f(middle) > 0
        return pnp.where(above, bounds[0], middle), pnp.where(above, middle, bounds[1])

    return lax.fori_loop(0, 60, halve, (0 * guess, 10 + 0 * guess))[0]


def cube_root(a):
    return lax.custom_root(lambda x: x**3 - a, a, bisect, lambda g, y: y / g(pnp.ones_like(y)))


def test_scalar_root_to_third_order():
    def series(a):
        first = pa.grad(cube_root)
        return cube_root(a), first(a), pa.jacfwd(first)(a), pa.grad(pa.jacfwd(pa.jacfwd(cube_root)))(a)

    a = np.array([2.0, 27.0])
    expected = np.array([c * a ** (1 / 3 - k) for k, c in enumerate([1, 1 / 3, -2 / 9, 10 / 27])])
    assert_allclose(series(2.0), expected[:, 0])
    assert_allclose(pa.jit(pa.vmap(series))(a), expected)


@pytest.mark.parametrize("shapes", [None, ("(n,)",)])
def test_root_at_every_size(shapes):
    f = pa.jit(lambda a: cube_root(a).sum(), shapes=shapes)
    for n in (2, 3, 4):
        a = np.arange(1.0, n + 1)
        assert_allclose(pa.grad(f)(a), a ** (-2 / 3) / 3)


def dense(matvec, b):
    return pa.pure_callback(np.linalg.solve, b, pa.jacfwd(matvec)(b), b)


@pytest.mark.long
def test_tree_root_with_aux_and_a_linear_solve_for_its_tangent():
    def root(a, b):
        f = lambda s: {"x": a @ s["x"] + s["x"] ** 3 - b}

        def newton(f, s):
            flat = lambda x: f({"x": x})["x"]
            step = lambda _, x: x - dense(pa.linearize(flat, x)[1], flat(x))
            return {"x": lax.fori_loop(0, 8, step, s["x"])}, (8, b)

        def tangent_solve(g, y):
            return {"x": lax.custom_linear_solve(lambda x: g({"x": x})["x"], y["x"], dense, dense)}

        return lax.custom_root(f, {"x": pnp.zeros(3)}, newton, tangent_solve, has_aux=True)

    solution, (steps, _) = root(A, B)
    assert_allclose(A @ solution["x"] + solution["x"] ** 3, B)
    assert steps == 8
    check_grads(pa.jit(lambda a, b: root(a, b)[0]), (A, B), order=2)
    assert not pa.jacfwd(lambda b: root(A, b)[1][1])(B).any()


@pytest.mark.sampled(2, seed="symmetric")
@pytest.mark.parametrize("symmetric", [False, True])
def test_linear_solve(symmetric):
    def solve(a, b):
        a = a + a.T if symmetric else a
        return lax.custom_linear_solve(lambda x: a @ x, b, dense, None if symmetric else dense, symmetric)

    matrix = A + A.T if symmetric else A
    assert_allclose(solve(A, B), np.linalg.solve(matrix, B))
    assert_allclose(pa.linear_transpose(lambda b: solve(A, b), B)(B)[0], np.linalg.solve(matrix.T, B))
    assert_allclose(pa.jit(pa.jacrev(solve, 1))(A, B), np.linalg.inv(matrix))
    check_grads(pa.jit(solve), (A, B), order=2)
    batched = pa.vmap(solve, (0, None))
    assert_allclose(batched(np.stack([A, 2 * A]), B), np.linalg.solve(matrix, B) / [[1], [2]])
    check_grads(batched, (np.stack([A, 2 * A]), B), order=1)


def test_linear_solve_of_trees_with_aux():
    def solve(d, b):
        matvec = lambda x: (d * x[0], x[0] + x[1])
        forward = lambda _, b: ((b[0] / d, b[1] - b[0] / d), {"steps": 1})
        backward = lambda _, b: (((b[0] - b[1]) / d, b[1]), (0, 0))
        return lax.custom_linear_solve(matvec, (b, 2 * b), forward, backward, has_aux=True)

    assert solve(2.0, B)[1] == {"steps": 1}
    check_grads(lambda d, b: solve(d, b)[0], (2.0, B), order=2)


def test_mistakes():
    with pytest.raises(TypeError, match="needs transpose_solve"):
        pa.grad(lambda b: lax.custom_linear_solve(lambda x: 2 * x, b, lambda _, b: b / 2))(1.0)
    with pytest.raises(pa.ShapeError, match=r"matvec's result is float64\[2\].* b, which is float64\[3\]"):
        lax.custom_linear_solve(lambda x: x[1:], B, dense)
    with pytest.raises(TypeError, match="solve's result must have the structure of initial_guess"):
        lax.custom_root(pnp.sin, 1.0, lambda f, x: (x, 3), dense)
    with pytest.raises(TypeError, match="must return a pair"):
        lax.custom_root(pnp.sin, 1.0, lambda f, x: x, dense, has_aux=True)
