"""Ridge regression with jaxopt, and the derivative of its solution, against the closed form."""

import jax
import jax.numpy as jnp
import jaxopt
import numpy as np

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
a, b = rng.normal(size=(20, 4)), rng.normal(size=20)


def objective(w, penalty):
    return jnp.sum((a @ w - b) ** 2) + penalty * jnp.sum(w**2)


def total(penalty):
    return jaxopt.LBFGS(objective, tol=1e-9).run(jnp.zeros(4), penalty).params.sum()


inverse = np.linalg.inv(a.T @ a + 2 * np.eye(4))
w = inverse @ a.T @ b
np.testing.assert_allclose(jax.jit(jax.value_and_grad(total))(2.0), [w.sum(), -(inverse @ w).sum()], rtol=1e-4)
