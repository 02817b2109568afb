"""A new operator in index notation, with its gradient and Jacobian as formulas. It has no rules of its own.

The operator is a smooth morphological dilation: a sliding maximum of the signal plus a shape, with the maximum
softened to a log-sum-exp. The shape is then recovered from a dilated signal by gradient descent.
"""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import te


def dilate(x, shape):
    n, k = x.shape[0], shape.shape[0]
    return te.compute(n - k + 1, lambda i: pnp.log(te.sum(k, lambda j: pnp.exp(x[i + j] + shape[j]))))


def loss(shape, x, y):
    return pnp.mean((dilate(x, shape) - y) ** 2)


def main():
    rng = np.random.default_rng(0)
    x, truth = pnp.asarray(rng.normal(0, 2, 500)), pnp.asarray([-2.0, -0.5, 0.0, -0.3, -1.0])
    y = dilate(x, truth)

    print("The operator", te.formula(dilate, x, truth), sep="\n", end="\n\n")
    print("Its Jacobian in x", te.formula(te.jacobian(dilate), x, truth), sep="\n", end="\n\n")
    total = pa.grad(lambda x, shape: dilate(x, shape).sum())
    print("The gradient of its sum", te.formula(total, x, truth), sep="\n", end="\n\n")

    step = pa.jit(lambda shape: shape - 2 * pa.grad(loss)(shape, x, y))
    shape = pnp.zeros(5)
    for _ in range(500):
        shape = step(shape)
    print(f"error in the recovered shape: {float(abs(shape - truth).max()):.1e}")


if __name__ == "__main__":
    main()
