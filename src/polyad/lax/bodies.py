"""What the bodies of loops and of branches share: results that agree in type, and in a loop keep their sizes inside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyad.core import dtypes
from polyad.core.program import Program
from polyad.core.staging import replay, stage_closed
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.primitives.elementwise import convert
from polyad.shapes.errors import ShapeError
from polyad.trees import from_values, to_values


def first_converted(values: Sequence[Value], types: Sequence[ArrayType]) -> list[Value]:
    return [convert(x, t.dtype, t.weak) for x, t in zip(values, types, strict=False)] + [*values[len(types) :]]


def with_output_dtypes(program: Program, types: Sequence[ArrayType]) -> Program:
    """Convert the first outputs, which are weak wherever they differ, to the dtypes of `types`."""
    if all(found.dtype == type.dtype for found, type in zip(program.output_types, types, strict=False)):
        return program
    return stage_closed(lambda *values: first_converted(replay(program, values), types), program.input_types)


def common_type(types: Sequence[ArrayType]) -> ArrayType | None:
    """The type that these all have once the weak ones give way, if there is one."""
    common = ArrayType(types[0].shape, *dtypes.promote(*(type[1:] for type in types)))
    return common if all(common.matches(t._replace(dtype=common.dtype) if t.weak else t) for t in types) else None


def check_sizes_stay_inside(who: str, program: Program) -> None:
    if type := program.data_sized_output:
        raise ShapeError(f"{who}: a result of type {type} has a size that depends on data, and cannot leave the body")


def as_arrays(tree: Any) -> Any:
    """The tree as a traced body would get it, for a body that runs in Python."""
    values, structure = to_values(tree, "operand")
    return from_values(structure, values)
