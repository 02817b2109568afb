"""The objective of the demo, on as many images as it has in one class."""

import polyad as pa

from ...examples.digits import initial_guess, loss

objective = loss
derivative = pa.grad(objective)


def inputs(rng, n):
    images = rng.random((n, 64))
    return initial_guess(images, rng), images
