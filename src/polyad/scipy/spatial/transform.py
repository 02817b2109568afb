"""Rotations in three dimensions, and interpolation between them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.numpy.arguments import dims, forbid, require_at_least, require_vector
from polyad.numpy.creation import common
from polyad.scipy.implicit import root_of
from polyad.scipy.spatial import quaternions
from polyad.shapes.errors import ShapeError
from polyad.tree_util import register_pytree_node

__all__ = ["Rotation", "Slerp"]


def _reals(who: str, given: Any, *last: int) -> Array:
    (x,) = common(given, inexact=True)
    if pnp.iscomplexobj(x):
        raise TypeError(f"{who} takes real numbers, not {x.dtype}")
    if last and x.shape[-len(last) :] != last:
        raise ShapeError(f"{who} takes an array whose shape ends in {last}, but got {dims(x)}")
    return x


def _axes(seq: str, least: int) -> list[int]:
    well_formed = re.fullmatch(f"[xyz]{{{least},3}}|[XYZ]{{{least},3}}", seq)
    if not well_formed or any(a == b for a, b in itertools.pairwise(seq)):
        count = "3" if least == 3 else "1 to 3"
        raise ValueError(f"a sequence of axes is {count} of 'xyz' or of 'XYZ', none twice in a row, not {seq!r}")
    return ["xyz".index(axis) for axis in seq.lower()]


@with_boundaries
class Rotation:
    """One rotation, or an array of them. It is a tree whose one leaf, `quat`, holds unit quaternions (x, y, z, w).

    Make one with a `from_` method. `p * q` is `q` followed by `p`.
    """

    def __init__(self, quat: Array) -> None:
        self.quat = quat

    def __repr__(self) -> str:
        return f"Rotation(quat={self.quat!r})"

    @classmethod
    def from_quat(cls, quat: Any) -> Rotation:
        """From quaternions (x, y, z, w) of any length but zero."""
        return cls(quaternions.unit(_reals("from_quat", quat, 4)))

    @classmethod
    def from_rotvec(cls, rotvec: Any, degrees: bool = False) -> Rotation:
        """From vectors along the axis, as long as the angle."""
        v = _reals("from_rotvec", rotvec, 3)
        return cls(quaternions.from_rotvec(pnp.deg2rad(v) if degrees else v))

    @classmethod
    def from_matrix(cls, matrix: Any) -> Rotation:
        """From orthogonal matrices of determinant 1, which is not checked."""
        return cls(quaternions.from_matrix(_reals("from_matrix", matrix, 3, 3)))

    @classmethod
    def from_mrp(cls, mrp: Any) -> Rotation:
        """From modified Rodrigues parameters: vectors along the axis, of length `tan(angle / 4)`."""
        return cls(quaternions.from_mrp(_reals("from_mrp", mrp, 3)))

    @classmethod
    def from_euler(cls, seq: str, angles: Any, degrees: bool = False) -> Rotation:
        """From turns about fixed axes, such as "xyz", or about axes that turn along, such as "XYZ"."""
        axes = _axes(seq, 1)
        turns = _reals("from_euler", pnp.atleast_1d(pnp.asarray(angles)), len(axes))
        return cls(quaternions.from_euler(axes, pnp.deg2rad(turns) if degrees else turns, seq.isupper()))

    @classmethod
    def identity(cls, num: int | None = None, dtype: Any = float) -> Rotation:
        """The rotation that moves nothing, or `num` of them."""
        return cls(pnp.broadcast_to(pnp.asarray([0, 0, 0, 1], dtype), (4,) if num is None else (num, 4)))

    @classmethod
    def concatenate(cls, rotations: Sequence[Rotation]) -> Rotation:
        """All the rotations in one array of them."""
        return cls(pnp.concatenate([pnp.atleast_2d(rotation.quat) for rotation in rotations]))

    @property
    def single(self) -> bool:
        """Whether this is one rotation, and no array of them."""
        return self.quat.ndim == 1

    def _several(self) -> Array:
        if self.single:
            raise TypeError("a single rotation has no length and cannot be indexed")
        return self.quat

    def __len__(self) -> int:
        return len(self._several())

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Rotation]:
        return map(Rotation, self._several())

    def __getitem__(self, indexer: Any) -> Rotation:
        parts = indexer if isinstance(indexer, tuple) else (indexer,)
        return Rotation(self._several()[(*parts, slice(None))])

    def __mul__(self, other: Rotation) -> Rotation:
        if not isinstance(other, Rotation):
            return NotImplemented
        return Rotation(quaternions.unit(quaternions.multiply(self.quat, other.quat)))

    def inv(self) -> Rotation:
        """The rotation that undoes this one."""
        return Rotation(quaternions.conjugate(self.quat))

    def apply(self, vectors: Any, inverse: bool = False) -> Array:
        """The vectors, rotated. Their leading axes broadcast with those of the rotations."""
        matrix = (self.inv() if inverse else self).as_matrix()
        return pnp.sum(matrix * _reals("apply", vectors, 3)[..., None, :], -1)

    def as_quat(self, canonical: bool = False, scalar_first: bool = False) -> Array:
        """Unit quaternions. The `canonical` one of q and -q has a positive w."""
        q = quaternions.canonical(self.quat) if canonical else pnp.copy(self.quat)
        return pnp.roll(q, 1, -1) if scalar_first else q

    def as_rotvec(self, degrees: bool = False) -> Array:
        """Vectors along the axis, as long as the angle, which is at most half a turn."""
        v = quaternions.to_rotvec(self.quat)
        return pnp.rad2deg(v) if degrees else v

    def as_matrix(self) -> Array:
        """The matrices that rotate a column."""
        return quaternions.to_matrix(self.quat)

    def as_mrp(self) -> Array:
        """Modified Rodrigues parameters, of length at most 1."""
        return quaternions.to_mrp(self.quat)

    def as_euler(self, seq: str, degrees: bool = False) -> Array:
        """Three angles for `from_euler`. In gimbal lock the last is zero."""
        angles = quaternions.to_euler(_axes(seq, 3), self.quat, seq.isupper())
        return pnp.rad2deg(angles) if degrees else angles

    def magnitude(self) -> Array:
        """The angle, in radians. At zero its slope is zero."""
        return 2 * pnp.arctan2(pnp.linalg.norm(self.quat[..., :3], axis=-1), abs(self.quat[..., 3]))

    def mean(self, weights: Any = None) -> Rotation:
        """The rotation whose matrix has the least weighted sum of squared distances to those of these."""
        q = self.quat.reshape(-1, 4)
        require_at_least(dims(q)[0], 1, "the mean of no rotations is undefined")
        given = pnp.ones(self.quat.shape[:-1], q.dtype) if weights is None else _reals("mean", weights)
        if given.shape != self.quat.shape[:-1]:
            raise ShapeError(f"mean: weights of shape {dims(given)} do not fit rotations of {dims(self.quat)[:-1]}")
        forbid(given < 0, ValueError, "mean: a weight is negative")
        moments = (q.T * (given / pnp.sum(given)).ravel()) @ q

        def dominant(_: Array) -> Array:
            values, vectors = pnp.linalg.eigh(moments)
            return pnp.sqrt(values[-1]) * vectors[:, -1]

        # The derivative of `eigh` would divide by the gaps between the other eigenvalues, which are often zero.
        found = root_of(lambda v: moments @ v - (v @ v) * v, pnp.zeros(4, moments.dtype), dominant)
        return Rotation(quaternions.canonical(quaternions.unit(found)))


register_pytree_node(Rotation, lambda rotation: ((rotation.quat,), None), lambda _, parts: Rotation(*parts))


@with_boundaries
class Slerp(NamedTuple):
    """A function of time that turns at a steady rate from each rotation to the next. Make one with `Slerp.init`.

    Before the first time and after the last, it goes on turning.
    """

    times: Array
    timedelta: Array
    rotations: Rotation
    rotvecs: Array

    @classmethod
    def init(cls, times: Any, rotations: Rotation) -> Slerp:
        """From rising times, and a rotation for each."""
        if not isinstance(rotations, Rotation):
            raise TypeError(f"Slerp takes a Rotation, not {type(rotations).__name__}")
        knots = _reals("Slerp", times)
        require_at_least(require_vector("Slerp", knots), 2, "Slerp needs at least two times")
        if rotations.quat.shape[:-1] != knots.shape:
            raise ShapeError(f"Slerp got times of shape {dims(knots)} and rotations of {dims(rotations.quat)[:-1]}")
        forbid(~(pnp.diff(knots) > 0), ValueError, "Slerp: the times must strictly rise")
        return cls(knots, pnp.diff(knots), rotations[:-1], (rotations[:-1].inv() * rotations[1:]).as_rotvec())

    def __call__(self, times: Any) -> Rotation:
        t = _reals("Slerp", times)
        piece = pnp.clip(pnp.searchsorted(self.times, t) - 1, 0, self.timedelta.shape[0] - 1)
        share = (t - self.times[piece]) / self.timedelta[piece]
        return self.rotations[piece] * Rotation.from_rotvec(self.rotvecs[piece] * share[..., None])
