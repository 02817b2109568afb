"""Giving a solution the derivative that its equation implies, whatever steps found it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polyad.numpy as pnp
from polyad.api.jacobians import jacfwd
from polyad.core.array import Array
from polyad.lax.solvers import custom_root


def root_of(
    equation: Callable[[Array], Array], guess: Array, solve: Callable[[Array], Any], has_aux: bool = False
) -> Any:
    """`solve(guess)`, a vector at which `equation` is zero. A derivative solves with its dense Jacobian."""

    def tangent_solve(linear: Callable[[Array], Array], y: Array) -> Array:
        return pnp.linalg.solve(jacfwd(linear)(pnp.zeros(y.shape, y.dtype)), y)

    return custom_root(equation, guess, lambda _, start: solve(start), tangent_solve, has_aux)
