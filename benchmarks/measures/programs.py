"""The programs that the measures run, on either library."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def unrelated(x):
    """Touches the maths functions, products, loops and threads, for warming up."""

    def f(x):
        y = pnp.exp(-x) + pnp.log(x) + pnp.log1p(x) + pnp.sin(x) + pnp.cos(x) + pnp.tanh(x) + lax.logistic(x)
        return lax.scan(lambda total, row: (total + pnp.sum(row**2), None), x[0, 0], y @ y)[0]

    return pa.grad(f)(x)


def small(x, np=pnp):
    return np.sum(np.tanh(x) ** 2 + 0.5 * np.sin(x) * x)


def small_of_dict(arrays):
    return sum(pnp.sum(x * x) for x in arrays.values())


def recurrence(weights, state, inputs):
    def step(state, x):
        return pnp.tanh(weights * state + x), None

    return lax.scan(step, state, inputs)[0].sum()


def reading(x):
    return lax.fori_loop(0, x.shape[0], lambda i, total: 0.5 * total + x[i] ** 2, 0.0)


def writing(x):
    return lax.fori_loop(1, x.shape[0], lambda i, y: y.at[i].set(pnp.sin(y[i - 1]) + y[i]), x).sum()


def long_scan(weights, state, inputs, wrap):
    """Stretches of steps, each under `wrap`."""

    def stretch(state, inputs):
        return lax.scan(lambda state, x: (pnp.tanh(weights * state + x), None), state, inputs)

    return lax.scan(wrap(stretch), state, inputs)[0].sum()


def point_losses(w, x):
    """A robust regression of the last of four columns on the others."""
    return pnp.log1p((x[:, :3] @ w - x[:, 3]) ** 2)


def mean_loss(w, x):
    return point_losses(w, x).mean()


def padded_mean_loss(w, x, length):
    return pnp.where(pnp.arange(x.shape[0]) < length, point_losses(w, x), 0).sum() / length


def row_loss(w, row, inside=True):
    """A row's values, pooled by their softmax scores."""
    scores = pnp.where(inside, pnp.exp(pnp.tanh(w[0] * row + w[1])), 0)
    return (pnp.sum(scores * row) / pnp.sum(scores) - w[2]) ** 2


def ragged_loss(w, rows):
    return pa.vmap(lambda row: row_loss(w, row))(rows).sum()


def padded_rows_loss(w, rows, lengths):
    return pa.vmap(lambda row, length: row_loss(w, row, pnp.arange(len(row)) < length))(rows, lengths).sum()


def convolutional_layer(arrays):
    w, x = arrays
    y = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return pnp.sum(pnp.tanh(y) ** 2)


def bratu(u):
    """The five-point residual of Bratu's equation on a square grid."""
    side = int(u.shape[0] ** 0.5)
    grid = pnp.pad(u.reshape(side, side), 1)
    inner = grid[1:-1, 1:-1]
    neighbours = grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]
    return (neighbours - 4 * inner + 6 / (side + 1) ** 2 * pnp.exp(inner)).ravel()


def leapfrog(state, stiffness, steps, dt=1e-3):
    """A ring of pendulums, each tied to the next by a spring."""

    def step(_, state):
        q, p = state
        q = q + dt / 2 * p
        p = p + dt * (pnp.roll(q, 1) + pnp.roll(q, -1) - 2 * q - stiffness * pnp.sin(q))
        return q + dt / 2 * p, p

    return lax.fori_loop(0, steps, step, state)


def guarded(w, x):
    return pnp.where(x > 0, pnp.sqrt(x * w) * pnp.exp(-w * x), 0).sum()


def padded(weights, x):
    return pnp.where(x[:, :1] > 0, pnp.tanh(pnp.tanh(x @ weights[0]) @ weights[1]) ** 2, 0).sum()


def history(x, guard):
    """Each step writes one element. With `guard`, it does so through `where`, if its input is positive."""

    def step(i, h):
        written = h.at[i].set(pnp.sin(h[i - 1]) + x[i])
        return pnp.where(x[i] > 0, written, h) if guard else written

    return lax.fori_loop(1, len(x), step, pnp.zeros_like(x))


def oscillators(state, matrix, wrap, steps):
    """Each step is under `wrap`. The matrix couples them, and if it is None, each is tied to the next."""

    def step(state, matrix):
        q, p = state
        p = p - 0.01 * pnp.tanh(pnp.roll(q, 1) if matrix is None else matrix @ q)
        return q + 0.01 * p, p

    return lax.fori_loop(0, steps, lambda _, state: wrap(step)(state, matrix), state)[0].sum()


def products(w, x):
    return lax.fori_loop(0, 10, lambda _, x: w @ x, x)
