"""The squared error of a polynomial against the sign function, on n points."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (1,)


def objective(x, n):
    t = (2 * pnp.arange(n) - (n - 1)) / (n - 1)

    def add_term(carry, coefficient):
        total, power = carry
        return (total + coefficient * power, power * t), None

    (polynomial, _), _ = lax.scan(add_term, (pnp.zeros(n), pnp.ones(n)), x)
    return pnp.sum((pnp.sign(t) - polynomial) ** 2) / 2


derivative = pa.grad(objective)


def inputs(rng, m, n):
    return rng.random(m), n
