"""The pattern and the colouring of a traced function's Jacobian, at one value of its integer arrays."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from polyad.control.higher_order import all_equations
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.core.staging import stage_closed
from polyad.core.values import NDArray
from polyad.custom.linear_map import LinearMap
from polyad.primitives.views import ints
from polyad.shapes.errors import ShapeError
from polyad.sparse.colouring import Passes, count, passes_for
from polyad.sparse.detection import follow
from polyad.sparse.knowledge import Bundles, Knowledge, Pattern, Unknown, empty, identity, is_pattern
from polyad.sparse.passes import Entries, pulled_back
from polyad.threads import cached_property
from polyad.transforms.jvp import jvp_program


def with_tangent(program: Program) -> Program:
    """The function and its derivative with respect to its last input."""
    return jvp_program(program, [False] * (len(program.inputs) - 1) + [True], [True])[0]


def runs_forward(program: Program) -> bool:
    return not any(isinstance(equation.primitive, LinearMap) for equation in all_equations(with_tangent(program)))


def runs_in_reverse(program: Program) -> bool:
    """A rule may have no transpose."""

    def attempt() -> bool:
        try:
            stage_closed(lambda *inputs: pulled_back(program, inputs), program.input_types)
        except TypeError:
            return False
        return True

    return program.derived("runs in reverse", attempt)


class Structure:
    """`inputs` is what is known of all but the last input."""

    def __init__(self, program: Program, inputs: Sequence[Knowledge], symmetric: bool) -> None:
        self.program, self.inputs, self.symmetric = program, inputs, symmetric
        (width,), joint = ints(program.inputs[-1].type.shape), with_tangent(program)
        tangent, bundles = prune(joint.with_outputs(joint.outputs[1:])), Bundles(width)
        try:
            (found,) = follow(tangent, [*inputs, Unknown.DATA, identity(width, bundles.columns)], bundles)
        except ShapeError:
            raise ShapeError("sparse: the size of the result depends on the values of floats") from None
        if not is_pattern(found):
            height = np.size(found) if isinstance(found, np.ndarray) else ints(joint.output_types[0].shape)[0]
            found = empty(height, bundles.columns)
        self.pattern = found = bundles.written_out(found)
        found.sum_duplicates()
        integer = np.int32 if max(found.nnz, width) < 2**31 else np.int64
        found.indices, found.indptr = found.indices.astype(integer), found.indptr.astype(integer)

    def holds_for(self, inputs: Sequence[Knowledge]) -> bool:
        return all(x is y or np.array_equal(x, y) for x, y in zip(self.inputs, inputs, strict=True))  # type: ignore[arg-type]

    @cached_property
    def passes(self) -> Passes:
        pattern, forward = self.pattern, runs_forward(self.program)
        passes = passes_for(pattern, self.symmetric and forward and not (pattern != pattern.T).nnz, forward)
        if forward and count(passes.reverse) and not runs_in_reverse(self.program):
            return passes_for(pattern, False, reverse=False)
        return passes

    @cached_property
    def entries(self) -> Entries:
        return Entries(self.program, self.passes)

    def filled(self, data: NDArray) -> Pattern:
        """A matrix that shares nothing with this one, since SciPy's methods work in place."""
        matrix = copy.copy(self.pattern)
        matrix.data, matrix.indices, matrix.indptr = data, matrix.indices.copy(), matrix.indptr.copy()
        return matrix
