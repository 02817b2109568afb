"""The nonlinear Schroedinger equation on a line by split steps, with respect to the potential and the coupling."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (3,)


def loss(potential, coupling, psi, steps, dt=5e-3):
    k = 2 * pnp.pi * pnp.fft.fftfreq(len(psi), 20 / len(psi))
    kinetic = pnp.exp(-0.5j * dt * k**2)

    def step(psi, _):
        psi = psi * pnp.exp(-1j * dt * (potential + coupling * pnp.abs(psi) ** 2))
        return pnp.fft.ifft(kinetic * pnp.fft.fft(psi)), None

    psi, _ = lax.scan(step, psi, length=steps)
    return pnp.sum(pnp.abs(psi) ** 4)


derivative = pa.value_and_grad(loss, argnums=(0, 1))


def inputs(rng, n, steps):
    x = np.linspace(-10, 10, n, endpoint=False)
    return x**2 / 20, np.float64(1), np.exp(1j * x) / np.cosh(x), steps
