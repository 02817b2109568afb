"""What several workloads share."""

import polyad.numpy as pnp
from polyad import lax


def logsumexp(x, axis=-1):
    shift = lax.stop_gradient(pnp.max(x, axis=axis, keepdims=True))
    return pnp.squeeze(shift, axis) + pnp.log(pnp.sum(pnp.exp(x - shift), axis=axis))


def cross_entropy(logits, labels):
    chosen = pnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
    return pnp.mean(logsumexp(logits) - chosen)


def rotate(axis_angle, v, least=0.0):
    """Rodrigues' formula for the vectors along the last axis of `v`, and whether the angle exceeds `least`."""
    squared = pnp.sum(axis_angle**2)
    turns = squared > least**2
    angle = pnp.sqrt(pnp.where(turns, squared, 1.0))
    axis, cos, sin = axis_angle / angle, pnp.cos(angle), pnp.sin(angle)
    return v * cos + pnp.cross(axis, v) * sin + axis * (v @ axis)[..., None] * (1 - cos), turns
