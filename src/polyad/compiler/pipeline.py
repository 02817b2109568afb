"""The compiler's passes, in order."""

from __future__ import annotations

from collections.abc import Callable

from polyad.compiler import gathers
from polyad.compiler.buffers import assign_buffers
from polyad.compiler.inline import simplify
from polyad.compiler.long_sums import widen_sums
from polyad.compiler.products import use_library
from polyad.compiler.schedule import schedule
from polyad.compiler.seeds import propagate_seeds
from polyad.compiler.watches import search_stored_results, watched
from polyad.compiler.windows import tune_windows
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.primitives.markers import Watched
from polyad.tensor.loops import Procedure
from polyad.tensor.tensors import Block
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
