"""Roots and linear solves that are differentiated implicitly, whatever method found them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from polyad.api.derivatives import Linearized
from polyad.api.rule_results import blaming, pair
from polyad.control.higher_order import sharing_constants
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.lists import chop
from polyad.core.primitive import Dual
from polyad.core.staging import Closure, replay, stage
from polyad.core.values import Value
from polyad.custom.linear_map import transposed
from polyad.custom.linear_solve import LinearSolve
from polyad.custom.rules import CustomCall
from polyad.diagnostics.lines import current_line
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable, matching
from polyad.primitives.arithmetic import StopGradient, is_ordinary
from polyad.primitives.elementwise import select
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.views import tangent_of
from polyad.transforms.jvp import jvp
from polyad.trees import Structure, flatten, from_values, to_values

Function = Callable[..., Any]


class _Space:
    """The trees like one argument of a solver. Every function of the problem takes one such tree to another."""

    def __init__(self, who: str, name: str, tree: Any) -> None:
        self.who, self.name = who, name
        self.values, self.structure = to_values(tree, name)
        self.types = [value.type for value in self.values]

    def tree(self, values: Sequence[Value]) -> Any:
        return from_values(self.structure, values)

    def leaves(self, tree: Any, name: str) -> list[Value]:
        with blaming(self.who):
            return matching(tree, self.structure, self.types, name, self.name)

    def stage(self, name: str, function: Function, has_aux: bool = False) -> tuple[Closure, list[Structure]]:
        """A program with any auxiliary results last, and a list of their one structure or of none."""
        structures: list[Structure] = []

        def flat(*values: Value) -> list[Value]:
            result, extra = function(self.tree(values)), list[Value]()
            if has_aux:
                result, aux = pair(result, f"{self.who}: with has_aux=True, {name}", "solution, aux")
                extra, structure = to_values(aux, "aux")
                structures.append(structure)
            return self.leaves(result, f"{name}'s result") + extra

        return stage(flat, self.types, self.who), structures

    def result(self, values: Sequence[Value], aux: Sequence[Structure]) -> Any:
        solution, extra = chop(values, len(self.types))
        return (self.tree(solution), from_values(aux[0], extra)) if aux else self.tree(solution)


@boundary
def custom_root(
    f: Function, initial_guess: Any, solve: Function, tangent_solve: Function, has_aux: bool = False
) -> Any:
    """`solve(f, initial_guess)`, a root of `f`, differentiable with respect to the values that `f` closes over.

    `tangent_solve(g, y)` gives the `x` with `g(x) == y`, where `g` is the derivative of `f` at the root.
    With `has_aux`, `solve` and this both return `(root, aux)`, and `aux` has no derivative.
    """
    for function in (f, solve, tangent_solve):
        check_callable("custom_root", function)
    space = _Space("custom_root", "initial_guess", initial_guess)
    (equation, parameters), _ = space.stage("f", f)
    (solver, captured), aux = space.stage("solve", lambda guess: solve(f, guess), has_aux)
    inputs = [StopGradient()(x) if dtypes.is_inexact(x.dtype) else x for x in (*captured, *space.values)]
    root, extra = chop(replay(solver, inputs), len(space.types))
    count = len(parameters)

    def rule(primals: Sequence[Value], tangents: Sequence[Value | None]) -> tuple[list[Value], list[Value]]:
        """From f(p, x) = 0 follows (df/dx) dx = -(df/dp) dp."""
        p, x = primals[:count], as_root(*primals)
        duals = [*map(Dual, p, tangents), *(Dual(value, None) for value in x)]
        change = [-tangent_of(dual) for dual in jvp(lambda *values: replay(equation, values), duals)]
        linear = Linearized(
            lambda *x: list(map(Array, replay(equation, [*p, *map(as_value, x)]))), x, flatten(tuple(x))[1], False
        )
        dx = tangent_solve(lambda v: space.tree(linear.push(space.leaves(v, "x"))), space.tree(change))
        return x, space.leaves(dx, "tangent_solve's result")

    # The identity on the root, which gives it its derivative. No order of derivative solves for it again.
    as_root = CustomCall(lambda *values: list(values[count:]), rule, equation, "custom_root", current_line())
    return space.result([*as_root(*parameters, *root), *extra], aux)


@boundary
def custom_linear_solve(
    matvec: Function,
    b: Any,
    solve: Function,
    transpose_solve: Function | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """`solve(matvec, b)`, the `x` with `matvec(x) == b`, differentiable in `b` and in what `matvec` closes over.

    Reverse mode needs `transpose_solve(vecmat, b)`, which solves with the transpose of `matvec`, unless that
    is `symmetric`. With `has_aux`, the solvers and this all return `(x, aux)`, and `aux` has no derivative.
    """
    for function in (matvec, solve, transpose_solve or solve):
        check_callable("custom_linear_solve", function)
    back = transpose_solve and _for_derivatives(transpose_solve)
    return linear_solve(matvec, b, _for_derivatives(solve), back, symmetric, has_aux, solve)


def _for_derivatives(solve: Function) -> Function:
    """A right-hand side that is not finite gives NaN. The user's solver might stop at once on it, or never."""

    def guarded(matvec: Function, b: Any) -> Any:
        sides, structure = to_values(b, "b")
        flags = [reduce_axes("and", is_ordinary(x), range(x.ndim)) for x in sides]
        is_finite = functools.reduce(Value.__and__, flags)
        result = solve(matvec, from_values(structure, [select(is_finite, x, 0) for x in sides]))
        found, structure = to_values(result, "solve's result")
        spoilt = [select(is_finite, x, math.nan) if dtypes.is_inexact(x.dtype) else x for x in found]
        return from_values(structure, spoilt)

    return guarded


def linear_solve(
    matvec: Function,
    b: Any,
    solve: Function,
    transpose_solve: Function | None,
    symmetric: bool,
    has_aux: bool = False,
    first_solve: Function | None = None,
) -> Any:
    """As `custom_linear_solve`. If there is a `first_solve`, that finds `x`, and the others serve its derivatives."""
    space = _Space("custom_linear_solve", "b", b)
    forward, _ = space.stage("matvec", matvec)
    solver, aux = space.stage("solve", lambda b: solve(matvec, b), has_aux)
    closures = [forward, solver]

    def vecmat(y: Any) -> Any:
        if symmetric:
            return matvec(y)
        apply = lambda *x: replay(forward.program, [*forward.captured, *x])
        return space.tree(transposed(apply, space.types, space.leaves(y, "y")))

    if transpose_solve is not None:
        adjoint, _ = space.stage("transpose_solve", lambda b: transpose_solve(vecmat, b), has_aux)
        closures += [space.stage("vecmat", vecmat)[0], adjoint]
    elif symmetric:
        closures *= 2
    if first_solve is not None:
        closures.append(space.stage("solve", lambda b: first_solve(matvec, b), has_aux)[0])
    (apply, general, *others), constants = sharing_constants(closures)
    first, *later = (general,) if first_solve is None else (others.pop(), general)
    primitive = LinearSolve(apply, first, tuple(others), len(constants), tuple(later))
    return space.result(primitive.bind(*constants, *space.values), aux)
