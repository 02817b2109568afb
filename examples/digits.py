"""Classify handwritten digits with one Gaussian mixture per class, fitted by SciPy's L-BFGS.

The classes differ in size, and one compiled gradient serves them all.
"""

import time

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import polyad as pa
import polyad.numpy as pnp

COMPONENTS = 5
LEAST_VARIANCE = 0.03  # Some pixels are blank in every image of a class.


def logsumexp(x):
    largest = x.max(axis=-1)
    return largest + pnp.log(pnp.exp(x - largest[..., None]).sum(axis=-1))


def log_density(w, images):
    """The log density of each image, up to a constant, under a mixture with diagonal covariances."""
    logits = w[:COMPONENTS]
    means, log_variances = w[COMPONENTS:].reshape(2, COMPONENTS, -1)
    variances = LEAST_VARIANCE + pnp.exp(log_variances)
    distances = ((images[:, None, :] - means) ** 2 / variances).sum(axis=-1)
    return logsumexp(logits - (distances + pnp.log(variances).sum(axis=-1)) / 2) - logsumexp(logits)


def loss(w, images):
    return -log_density(w, images).mean()


def initial_guess(images, rng):
    means = rng.choice(images, COMPONENTS, replace=False).ravel()
    return np.concatenate([np.zeros(COMPONENTS), means, np.full(means.size, -3.0)])


def gradient_error(objective, w, images, h=1e-5):
    """The gradient's relative distance from central differences."""
    steps = h * np.eye(len(w))
    differences = np.array([objective(w + s, images)[0] - objective(w - s, images)[0] for s in steps]) / (2 * h)
    return np.linalg.norm(objective(w, images)[1] - differences) / np.linalg.norm(differences)


def main():
    from sklearn.datasets import load_digits  # Here, so that the model can be imported without it.
    from sklearn.model_selection import train_test_split

    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(images / 16, labels, random_state=0)
    classes = [train[train_labels == digit] for digit in range(10)]
    rng = np.random.default_rng(0)

    start = time.perf_counter()
    objective = pa.jit(pa.value_and_grad(loss), shapes=("(_,)", "(n, 64)"))
    with threadpool_limits(1, "blas"):  # L-BFGS's products are tiny, and on a busy machine its threads mostly wait.
        fits = [minimize(objective, initial_guess(x, rng), args=(x,), jac=True, method="L-BFGS-B") for x in classes]
    seconds = time.perf_counter() - start

    error = gradient_error(objective, initial_guess(classes[0], rng), classes[0])
    predicted = np.argmax([log_density(fit.x, test) for fit in fits], axis=0)
    print(f"class sizes:        {', '.join(str(len(x)) for x in classes)}")
    print(f"traces:             {objective.stats().traces}")
    print(f"compiles:           {objective.stats().compiles} (0 when the code is in the disk cache)")
    print(f"gradient error:     {error:.1e} against finite differences")
    print(f"held-out accuracy:  {np.mean(predicted == test_labels):.1%} of {len(test)} images")
    print(f"time:               {seconds:.2f} s for {sum(fit.nfev for fit in fits)} gradients, compile included")


if __name__ == "__main__":
    main()
