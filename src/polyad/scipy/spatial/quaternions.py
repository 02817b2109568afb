"""Unit quaternions (x, y, z, w) along the last axis, to and from the other forms of a rotation.

Formulas in the length of a vector are smooth at zero, though the length is not. There they are series in its square.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.primitives.formulas import polynomial

# Below this square, the series are exact to rounding, and above it the closed forms have accurate slopes.
_SMALL, _TERMS = 0.01, 9
# A middle Euler angle this near its limit leaves only the sum or the difference of the other two defined.
_LOCKED = 1e-7


def _square(v: Array) -> Array:
    return pnp.sum(v * v, -1, keepdims=True)


def _series(x: Array, coefficients: Sequence[float]) -> Array:
    return Array(polynomial(x._value, coefficients))


def unit(q: Array) -> Array:
    return q / pnp.linalg.norm(q, axis=-1, keepdims=True)


def conjugate(q: Array) -> Array:
    return pnp.concatenate([-q[..., :3], q[..., 3:]], -1)


def multiply(p: Array, q: Array) -> Array:
    u, s, v, t = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    return pnp.concatenate([s * v + t * u + pnp.cross(u, v), s * t - pnp.sum(u * v, -1, keepdims=True)], -1)


def canonical(q: Array) -> Array:
    """Of q and -q, which are one rotation, that whose first non-zero of w, x, y and z is positive."""
    x, y, z, w = pnp.unstack(q, axis=-1)
    leading = functools.reduce(lambda first, other: pnp.where(abs(first) > 0, first, other), [w, x, y, z])
    return pnp.where(leading[..., None] < 0, -q, q)


def from_rotvec(v: Array) -> Array:
    square = _square(v) / 4
    small = square < _SMALL
    near, half = pnp.where(small, square, 0), pnp.sqrt(pnp.where(small, 1, square))
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(_TERMS + 3)]
    scale = pnp.where(small, _series(near, terms[1::2]), pnp.sin(half) / half)
    return pnp.concatenate([scale / 2 * v, pnp.where(small, _series(near, terms[::2]), pnp.cos(half))], -1)


def to_rotvec(q: Array) -> Array:
    q = canonical(q)
    v, w = q[..., :3], q[..., 3:]
    small = _square(v) < _SMALL * w * w
    sine, cosine = pnp.sqrt(pnp.where(small, 1, _square(v))), pnp.where(small, w, 1)
    near = _series(_square(v / cosine), [(-1) ** k / (2 * k + 1) for k in range(_TERMS)]) / cosine
    return 2 * pnp.where(small, near, pnp.arctan2(sine, w) / sine) * v


def from_mrp(p: Array) -> Array:
    return pnp.concatenate([2 * p, 1 - _square(p)], -1) / (1 + _square(p))


def to_mrp(q: Array) -> Array:
    q = pnp.where(q[..., 3:] < 0, -q, q)
    return q[..., :3] / (1 + q[..., 3:])


def from_matrix(m: Array) -> Array:
    """Sums of entries give four times the outer product of q with itself. Its largest row is the most accurate."""
    trace = (m[..., 0, 0] + m[..., 1, 1] + m[..., 2, 2])[..., None]
    axial = pnp.stack([m[..., j, i] - m[..., i, j] for i, j in ((1, 2), (2, 0), (0, 1))], -1)
    block = m + m.mT + (1 - trace[..., None]) * pnp.eye(3, dtype=m.dtype)
    last = pnp.concatenate([axial, 1 + trace], -1)
    outer = pnp.concatenate([pnp.concatenate([block, axial[..., None]], -1), last[..., None, :]], -2)
    largest = pnp.argmax(pnp.diagonal(outer, axis1=-2, axis2=-1), -1)
    return unit(pnp.take_along_axis(outer, largest[..., None, None], -2)[..., 0, :])


def to_matrix(q: Array) -> Array:
    x, y, z, w = pnp.unstack(q, axis=-1)
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z],
    ]
    return pnp.stack([pnp.stack(row, -1) for row in rows], -2)


def from_euler(axes: Sequence[int], angles: Array, intrinsic: bool) -> Array:
    def turn(axis: int, half: Array) -> Array:
        return pnp.stack([*(pnp.sin(half) if k == axis else pnp.zeros_like(half) for k in range(3)), pnp.cos(half)], -1)

    turns = [turn(axis, angles[..., k] / 2) for k, axis in enumerate(axes)]
    return functools.reduce(multiply, turns if intrinsic else turns[::-1])


def to_euler(axes: Sequence[int], q: Array, intrinsic: bool) -> Array:
    """For turns about i, j and i again, q is two plane vectors, at half the sum and half the difference of the outer
    angles. Their lengths give the middle one. Three different axes are that case after a quarter turn about j.
    """
    i, j, last = axes[::-1] if intrinsic else axes
    k, handed = 3 - i - j, 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], handed * q[..., k]
    if last != i:
        a, b, c, d = a - c, b + d, c + a, d - b
    along, across = (pnp.linalg.norm(pnp.stack(pair, -1), axis=-1) for pair in ((a, b), (c, d)))
    limit = max(_LOCKED, 4 * float(pnp.finfo(q.dtype).eps)) / 2
    only_sum, only_difference = across <= limit * along, along <= limit * across
    total = pnp.arctan2(b, pnp.where(only_difference, 1, a))
    difference = pnp.arctan2(d, pnp.where(only_sum, 1, c))
    side = 1 if intrinsic else -1  # In gimbal lock, the angle that is reported last is zero.
    total, difference = (
        pnp.where(only_difference, side * difference, total),
        pnp.where(only_sum, side * total, difference),
    )
    first, middle, third = total - difference, 2 * pnp.arctan2(across, along), total + difference
    if last != i:
        middle, third = middle - math.pi / 2, handed * third
    angles = pnp.stack([third, middle, first] if intrinsic else [first, middle, third], -1)
    return pnp.where(abs(angles) > math.pi, angles - 2 * math.pi * pnp.sign(angles), angles)
