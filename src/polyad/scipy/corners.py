"""Reading an array between its elements, as a weighted sum over the corners of the cell that a point is in."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad.core.array import Array


class Neighbour(NamedTuple):
    """Along one axis, an element beside each point. Where it is not `inside` the array, a filler takes its place."""

    position: Array
    weight: Array
    inside: Array | None = None


def blend(values: Array, neighbours: Sequence[Sequence[Neighbour]], filler: Any = 0) -> Array:
    """There are neighbours for each of the first axes of `values`. Its other axes follow those of the points."""
    spread = (..., *[None] * (values.ndim - len(neighbours)))

    def share(corner: Sequence[Neighbour]) -> Array:
        found: Array = values.at[tuple(each.position for each in corner)].get(mode="clip")
        if tests := [each.inside for each in corner if each.inside is not None]:
            found = pnp.where(functools.reduce(operator.and_, tests)[spread], found, filler)
        weight: Array = functools.reduce(operator.mul, [each.weight for each in corner])
        return weight[spread] * found

    return functools.reduce(operator.add, map(share, itertools.product(*neighbours)))
