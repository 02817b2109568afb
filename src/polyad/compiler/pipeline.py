"""The compiler's passes, in order."""

from __future__ import annotations

from polyad.compiler.buffers import assign_buffers
from polyad.compiler.inline import simplify
from polyad.compiler.products import use_library
from polyad.compiler.schedule import schedule
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.tensor.loops import Procedure
from polyad.tensor.tensors import Block
from polyad.transforms.lower import lower_block


def to_tensors(program: Program) -> Block:
    return use_library(simplify(lower_block(prune(program))))


def to_loops(block: Block, register_bytes: int) -> Procedure:
    procedure = assign_buffers(block)
    schedule(procedure.body, register_bytes)
    return procedure
