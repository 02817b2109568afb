"""The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno, as one loop that compiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad.api.custom_rules import custom_jvp
from polyad.api.derivatives import value_and_grad
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.loops import while_loop
from polyad.numpy.arguments import check_choice, require_vector
from polyad.numpy.creation import common
from polyad.scipy.implicit import root_of
from polyad.scipy.optimize.line_search import Objective, Trial, search

_UNDEFINED, _CONVERGED, _OUT_OF_STEPS, _STALLED, _UNBOUNDED = -1, 0, 1, 3, 5
_RUNNING = -2


class OptimizeResults(NamedTuple):
    """The last point, with its value `fun`, its gradient `jac` and the estimate of the inverse Hessian.

    `status` is 0 on `success`, 1 after `maxiter` steps, 3 if a line search found no step in its bracket, 5 if it
    found no bracket, and -1 if the start is not finite. The rest count values, gradients and steps.
    """

    x: Array
    success: Array
    status: Array
    fun: Array
    jac: Array
    hess_inv: Array
    nfev: Array
    njev: Array
    nit: Array


class _State(NamedTuple):
    x: Array
    value: Array
    gradient: Array
    inverse: Array
    gain: Array  # How far the last step lowered the value.
    evaluations: Any
    steps: Any
    status: Any


def _updated(inverse: Array, moved: Array, change: Array) -> Array:
    """The nearest inverse Hessian that maps the change of the gradient to the move. It stays positive definite."""
    curvature, image = moved @ change, inverse @ change
    unit = moved / curvature
    half = pnp.outer(unit, (curvature + change @ image) / 2 * unit - image)
    return pnp.where(curvature > 0, inverse + (half + half.T), inverse)


def _descend(objective: Objective, x: Array, maxiter: Any, norm: Any, gtol: Any, line_search_maxiter: Any) -> _State:
    def judged(state: _State, failure: Any) -> _State:
        status = pnp.where((failure == _RUNNING) & (state.steps >= maxiter), _OUT_OF_STEPS, failure)
        converged = (pnp.linalg.norm(state.gradient, norm) <= gtol) & pnp.isfinite(state.value)
        return state._replace(status=pnp.where(converged, _CONVERGED, status))

    def advance(state: _State) -> _State:
        direction = -(state.inverse @ state.gradient)
        start = Trial(pnp.zeros((), x.dtype), state.value, state.gradient @ direction, state.gradient)
        # A parabola that gains as much as the last step did has its minimum here. A little more lets it reach 1.
        guess = pnp.astype(-2.02 * state.gain / start.slope, x.dtype)
        step = pnp.where(guess > 0, pnp.minimum(guess, 1), 1)
        line = search(objective, state.x, direction, start, step, line_search_maxiter)
        moved, (_, value, _, gradient) = line.best.step * direction, line.best
        inverse = _updated(state.inverse, moved, gradient - state.gradient)
        counts = state.evaluations + line.trials, state.steps + 1
        following = _State(state.x + moved, value, gradient, inverse, state.value - value, *counts, _RUNNING)
        return judged(following, pnp.where(line.found, _RUNNING, pnp.where(line.bracketed, _STALLED, _UNBOUNDED)))

    value, gradient = objective(x)
    gain = pnp.astype(pnp.linalg.norm(gradient) / 2, value.dtype)  # So the first step has a length of about 1.
    first = _State(
        x, value, gradient, pnp.eye(x.shape[0], dtype=x.dtype), gain, pnp.asarray(1), pnp.asarray(0), _RUNNING
    )
    first = judged(first, pnp.where(pnp.isfinite(value) & pnp.isfinite(gain), _RUNNING, _UNDEFINED))
    last: _State = while_loop(lambda state: state.status == _RUNNING, advance, first)
    return last


@custom_jvp
def _with_slopes_times(x: Array, factor: Array) -> Array:
    return x


_with_slopes_times.defjvp(lambda primals, tangents: (_with_slopes_times(*primals), tangents[0] * primals[1]))


@boundary
def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    method: str,
    tol: Any = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResults:
    """A local minimum of `fun(x, *args)` from the vector `x0`. The one method is "BFGS".

    It stops when the gradient's `norm` (infinity) is within `gtol` (`tol`, or 1e-5). The other `options` are `maxiter`
    (200 for each unknown) and `line_search_maxiter` (40). Derivatives are those of the exact minimum, with respect to
    `args` and whatever `fun` closes over. They are NaN unless the status is 0 or 3.
    """
    check_choice("minimize", "method", method.upper() if isinstance(method, str) else method, ("BFGS",))
    if not isinstance(args, tuple):
        raise TypeError(f"minimize: args is a tuple, not {type(args).__name__}")
    (start,) = common(x0, inexact=True)
    require_vector("minimize", start)
    if pnp.iscomplexobj(start):
        raise TypeError(f"minimize takes real unknowns, not {start.dtype}")
    gtol = 1e-5 if tol is None else tol
    settings = {"maxiter": 200 * start.shape[0], "norm": math.inf, "gtol": gtol, "line_search_maxiter": 40}
    for name, given in (options or {}).items():
        check_choice("minimize", "an option", name, tuple(settings))
        settings[name] = settings[name] if given is None else given
    objective = value_and_grad(lambda x: fun(x, *args))

    def solve(guess: Array) -> tuple[Array, _State]:
        state = _descend(objective, guess, **settings)
        return state.x, state

    x, state = root_of(lambda x: objective(x)[1], pnp.astype(start, start.dtype), solve, has_aux=True)
    is_stationary = (state.status == _CONVERGED) | (state.status == _STALLED)
    x = _with_slopes_times(x, pnp.where(is_stationary, pnp.ones((), x.dtype), math.nan))
    value, gradient = objective(x)
    counts = state.evaluations, state.evaluations, state.steps
    return OptimizeResults(x, state.status == _CONVERGED, state.status, value, gradient, state.inverse, *counts)
