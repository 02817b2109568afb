"""The compiler's passes, in order."""

from __future__ import annotations

from collections.abc import Callable

from polyad.compiler.loop_passes.buffers import assign_buffers
from polyad.compiler.loop_passes.schedule import schedule
from polyad.compiler.tensor_passes import gathers
from polyad.compiler.tensor_passes.inline import simplify
from polyad.compiler.tensor_passes.long_sums import widen_sums
from polyad.compiler.tensor_passes.products import use_library
from polyad.compiler.tensor_passes.seeds import propagate_seeds
from polyad.compiler.tensor_passes.watches import search_stored_results, watched
from polyad.compiler.tensor_passes.windows import tune_windows
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.ir.loops import Procedure
from polyad.ir.tensors import Block
from polyad.primitives.markers import Watched
from polyad.transforms.lower import lower_block, lowering_by


def to_index_notation(program: Program, choose: gathers.Choice, simplify: Callable[[Block], Block] = simplify) -> Block:
    block = simplify(lower_block(prune(program)))
    if propagate_seeds(block):
        block = simplify(block)
    # A gather with nothing to sum is inlined, which may show an equality to the sum that reads it.
    while gathers.use_gathers(block, choose):
        block = simplify(block)
    return block


def to_tensors(program: Program) -> Block:
    with lowering_by({Watched: watched}):
        block = to_index_notation(program, gathers.where_surely_better)
    gathers.use_gathers(block, gathers.where_sizes_suit)
    return search_stored_results(widen_sums(use_library(simplify(block) if tune_windows(block) else block)))


def to_loops(block: Block, register_bytes: int) -> Procedure:
    procedure = assign_buffers(block)
    schedule(procedure.body, register_bytes)
    return procedure
