"""`minimize` on problems whose minima, and the derivatives of those, are known."""

import numpy as np
import pytest
import scipy.optimize

import polyad as pa
import polyad.numpy as pnp
from polyad.scipy.optimize import minimize


def rosenbrock(x):
    return pnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_every_size_takes_one_trace_and_about_scipys_work():
    run = pa.jit(lambda x: minimize(rosenbrock, x, method="BFGS", tol=1e-8), shapes=("n",))
    for n in (2, 5, 12):
        found = run(np.zeros(n))
        theirs = scipy.optimize.minimize(scipy.optimize.rosen, np.zeros(n), jac=scipy.optimize.rosen_der, tol=1e-8)
        assert found.success and found.status == 0 and found.nit <= found.nfev < 1.5 * theirs.nfev
        np.testing.assert_allclose(found.x, 1, atol=1e-7)
        assert np.abs(found.jac).max() <= 1e-8 and found.fun < 1e-15
    assert run.stats().traces == 1


def test_float32_and_a_list_of_integers(narrow):
    found = minimize(lambda x, y: 1000 + pnp.sum(pnp.cosh(x - y)), [0, 0], (np.array([1, -2]),), method="bfgs")
    assert found.success and found.x.dtype == np.float32
    np.testing.assert_allclose(found.x, [1, -2], atol=2e-5)


def test_derivatives_are_those_of_the_minimum():
    def solve(p, maxiter=100):
        """The minimum is at log(p), and is p - p log(p)."""
        options = {"gtol": 1e-12, "maxiter": maxiter}
        found = minimize(lambda x: pnp.sum(pnp.exp(x) - p * x), pnp.zeros(2), method="BFGS", options=options)
        return pnp.sum(found.x) + found.fun

    p = np.array([[0.5, 3.0], [1.0, 20.0]])
    slopes, curvatures = pa.jit(pa.vmap(lambda p: pa.jvp(pa.grad(solve), (p,), (pnp.ones(2),))))(p)
    np.testing.assert_allclose([slopes, curvatures], [1 / p - np.log(p), -1 / p**2 - 1 / p], rtol=1e-9)
    assert np.isnan(pa.grad(solve)(p[0], 1)).all()


def test_each_way_to_end():
    problems = [
        (lambda x: pnp.sum(50 * x - pnp.log(x)), 0),  # The first trial leaves the domain.
        (lambda x: 1e20 * pnp.sum(x**4), 1),
        (lambda x: pnp.sum(abs(x - 0.1234) + 0.01 * x), 3),
        (pnp.sum, 5),
        (lambda x: pnp.sum(pnp.log(-x)), -1),
    ]

    @pa.jit
    def run(k):
        chosen = lambda x: pa.lax.switch(k, [f for f, _ in problems], x)
        return minimize(chosen, [0.9], method="BFGS", options={"maxiter": 20, "gtol": 1e-9})

    assert [int(run(k).status) for k in range(5)] == [status for _, status in problems]
    assert abs(run(0).x[0] - 0.02) < 1e-7


def test_bad_input():
    with pytest.raises(ValueError, match="method is one of 'BFGS'"):
        minimize(rosenbrock, [0, 0], method="CG")
    with pytest.raises(ValueError, match="not 'steps'"):
        minimize(rosenbrock, [0, 0], method="BFGS", options={"steps": 3})
    with pytest.raises(pa.ShapeError, match="takes a vector"):
        minimize(rosenbrock, np.zeros((2, 2)), method="BFGS")
