"""Every place where a lower package calls a higher one.

Imports point one way, but a few ideas are defined in terms of each other. The lower half of each such pair calls a
hook, which the upper half fills once, as `polyad` is imported. There are no others, and a new one is a last resort.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from polyad.shapes.polynomial import Dim

# This module lies below the rest of `core`, so it can only give the names of these classes.
Array: TypeAlias = Any
Batched: TypeAlias = Any
Primitive: TypeAlias = Any
Program: TypeAlias = Any
Value: TypeAlias = Any


class Hooks:
    # Outside `jit`, a loop or a call runs compiled, and the compiler is made of the primitives' own rules.
    # The program's sizes are solved from the shapes of the arrays. Filled by `api.devices`.
    run_program: Callable[[Program, Sequence[np.ndarray[Any, Any]]], list[np.ndarray[Any, Any]]]

    # Outside `jit`, an operation on a device's arrays is compiled for that device. Filled by `api.devices`.
    run_on_device: Callable[[Primitive, Sequence[Value]], Sequence[Value]]

    # Outside `jit`, a tangent carries a mask of its absent elements, and the rules for masks are written in
    # primitives. Filled by `absence.eager`.
    run_with_tangents: Callable[[Primitive, Sequence[Value]], Sequence[Value]]

    # What has no batched form runs as a loop over this many examples, and a loop is batched by batching its body.
    # Filled by `control.scan`.
    loop_over_examples: Callable[[Program, Dim, Sequence[Batched]], list[Value]]

    # Comparing two types may leave a check for run time. That is a primitive, and primitives are defined on types.
    # Filled by `primitives.checks`.
    require_equal_sizes: Callable[[Dim, Dim], None]

    # The shape of an array holds sizes, and a size computes as an array where polynomials cannot. This applies a
    # function to operands, with each size among them as an array of this kind of number. Filled by `numpy.methods`.
    apply_to_sizes: Callable[[Callable[..., Array], str, Sequence[Any]], Array]

    # A sparse matrix of SciPy's goes wherever one of ours does, which is written on everything else. This converts it,
    # for a view of trees. Filled by `polyad` itself, so that `sparse` and SciPy are imported only then.
    adopt_matrix: Callable[[Any, str], Any]


hooks = Hooks()


def add_operators(cls: type, members: Mapping[str, Any]) -> None:
    """Python looks for `x + y` in the class of `x`, but what it does is written in terms of that class.

    `primitives.elementwise` gives `Value` its operators, `numpy.methods` gives `Array` its operators and methods,
    `numpy.ragged` gives `Ragged` its own, and `sparse.arithmetic` gives `csr_array` its elementwise ones.
    """
    for name, member in members.items():
        setattr(cls, name, member)
