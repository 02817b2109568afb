"""The arrays and floats of an object. An array that it reaches twice is one of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from polyad import trees
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.flatten_util import raveled
from polyad.trees import PARAMETERS
from polyad.trees.slopes import is_derivative, with_numbers_back


@boundary
def flatten(x: Any) -> tuple[list[Any], Callable[[Iterable[Any]], Any]]:
    """The arrays and floats of an object or a tree of them, and a function from such leaves to a new one."""
    leaves, structure = trees.flatten(x, view=PARAMETERS, tied=True, root="x")
    return leaves, structure.unflatten


@boundary
def map(f: Callable[..., Any], x: Any, *rest: Any) -> Any:
    """A copy of `x` with `f` of each array and float, and of what each of `rest` has in the same place."""
    leaves, structure = trees.flatten(x, view=PARAMETERS, tied=True, root="x")
    others = [trees.leaves_like(structure, other, f"rest[{k}]", "x") for k, other in enumerate(rest)]
    # A gradient that meets its model gives a model, whichever comes first.
    if rest and is_derivative(x) and not all(is_derivative(other) for other in rest):
        structure = trees.flatten(with_numbers_back(x), view=PARAMETERS, tied=True)[1]
    return structure.unflatten(f(*row) for row in zip(leaves, *others, strict=True))


@boundary
def ravel(x: Any) -> tuple[Array, Callable[[Any], Any]]:
    """The arrays and floats of `x` end to end, and a function from such a vector to a new object."""
    return raveled(*trees.to_values(x, "x", PARAMETERS, tied=True))
