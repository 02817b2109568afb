"""Inverse kinematics of a chain of rigid links for a batch of poses, with a Python loop over the joints."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp


def rotation(axis, angle):
    x, y, z = axis
    cross = pnp.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return pnp.eye(3) + pnp.sin(angle) * cross + (1 - pnp.cos(angle)) * cross @ cross


def cost(angles, target, axes, links, masses):
    """The distance of the hand from its target, and the potential energy."""
    frame, energy = pnp.eye(4), 0.0
    for angle, axis, link, mass in zip(angles, axes, links, masses, strict=True):
        frame = frame @ pnp.eye(4).at[:3, :3].set(rotation(axis, angle)).at[:3, 3].set(link)
        energy += 9.81 * mass * frame[2, 3]
    return pnp.sum((frame[:3, 3] - target) ** 2) + 0.01 * energy


def loss(angles, targets, *robot):
    return pa.vmap(lambda angles, target: cost(angles, target, *robot))(angles, targets).mean()


derivative = pa.value_and_grad(loss)


def inputs(rng, joints, poses):
    axes, links = rng.normal(0, 0.2, (2, joints, 3))
    robot = axes / np.linalg.norm(axes, axis=1, keepdims=True), links, rng.uniform(1, 2, joints)
    return rng.normal(size=(poses, joints)), rng.normal(size=(poses, 3)), *robot
