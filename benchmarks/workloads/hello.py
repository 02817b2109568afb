"""The derivative of a square: all overhead."""

import polyad as pa


def objective(x):
    return x * x


derivative = pa.grad(objective)


def inputs(rng):
    return (rng.random(()),)
