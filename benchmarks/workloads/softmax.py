"""The cross-entropy of a softmax, with respect to the logits."""

import polyad as pa

from .common import cross_entropy

objective = cross_entropy
derivative = pa.grad(objective)


def inputs(rng, n, classes):
    return rng.normal(size=(n, classes)), rng.integers(0, classes, n)
