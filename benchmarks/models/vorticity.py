"""Navier-Stokes on a periodic square by the pseudo-spectral method, with respect to the first vorticity."""

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

STATIC = (2,)


def loss(start, target, steps, viscosity=1e-3, dt=1e-2):
    n = len(start)
    kx, ky = pnp.meshgrid(pnp.fft.fftfreq(n, 1 / n), pnp.fft.rfftfreq(n, 1 / n), indexing="ij")
    k2 = kx**2 + ky**2
    inverse = 1 / k2.at[0, 0].set(1)
    dealias = (abs(kx) < n / 3) & (ky < n / 3)
    damping = 0.5 * dt * viscosity * k2

    def step(w, _):
        stream = w * inverse
        u, v = pnp.fft.irfft2(1j * ky * stream), pnp.fft.irfft2(-1j * kx * stream)
        advection = pnp.fft.rfft2(u * pnp.fft.irfft2(1j * kx * w) + v * pnp.fft.irfft2(1j * ky * w))
        return ((1 - damping) * w - dt * dealias * advection) / (1 + damping), None

    end, _ = lax.scan(step, pnp.fft.rfft2(start), length=steps)
    return pnp.mean((pnp.fft.irfft2(end) - target) ** 2)


derivative = pa.value_and_grad(loss)


def inputs(rng, n, steps):
    return *rng.normal(size=(2, n, n)), steps
