"""Ordinary differential equations, by the adaptive Runge-Kutta pair of Dormand and Prince.

A derivative is that of the steps which were taken, with their lengths held fixed. So it needs no solve backwards in
time, which is unstable wherever the equation forgets its past. But steps that suit a solution need not suit its
derivative: at an equilibrium any step is exact. So a solve that is differentiated also carries a *probe*, the
derivative in one irregular direction, and holds it to the tolerances too. A state has a row for each of the two.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

import polyad.numpy as pnp
from polyad import lax, tree
from polyad.api.vmap import vmap
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.primitive import Dual
from polyad.core.program import Program
from polyad.core.staging import replay, stage
from polyad.core.values import Value, owned
from polyad.custom.rules import CustomCall
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable
from polyad.flatten_util import ravel_pytree
from polyad.numpy.arguments import forbid, require_at_least, require_vector
from polyad.shapes.errors import ShapeError
from polyad.transforms.jvp import jvp, jvp_program

__all__ = ["odeint"]

Field = Callable[[Array, Array], Array]

# Where in a step each slope after the first is taken, and the weights of the earlier slopes that lead there. The last
# is taken at the result, and so is the first of the next step.
_NODES = np.array([1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_STAGES = np.array([
    [1 / 5, 0, 0, 0, 0, 0, 0],
    [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
    [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
])  # fmt: skip
# The result of order five, less that of order four.
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
# The multiple of s^2 (1 - s)^2 that raises Hermite's cubic through a step to order four.
_BULGE = np.array([
    -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
])  # fmt: skip
# The next step aims a little short of the tolerance, and is within these multiples of the last.
_SAFETY, _SHRINK, _GROW = 0.9, 0.2, 10.0
_GOLDEN = (math.sqrt(5) - 1) / 2


class _Limits(NamedTuple):
    rtol: Array
    atol: Array
    mxstep: Array
    hmax: Array


class _Step(NamedTuple):
    """A step of signed `length` that ends with `state` at `time`, and its seven slopes."""

    time: Array
    length: Array
    state: Array
    slopes: Array


def _combined(weights: Any, slopes: Array) -> Array:
    return pnp.sum(pnp.asarray(weights, slopes.dtype)[:, None, None] * slopes, axis=0)


def _take_step(field: Field, last: _Step, end: Array) -> _Step:
    length, dtype = end - last.time, last.state.dtype

    def add_slope(carry: tuple[Array, Array], row: tuple[Array, Array, Array]) -> tuple[tuple[Array, Array], None]:
        (slopes, _), (k, node, weights) = carry, row
        state = last.state + length.astype(dtype) * _combined(weights, slopes)
        return (slopes.at[k].set(field(state, last.time + node * length)), state), None

    first = pnp.zeros_like(last.slopes).at[0].set(last.slopes[-1])
    rows = pnp.arange(1, 7), pnp.asarray(_NODES, length.dtype), pnp.asarray(_STAGES, dtype)
    (slopes, state), _ = lax.scan(add_slope, (first, last.state), rows)
    return _Step(end, length, state, slopes)


def _state_at(step: _Step, time: Array) -> Any:
    length, slopes = step.length.astype(step.state.dtype), step.slopes
    back = ((step.time - time) / step.length).astype(step.state.dtype)
    mean, on = _combined(_STAGES[-1], slopes), 1 - back
    bend = on * (mean - slopes[-1]) + back * (slopes[0] - mean) + on * back * _combined(_BULGE, slopes)
    return step.state - length * back * (mean - on * bend)


def _size(x: Array, scale: Array) -> Array:
    """The root mean square of each row, in units of `scale`."""
    ratio = pnp.where(pnp.equal(x, 0), 0, abs(x) / scale)
    return pnp.sqrt(pnp.sum(ratio * ratio, axis=1) / pnp.maximum(x.shape[1], 1))


def _error(last: _Step, step: _Step, limits: _Limits, is_shortest: Array) -> Array:
    """The step's error as a multiple of the tolerance, or infinity if it has left the equation's domain.

    Where time has no digits for a shorter step, as at a jump in the equation, half of the state's digits will do.
    """
    scale = limits.atol + limits.rtol * pnp.maximum(abs(last.state), abs(step.state))
    errors = abs(step.length) * _size(_combined(_ERROR, step.slopes), scale)
    slack = pnp.maximum(math.sqrt(pnp.finfo(scale.dtype).eps) / pnp.maximum(limits.rtol, limits.atol), 1)
    error = pnp.where(is_shortest, errors[0] / slack, pnp.max(pnp.where(pnp.isfinite(errors), errors, 0)))
    return pnp.where(pnp.isfinite(errors[0]) & pnp.all(pnp.isfinite(step.state[0])), error, math.inf)


def _first_length(state: Array, slope: Array, span: Array, limits: _Limits) -> Any:
    """Long enough to change the state by a hundredth. A poor guess costs only a few steps."""
    scale = limits.atol + limits.rtol * abs(state)
    guess = 0.01 * pnp.maximum(_size(state, scale), 1) / _size(slope, scale)
    return pnp.minimum(pnp.min(pnp.where(guess > 0, guess, math.inf)), 1e-4 * span).astype(span.dtype)


def _integrate(field: Field, state: Array, times: Array, limits: _Limits) -> Array:
    fixed, finfo = lax.stop_gradient, pnp.finfo(times.dtype)
    start, final = fixed(times[0]), fixed(times[-1])
    sign = pnp.where(final < start, -1, 1).astype(times.dtype)
    # Even at equal times a derivative in them needs a step.
    final = pnp.where(final == start, start + 1 + abs(start), final)

    def reach(progress: tuple[_Step, Array], time: Array) -> tuple[tuple[_Step, Array], Array]:
        """`progress` is the last good step and the length to try next, which is NaN once the solve has failed."""

        def is_short(step: _Step) -> Any:
            return pnp.equal(step.length, 0) | ~(sign * step.time >= sign * time)

        def attempt(carry: tuple[_Step, Array, Array]) -> tuple[_Step, Array, Array]:
            last, wanted, count = carry
            now = fixed(last.time)
            shortest = 2 * finfo.eps * abs(now) + finfo.tiny
            wanted = pnp.maximum(pnp.minimum(wanted, limits.hmax).astype(times.dtype), shortest)
            end = sign * pnp.minimum(sign * now + wanted, sign * final)
            step = _take_step(field, last, end)
            error = _error(fixed(last), fixed(step), limits, is_shortest := wanted <= shortest)
            # Rounding may have made the step longer than was wanted, and must not undo its shrinking.
            tried = pnp.minimum(wanted, abs(end - now))
            following = tried * pnp.clip(_SAFETY * error**-0.2, _SHRINK, _GROW).astype(times.dtype)
            is_good = error <= 1
            is_lost = (is_shortest & ~is_good) | (end == now)
            kept = tree.map(functools.partial(pnp.where, is_good & ~is_lost), step, last)
            return kept, pnp.where(is_lost, math.nan, following), count + 1

        def goes_on(carry: tuple[_Step, Array, Array]) -> Any:
            return is_short(carry[0]) & (carry[1] >= 0) & (carry[2] < limits.mxstep)

        step, wanted, _ = lax.while_loop(goes_on, attempt, (*progress, pnp.asarray(0)))
        spoilt = pnp.where(is_short(step), math.nan, 1.0)  # A product, so that derivatives are NaN too.
        return (step, wanted * spoilt), _state_at(step, time)[0] * spoilt

    slope = field(state, times[0])
    first = _Step(times[0], pnp.zeros_like(start), state, pnp.broadcast_to(slope, (7, *slope.shape)))
    length = _first_length(fixed(state), fixed(slope), abs(final - start), limits)
    return pnp.concatenate([state[:1], lax.scan(reach, (first, length), times[1:])[1]])


def _direction(x: Array, salt: int) -> Any:
    """An array like `x` with no pattern that a symmetry of the equation could cancel."""
    counts = pnp.arange(x.size).reshape(x.shape) % 1021 + 1 + salt
    return ((0.5 + counts * counts * _GOLDEN % 1) * (1 + abs(x))).astype(x.dtype)


def _solve(program: Program, probed: Sequence[bool] | None, *operands: Value) -> list[Value]:
    """`program` takes parameters, a vector and a time to a slope. With `probed`, those parameters join a probe."""
    *parameters, y0, times = map(Array, operands[len(_Limits._fields) :])
    limits = _Limits(*lax.stop_gradient(list(map(Array, operands[: len(_Limits._fields)]))))

    def run(program: Program, *inputs: Array) -> Array:
        return Array(replay(program, list(map(as_value, inputs)))[-1])

    def field(state: Array, time: Array) -> Array:
        return run(program, *parameters, state[0], time)[None]

    if probed is None:
        return [as_value(_integrate(field, y0[None], times, limits))]
    joint, _ = jvp_program(program, [*probed, True, False], [True])
    start, *held = lax.stop_gradient([y0, *parameters])
    directions = [_direction(x, 37 * k) for k, x in enumerate(compress(held, probed), 1)]

    def with_probe(state: Array, time: Array) -> Array:
        (y, probe), now = lax.stop_gradient((state, time))
        slope = run(joint, *held, y, now, *directions, probe)
        return pnp.concatenate([field(state, time), pnp.where(pnp.isfinite(slope), slope, 0)[None]])

    return [as_value(_integrate(with_probe, pnp.stack([y0, _direction(start, 0)]), times, limits))]


def _rule(
    program: Program, primals: Sequence[Value], tangents: Sequence[Value | None]
) -> tuple[list[Value], list[Value | None]]:
    pairs = list(map(Dual, primals, tangents))
    probed = [t is not None and dtypes.is_inexact(x.dtype) for x, t in pairs[len(_Limits._fields) : -2]]
    (result,) = jvp(functools.partial(_solve, program, probed), pairs)
    return [result.primal], [result.tangent]


def _floating(x: Any) -> Any:
    array = pnp.asarray(x)
    return array.astype(array.dtype if dtypes.is_inexact(array.dtype) else float)


@boundary
def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    *args: Any,
    rtol: Any = 1.4e-8,
    atol: Any = 1.4e-8,
    mxstep: Any = math.inf,
    hmax: Any = math.inf,
) -> Any:
    """The solution of `dy/dt = func(y, t, *args)` at each of the times `t`, from the tree `y0` at `t[0]`.

    The times rise or fall. No step is longer than `hmax`. The solution is NaN from the first time that it cannot reach,
    or that it needs more than `mxstep` tries to reach from the time before.
    """
    check_callable("odeint", func)
    times, y0 = _floating(t), tree.map(_floating, y0)
    require_at_least(require_vector("odeint", times), 1, "odeint needs at least the time of y0")
    if dtypes.kind(times.dtype) == "c":
        raise TypeError(f"odeint: the times must be real, but are {times.dtype}")
    gaps = pnp.diff(times)
    forbid(pnp.any(gaps < 0) & pnp.any(gaps > 0), ValueError, "odeint: the times must rise or fall, but do both")
    vector, unravel = ravel_pytree(y0)
    limits = _Limits(*(pnp.asarray(x, abs(vector).dtype) for x in (rtol, atol, mxstep, hmax)))
    if any(x.ndim for x in limits):
        raise ShapeError(f"odeint: rtol, atol, mxstep and hmax are scalars, not {[x.shape for x in limits]}")
    is_valid = (pnp.minimum(limits.rtol, limits.atol) >= 0) & (limits.rtol + limits.atol > 0) & (limits.hmax > 0)
    forbid(~is_valid, ValueError, "odeint: hmax and one of rtol and atol must be positive, and neither negative")

    def flat(y: Value, time: Value) -> list[Value]:
        found = tree.leaves(func(unravel(Array(y)), Array(time), *args))
        slope = ravel_pytree(found)[0]
        if slope.shape != vector.shape or (dtypes.kind(slope.dtype) == "c" and dtypes.kind(vector.dtype) != "c"):
            got, wanted = ([as_value(x).type for x in xs] for xs in (found, tree.leaves(y0)))
            raise ShapeError(f"odeint: the function gives {got}, but the state is {wanted}")
        return [as_value(slope.astype(vector.dtype))]

    program, parameters = stage(flat, [as_value(vector).type, as_value(times).type.with_shape(())], "odeint")
    solve, rule = functools.partial(_solve, program, None), functools.partial(_rule, program)
    operands = *map(as_value, limits), *parameters, as_value(vector), as_value(times)
    (rows,) = CustomCall(solve, rule, program, "odeint", current_line(), scouted=False)(*map(owned, operands))
    return vmap(unravel)(Array(rows))
