"""Krylov methods on arrays, which for GMRES are flat. Nothing differentiates them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import polyad.numpy as pnp
from polyad.core.array import Array, as_value
from polyad.lax.linalg import triangular_solve
from polyad.lax.loops import while_loop
from polyad.numpy.arguments import squared_magnitude

Operator = Callable[[Array], Array]
State = tuple[Any, ...]
# A solution, and the length of its residual.
Found = tuple[Array, Array]
Method = Callable[["Problem"], Found]


def _length(x: Array) -> Array:
    return pnp.sqrt(pnp.sum(Array(squared_magnitude(as_value(x)))))


def _dot(x: Array, y: Array) -> Array:
    """Unlike `vdot` it flattens nothing, so it fuses with an operator on a grid."""
    return pnp.sum(pnp.conj(x) * y)


class Problem(NamedTuple):
    """`b` has length 1 or 0, which both operators keep about the same. The residual is to come within `bound`."""

    apply: Operator
    precondition: Operator
    b: Array
    start: Array
    bound: Array
    steps: Any

    @property
    def noise(self) -> float:
        return float(pnp.finfo(self.b.dtype).eps)

    def residual(self, x: Array) -> Array:
        return self.b - self.apply(x)

    def iterate(
        self, step: Callable[..., State], begin: Callable[[Array], State], promising: Callable[..., Any] | None = None
    ) -> Found:
        """Repeat `step` on the solution, its residual and what `begin` makes of that. If it is not finite, give NaN."""

        def unfinished(state: State) -> Any:
            count, length, (_, _, *rest) = state
            # Far below the noise, a residual that is only updated would shrink on until it underflowed.
            is_far = (length > pnp.maximum(self.bound, self.noise**2)) & (count < self.steps)
            return is_far & promising(length, *rest) if promising else is_far

        def advance(state: State) -> State:
            new = step(*state[2])
            return state[0] + 1, _length(new[1]), new

        r = self.residual(self.start)
        _, length, (x, r, *_) = while_loop(unfinished, advance, (0, _length(r), (self.start, r, *begin(r))))
        return pnp.where(pnp.all(pnp.isfinite(r)), x, math.nan), length


def _unit(x: Array) -> Array:
    size = pnp.linalg.norm(x)
    return pnp.where(size <= 0, 1, size)


def solve(
    method: Method, a: Operator, m: Operator | None, b: Array, start: Array | None, tol: Any, atol: Any, steps: Any
) -> Found:
    """The residual is relative to `b`. In units of that and of what the operators make of it, no square overflows."""
    unit = _unit(b)
    b = b / unit
    shrink = 1 if m is None else 1 / _unit(m(b))

    def precondition(x: Array) -> Array:
        return x if m is None else m(x) * shrink

    gain = _unit(a(precondition(b)))
    # A guess is of no use for zero, whose solution is known.
    x = pnp.zeros_like(b) if start is None else pnp.where(_length(b) <= 0, 0, start * (gain / unit))
    problem = Problem(lambda x: a(x) * (1 / gain), precondition, b, x, pnp.maximum(tol, atol / unit), steps)
    x, residual = method(problem)
    return x * (unit / gain), residual


def conjugate_gradients(problem: Problem) -> Found:
    def steepest(r: Array) -> State:
        z = problem.precondition(r)
        return z, pnp.real(_dot(r, z))

    def step(x: Array, r: Array, direction: Array, previous: Array) -> State:
        image = problem.apply(direction)
        length = previous / pnp.real(_dot(direction, image))
        x, r = x + length * direction, r - length * image
        z, energy = steepest(r)
        return x, r, z + energy / previous * direction, energy

    return problem.iterate(step, steepest)


def stabilised_biconjugate_gradients(problem: Problem) -> Found:
    """Each step is one of biconjugate gradients, and then one that minimises the residual along itself."""

    def step(x: Array, r: Array, shadow: Array, bent: Array, ratio: Array) -> State:
        # The method starts afresh at first, and whenever it would divide by zero.
        fresh = abs(_dot(shadow, r)) <= problem.noise * _length(shadow) * _length(r)
        shadow = pnp.where(fresh, r, shadow)
        overlap = _dot(shadow, r)
        direction = pnp.where(fresh, r, r + overlap * ratio * bent)
        y = problem.precondition(direction)
        image = problem.apply(y)
        alpha = overlap / _dot(shadow, image)
        s = r - alpha * image
        z = problem.precondition(s)
        t = problem.apply(z)
        omega = pnp.where(_length(s) <= problem.bound, 0, _dot(t, s) / _dot(t, t))
        return x + alpha * y + omega * z, s - omega * t, shadow, direction - omega * image, alpha / (omega * overlap)

    zero = pnp.zeros_like(problem.b)
    return problem.iterate(step, lambda _: (zero, zero, pnp.zeros((), problem.b.dtype)))


def _best_correction(problem: Problem, r: Array, room: int) -> Array:
    """Arnoldi's process builds a basis. Rotations keep the image of that basis triangular as it grows."""
    dtype, size, positions = r.dtype, _length(r), pnp.arange(room + 1)

    def extend(state: State) -> State:
        k, basis, rotation, triangle, _ = state
        w = problem.apply(problem.precondition(basis[k]))
        before, column = _length(w), pnp.zeros(room + 1, dtype)
        for _ in range(2):  # The second pass removes what rounding left.
            shares = pnp.conj(basis) @ w
            w, column = w - shares @ basis, column + shares
        height = pnp.where(_length(w) > problem.noise * before, _length(w), 0)
        column = rotation @ column
        pivot = pnp.hypot(abs(column[k]), height)
        cosine, sine = column[k] / pivot, height / pivot
        upper, lower = rotation[k], rotation[k + 1]
        rotation = rotation.at[k].set(pnp.conj(cosine) * upper + sine * lower)
        rotation = rotation.at[k + 1].set(cosine * lower - sine * upper)
        triangle = triangle.at[:, k].set(pnp.where(positions == k, pivot, column)[:room])
        basis = basis.at[k + 1].set(w / pnp.where(height > 0, height, 1))
        return k + 1, basis, rotation, triangle, size * abs(rotation[k + 1, 0])

    basis = pnp.where(positions[:, None] < 1, r / size, 0)
    first = 0, basis, pnp.eye(room + 1, dtype=dtype), pnp.eye(room, dtype=dtype), size
    count, basis, rotation, triangle, _ = while_loop(lambda s: (s[0] < room) & (s[-1] > problem.bound), extend, first)
    shares = triangular_solve(triangle, pnp.where(positions < count, size * rotation[:, 0], 0)[:room], left_side=True)
    return problem.precondition(shares @ basis[:room])


def minimal_residuals(restart: int, problem: Problem) -> Found:
    """GMRES, preconditioned on the right so that its residual is the true one. It stops if a cycle gains nothing."""
    unknowns = as_value(problem.b).shape[0]
    room = max(min(restart, unknowns), 1) if isinstance(unknowns, int) else restart

    def cycle(x: Array, r: Array, _: Array) -> State:
        x = x + _best_correction(problem, r, room)
        return x, problem.residual(x), _length(r)

    longest = pnp.full_like(_length(problem.b), math.inf)
    return problem.iterate(cycle, lambda _: (longest,), promising=pnp.less)
