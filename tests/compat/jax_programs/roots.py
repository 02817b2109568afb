"""lineax and optimistix: solves and their implicit derivatives, against NumPy."""

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import optimistix
from lengths import lengths

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
a, b = rng.normal(size=(5, 5)), rng.normal(size=(3, 5))
a = a @ a.T + np.eye(5)
operator = lineax.MatrixLinearOperator(jnp.asarray(a), lineax.positive_semidefinite_tag)

for solver in lineax.LU(), lineax.QR(), lineax.CG(rtol=1e-12, atol=1e-12):
    solve = lambda b, solver=solver: lineax.linear_solve(operator, b, solver).value
    np.testing.assert_allclose(jax.vmap(solve)(b), np.linalg.solve(a, b.T).T, atol=1e-9)
    np.testing.assert_allclose(jax.jacrev(solve)(b[0]), np.linalg.inv(a), atol=1e-9)


def cube_root(x):
    return optimistix.root_find(lambda y, x: y**3 - x, optimistix.Newton(1e-12, 1e-12), 1.0, x).value


x = np.array([1.0, 8.0, 1000.0])
np.testing.assert_allclose(jax.vmap(jax.value_and_grad(cube_root))(x), [np.cbrt(x), np.cbrt(x) / (3 * x)], rtol=1e-9)


@jax.jit
def fit(x, y):
    solver = optimistix.LevenbergMarquardt(1e-10, 1e-10)
    return optimistix.least_squares(lambda p, _: p[0] * x + p[1] - y, solver, jnp.zeros(2)).value


for n in lengths():
    x, y = rng.normal(size=(2, n))
    np.testing.assert_allclose(fit(x, y), np.polyfit(x, y, 1), atol=1e-7)
