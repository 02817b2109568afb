"""Data-parallel training: each rank keeps a share of the handwritten digits, and all take the same steps.

    mpiexec -n 2 python examples/data_parallel.py

The data is the UCI set of E. Alpaydin and C. Kaynak, as scikit-learn ships it.
"""

import numpy as np
from sklearn.datasets import load_digits

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, nn


def scores(weights, images):
    return pnp.tanh(images @ weights["hidden"]) @ weights["output"]


def total_loss(weights, images, labels):
    return -pnp.take_along_axis(nn.log_softmax(scores(weights, images)), labels[:, None], axis=1).sum()


def step(weights, images, labels):
    """Shares may differ in length, so the ranks add up sums and counts."""
    own = pa.value_and_grad(total_loss)(weights, images, labels), pnp.asarray(labels.shape[0])
    (loss, gradient), count = lax.psum(own, "ranks")
    return pa.tree.map(lambda w, g: w - 0.5 * g / count, weights, gradient), loss / count


def main():
    pa.distributed.initialize()
    rank, ranks = pa.process_index(), pa.process_count()
    rng, (images, labels) = np.random.default_rng(0), load_digits(return_X_y=True)
    images, (test, train) = images / 16, np.split(rng.permutation(len(labels)), [396])
    weights = {"hidden": rng.normal(0, 0.1, (64, 32)), "output": rng.normal(0, 0.1, (32, 10))}

    share = train[None, rank::ranks]  # One replica on each rank.
    parallel_step = pa.pmap(step, "ranks", in_axes=(None, 0, 0), out_axes=None)
    for _ in range(300):
        weights, loss = parallel_step(weights, images[share], labels[share])

    if rank == 0:
        correct = scores(weights, images[test]).argmax(1) == labels[test]
        print(f"ranks: {ranks}\nloss: {float(loss):.6f}\nheld-out accuracy: {100 * float(correct.mean()):.1f}%")


if __name__ == "__main__":
    main()
