"""A stack of LSTM layers with diagonal weights that predicts the bits of the next character."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def cell(weights, biases, hidden, memory, u):
    forget, remember, show, change = weights.reshape(4, -1) * pnp.stack([u, hidden, u, hidden]) + biases
    memory = memory * lax.logistic(forget) + lax.logistic(remember) * pnp.tanh(change)
    return lax.logistic(show) * pnp.tanh(memory), memory


def objective(main, extra, state, sequence):
    scale_in, scale_out, offset = extra

    def step(state, pair):
        bits, next_bits = pair
        u, new_state = scale_in * bits, []
        for j in range(0, len(main), 2):
            u, memory = cell(main[j], main[j + 1].reshape(4, -1), state[j], state[j + 1], u)
            new_state += [u, memory]
        y = scale_out * u + offset
        return pnp.stack(new_state), pnp.sum(next_bits * (y - pnp.log(2 + pnp.sum(pnp.exp(y)))))

    _, scores = lax.scan(step, state, (sequence[:-1], sequence[1:]))
    return -scores.sum() / sequence[1:].size


def derivative(main, extra, state, sequence):
    gradients = pa.grad(objective, argnums=(0, 1))(main, extra, state, sequence)
    return pnp.concatenate([gradient.ravel() for gradient in gradients])


def inputs(rng, layers, length, width=7):
    bits = rng.integers(0, 2, (length, width)).astype(float)
    return rng.random((2 * layers, 4 * width)), rng.random((3, width)), rng.random((2 * layers, width)), bits
