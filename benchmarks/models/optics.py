"""Products of complex matrices: beams through phase masks and mixers, with respect to the phases and the mixers."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp


def loss(phases, mixers, field, target):
    for phase, mixer in zip(phases, mixers, strict=True):
        field = mixer @ (pnp.exp(1j * phase)[:, None] * field)
    return pnp.mean(pnp.abs(field.conj().T @ field - target) ** 2)


derivative = pa.value_and_grad(loss, argnums=(0, 1))


def inputs(rng, modes, masks):
    real, imaginary = rng.normal(0, (2 * modes) ** -0.5, (2, masks + 1, modes, modes))
    field, *mixers = real + 1j * imaginary
    return rng.uniform(0, 2 * np.pi, (masks, modes)), mixers, field, np.eye(modes)
