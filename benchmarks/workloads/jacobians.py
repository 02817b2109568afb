"""The 3 by 6 Jacobian of a robot arm's tip, for many poses."""

import polyad as pa
import polyad.numpy as pnp


def tip(angles, lengths):
    """The first joint turns the plane in which the others bend."""
    pitches = pnp.cumsum(angles[1:])
    reach, height = pnp.sum(lengths * pnp.cos(pitches)), pnp.sum(lengths * pnp.sin(pitches))
    return pnp.stack([reach * pnp.cos(angles[0]), reach * pnp.sin(angles[0]), height])


objective = pa.vmap(tip, in_axes=(0, None))
derivative = pa.vmap(pa.jacfwd(tip), in_axes=(0, None))


def inputs(rng, n):
    return rng.normal(size=(n, 6)), rng.random(5)
