"""A Hessian-vector product of ridge logistic regression, forward over reverse."""

import polyad as pa
import polyad.numpy as pnp


def objective(w, x, y):
    return pnp.mean(pnp.logaddexp(0.0, -y * (x @ w))) + 0.01 * pnp.sum(w**2)


def derivative(w, direction, x, y):
    return pa.jvp(pa.grad(lambda w: objective(w, x, y)), (w,), (direction,))[1]


def inputs(rng, n, d):
    return *rng.normal(size=(2, d)) / d**0.5, rng.normal(size=(n, d)), rng.choice([-1.0, 1.0], n)
