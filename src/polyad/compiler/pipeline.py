"""The compiler: its passes, in order. Each takes a program in one form and gives another, and changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from polyad.compiler.loop_passes.buffers import assign_buffers
from polyad.compiler.loop_passes.cold import mark_cold
from polyad.compiler.loop_passes.contract import contract
from polyad.compiler.loop_passes.fuel import add_fuel
from polyad.compiler.loop_passes.fuse import fuse
from polyad.compiler.loop_passes.in_place import overwrite_carries
from polyad.compiler.loop_passes.lifetimes import free
from polyad.compiler.loop_passes.outline import outline
from polyad.compiler.loop_passes.parallelize import parallelize
from polyad.compiler.loop_passes.partials import add_partials
from polyad.compiler.loop_passes.peel import peel
from polyad.compiler.loop_passes.strips import run_in_strips
from polyad.compiler.loop_passes.subroutines import cut_long_blocks
from polyad.compiler.loop_passes.tile import tile
from polyad.compiler.loop_passes.unroll import unroll
from polyad.compiler.loop_passes.vectorize import vectorize
from polyad.compiler.program_passes.loop_products import move_loop_products
from polyad.compiler.program_passes.repeats import share_repeats
from polyad.compiler.target import Target
from polyad.compiler.tensor_passes.axes import merge_axes
from polyad.compiler.tensor_passes.broadcasts import sum_before_broadcasting
from polyad.compiler.tensor_passes.gathers import gather_where_better, gather_where_sizes_suit
from polyad.compiler.tensor_passes.inline import simplify
from polyad.compiler.tensor_passes.long_sums import widen_sums
from polyad.compiler.tensor_passes.products import use_library
from polyad.compiler.tensor_passes.seeds import follow_seeds
from polyad.compiler.tensor_passes.watches import search_stored_results, watched
from polyad.compiler.tensor_passes.windows import tune_windows
from polyad.core.dead_code import prune
from polyad.core.program import Program, check_program
from polyad.ir.check_loops import check_procedure
from polyad.ir.check_tensors import check_block
from polyad.ir.loops import Procedure
from polyad.ir.tensors import Block, functions_of
from polyad.primitives.markers import Watched
from polyad.transforms import lower as lowering


class Pass(NamedTuple):
    """`run` takes the program, and the target too if the pass `is_tuned` to it."""

    name: str
    run: Callable[..., Any]
    is_tuned: bool = False


PROGRAM_PASSES = [Pass("loop_products", move_loop_products), Pass("repeats", share_repeats)]
TENSOR_PASSES = [
    Pass("inline", simplify),
    Pass("seeds", follow_seeds),
    Pass("gathers", gather_where_better),
    Pass("sized_gathers", gather_where_sizes_suit),
    Pass("windows", tune_windows),
    Pass("broadcasts", sum_before_broadcasting),
    Pass("products", use_library),
    Pass("long_sums", widen_sums),
    Pass("axes", merge_axes),
    Pass("watches", search_stored_results),
]
LOOP_PASSES = [
    Pass("buffers", assign_buffers),
    Pass("fuse", fuse, is_tuned=True),
    Pass("strips", run_in_strips, is_tuned=True),
    Pass("contract", contract),
    Pass("in_place", overwrite_carries),
    Pass("free", free),
    Pass("cold", mark_cold),
    Pass("vectorize", vectorize, is_tuned=True),
    Pass("parallelize", parallelize, is_tuned=True),
    Pass("fuel", add_fuel, is_tuned=True),
    Pass("partials", add_partials, is_tuned=True),
    Pass("outline", outline),
    Pass("unroll", unroll),
    Pass("tile", tile, is_tuned=True),
    Pass("peel", peel, is_tuned=True),
    Pass("subroutines", cut_long_blocks),
]

# Whether to check the program before the first pass and after each. The tests and the fuzzer do.
checking = False
_CHECKERS: dict[type, Callable[[Any], None]] = {Program: check_program, Block: check_block, Procedure: check_procedure}


def lower(program: Program, rules: lowering.Rules | None = None, origins: bool = False, whole: bool = True) -> Block:
    """The tensors that the first pass over them takes. A back end may give `rules` of its own for some primitives.

    One that can `Invoke` functions need not take the program `whole`.
    """
    program = prune(program) if whole else run(PROGRAM_PASSES, prune(program))
    return lowering.lower(program, {Watched: watched, **(rules or {})}, origins)


def run(passes: Sequence[Pass], ir: Any, target: Target | None = None, after: str | None = None) -> Any:
    """Run the passes, or those up to the one named `after`."""
    names = [name for name, *_ in passes]
    if after is not None and after not in names:
        raise ValueError(f"after is one of {', '.join(map(repr, names))}, not {after!r}")
    if checking:
        _check(ir, f"before the pass {names[0]}")
    for name, rewrite, is_tuned in passes[: names.index(after) + 1] if after else passes:
        given, ir = ir, rewrite(ir, target) if is_tuned else rewrite(ir)
        if checking and ir is not given:
            _check(ir, f"after the pass {name}")
    return ir


def _check(ir: Program | Block | Procedure, when: str) -> None:
    try:
        _CHECKERS[type(ir)](ir)
    except AssertionError as error:
        error.add_note(f"The program is ill formed {when}.")
        raise


def to_loops(block: Block, target: Target, after: str | None = None) -> Procedure:
    """Each function that the block invokes goes through the passes once."""

    def compiled(block: Block) -> Procedure:
        return run(LOOP_PASSES, run(TENSOR_PASSES, block, target), target, after)  # type: ignore[no-any-return]

    return replace(compiled(block), functions={function: compiled(function) for function in functions_of(block)})
