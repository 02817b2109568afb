"""The log likelihood of a hidden Markov model, by the forward algorithm in log space."""

import polyad as pa
from polyad import lax

from .common import logsumexp


def objective(logits, symbols):
    initial, transition, emission = (
        logits[name] - logsumexp(logits[name])[..., None] for name in ("initial", "transition", "emission")
    )

    def step(belief, symbol):
        return logsumexp(belief[:, None] + transition, axis=0) + emission[:, symbol], None

    belief, _ = lax.scan(step, initial + emission[:, symbols[0]], symbols[1:])
    return logsumexp(belief)


derivative = pa.grad(objective)


def inputs(rng, states, alphabet, length):
    shapes = {"initial": states, "transition": (states, states), "emission": (states, alphabet)}
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}, rng.integers(0, alphabet, length)
