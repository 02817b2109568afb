"""Gradient descent with an adaptive step, whose number of steps depends on the data."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

GRADIENTS = {"f": pa.jacfwd, "r": pa.grad}
TOLERANCE = 1e-5


def argmin(f, start, mode):
    gradient = GRADIENTS[mode](f)

    def unfinished(state):
        x, _, slope, rate, _ = state
        return (pnp.linalg.norm(slope) > TOLERANCE) & (pnp.linalg.norm(x - rate * slope - x) > TOLERANCE)

    def step(state):
        x, value, slope, rate, streak = state
        trial = x - rate * slope
        trial_value = f(trial)

        def accept():
            new_rate = pnp.where(streak == 9, 2 * rate, rate)
            return trial, trial_value, gradient(trial), new_rate, (streak + 1) % 10

        return lax.cond(trial_value < value, accept, lambda: (x, value, slope, rate / 2, 0))

    return lax.while_loop(unfinished, step, (start, f(start), gradient(start), 1e-5, 0))[0]


def argmax(f, start, mode):
    return argmin(lambda x: -f(x), start, mode)
