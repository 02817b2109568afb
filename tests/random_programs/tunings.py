"""Other values for the compiler's heuristics, none of which may change a result.

With them a small program takes the paths that are otherwise kept for large ones, or for other machines.
"""

import contextlib
import dataclasses
import random
from unittest import mock

from polyad.backends.cpu.emit import chunks, elements, frame
from polyad.backends.cpu.llvm import compilation
from polyad.backends.cpu.python import executable
from polyad.compiler.loop_passes import (
    cold,
    fuel,
    fuse,
    outline,
    parallelize,
    partials,
    peel,
    strips,
    subroutines,
    tile,
    unroll,
    vectorize,
)
from polyad.compiler.program_passes import loop_products, repeats
from polyad.compiler.tensor_passes import axes, gathers, inline, products
from polyad.control import cond
from polyad.primitives import slicing


def for_target(**fields):
    """Schedule for another machine. LLVM still compiles that for this one."""
    generate = executable.generate
    changed = lambda source, host, *rest: generate(source, dataclasses.replace(host, **fields), *rest)
    return executable, {"generate": changed}


TUNINGS = [
    (parallelize, {"CHUNK_WORK": 10, "_WORK_PER_PRIVATE_ELEMENT": 0}),
    (parallelize, {"CHUNK_WORK": 300, "_WORK_PER_PRIVATE_ELEMENT": 1}),
    (unroll, {"_MOST_UNROLLED_COST": 0}),
    (products, {"LEAST_SIDE": 1, "LEAST_WORK": 1}),
    (cold, {"_COLD_SHARE": 0.3}),
    (subroutines, {"_is_glue": lambda *_: True}),
    (fuse, {"WINDOW": 5}),
    for_target(first_cache_bytes=64, second_cache_bytes=64),
    (gathers, {"MOST_EXTRA_WORK": 1000}),
    (gathers, {"MOST_WINDOW": 0}),
    (inline, {"MOST_DEPTH": 3}),
    (inline, {"MOST_REPEATED_COST": 100}),
    (partials, {"_MOST_ELEMENTS": 3, "_MOST_PER_TRIP": 0}),
    (vectorize, {"_ENTRY_COST": -20, "_FOLD_COST": 0}),
    (peel, {"_MOST_NODES_WITH_TAIL": 0}),
    (peel, {"_LEAST_INTERIOR": 0}),
    (elements, {"_STREAMING_BYTES": 0}),
    (slicing, {"_LEAST_RATIO": 1}),
    (frame, {"_MOST_STACK_BUFFER": 16, "REGISTER_SIZED": 8}),
    (outline, {"LEAST_HEAVY": 1, "LEAST_WORK": 1, "LEAST_WORK_IN_LOOP": 1}),
    (outline, {"LEAST_HEAVY": 2, "LEAST_WORK": 20}),
    (frame, {"_MOST_SLOTS_IN_REGISTERS": 0}),
    (subroutines, {"LONGEST_BLOCK": 50, "PART": 25, "LONGEST_PROCEDURE": 50, "OUTER_PART": 25}),
    (subroutines, {"LONGEST_BLOCK": 2, "PART": 1, "LONGEST_PROCEDURE": 2, "OUTER_PART": 1}),
    (repeats, {"LEAST_SIZE": 1, "LEAST_SAVED": 1, "is_cheap_to_call": lambda *_: True}),
    (repeats, {"LEAST_SIZE": 2, "LEAST_SAVED": 2, "is_cheap_to_call": lambda *_: True}),
    (loop_products, {"LEAST_WEIGHTS": 1, "LEAST_TRIPS": 0}),
    (parallelize, {"CHUNK_WORK": 3, "_FEW_TRIPS": 100}),
    (chunks, {"CHUNK_TABLE_BYTES": 16}),
    (axes, {"LEAST_LOOPS": 3}),
    (compilation, {"LEAST_PART": 1}),
    (fuel, {"FUEL": 2, "LIGHT_TRIP": 0, "FEW_TRIPS": 0}),
    (frame, {"_MOST_STACK_BUFFER": -1, "REGISTER_SIZED": -1}),
    (cond, {"_MOST_SELECTED_EQUATIONS": 0}),
    (tile, {"_fetches_again": lambda *_: True, "_LEAST_TRIPS": 0, "SIDES": (3, 32)}),
    (products, {"LEAST_SIDE": 1, "LEAST_WORK": 1}, strips, {"LEAST_ROWS": 2, "LEAST_STRIPS": 1, "LEAST_CACHES": 0}),
    for_target(features=""),
    for_target(features="+avx512f"),
]


@contextlib.contextmanager
def tuned(program):
    """Apply some of the tunings if the program's seed is odd."""
    with contextlib.ExitStack() as stack:
        for tuning in random.Random(program.seed).sample(TUNINGS, 5 * (program.seed % 2)):
            for module, values in zip(tuning[::2], tuning[1::2], strict=True):
                stack.enter_context(mock.patch.multiple(module, **values))
        yield
