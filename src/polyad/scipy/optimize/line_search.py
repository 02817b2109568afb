"""The search along a line for a step that meets the strong Wolfe conditions.

The step grows until a minimum is bracketed, and the bracket then shrinks by cubic interpolation. Near a minimum the
values differ only by rounding while the slopes still tell, so a rise within rounding does not count against a step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad import tree
from polyad.core.array import Array
from polyad.lax.loops import while_loop

Objective = Callable[[Array], tuple[Array, Array]]

# A step must gain this share of what the first slope promises, and leave at most that share of the slope.
_DECREASE, _CURVATURE = 1e-4, 0.9
_GROWTH = 4
# A trial keeps this share of the bracket from either end.
_MARGIN = 0.1
# The rounding of a value, in units of its last place.
_NOISE = 8


class Trial(NamedTuple):
    step: Array
    value: Array
    slope: Array
    gradient: Array


class Search(NamedTuple):
    """`best` is the lowest trial so far. A minimum lies between it and `other`, whose step is at first infinite."""

    best: Trial
    other: Trial
    step: Array
    trials: Any
    found: Any

    @property
    def bracketed(self) -> Array:
        return pnp.isfinite(self.other.step)


def either(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return tree.map(lambda a, b: pnp.where(condition, a, b), chosen, otherwise)


def _between(best: Trial, other: Trial) -> Array:
    """The minimum of the cubic through both. If there is none, as beside a value that is not finite, a short step."""
    width = other.step - best.step
    near, far, rise = best.slope * width, other.slope * width, other.value - best.value
    bend = near + far - 3 * rise
    root = pnp.sqrt(bend * bend - near * far)
    share = 1 - (far + root - bend) / (far - near + 2 * root)
    return best.step + width * pnp.where(pnp.isnan(share), 2 * _MARGIN, pnp.clip(share, _MARGIN, 1 - _MARGIN))


def search(objective: Objective, x: Array, direction: Array, start: Trial, step: Array, most: Any) -> Search:
    noise = _NOISE * float(pnp.finfo(start.value.dtype).eps) * abs(start.value)

    def attempt(state: Search) -> Search:
        value, gradient = objective(x + state.step * direction)
        trial = Trial(state.step, value, gradient @ direction, gradient)
        ceiling = pnp.minimum(start.value + _DECREASE * trial.step * start.slope, state.best.value) + noise
        lower = (value <= ceiling) & pnp.isfinite(value) & pnp.isfinite(trial.slope)
        passed = trial.slope * pnp.sign(state.other.step - trial.step) >= 0
        best, other = either(lower, (trial, either(passed, state.best, state.other)), (state.best, trial))
        following = pnp.where(pnp.isfinite(other.step), _between(best, other), _GROWTH * trial.step)
        return Search(best, other, following, state.trials + 1, lower & (abs(trial.slope) <= -_CURVATURE * start.slope))

    first = Search(start, start._replace(step=pnp.full_like(step, math.inf)), step, 0, False)
    result: Search = while_loop(lambda state: ~state.found & (state.trials < most), attempt, first)
    return result
