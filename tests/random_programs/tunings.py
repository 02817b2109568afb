"""Other values for the compiler's heuristics, none of which may change a result.

With them a small program takes the paths that are otherwise kept for large ones, or for other machines.
"""

import contextlib
import random
import types
from unittest import mock

from polyad.backends.cpu.emit import codegen, elements, frame, interrupts, parts, statements
from polyad.backends.cpu.python import executable
from polyad.compiler import work
from polyad.compiler.loop_passes import fuse, partials, schedule, vectorize
from polyad.compiler.tensor_passes import gathers, inline, products
from polyad.control import cond
from polyad.primitives import slicing


def with_registers(register_bytes, to_unit=executable.to_unit):
    target = types.SimpleNamespace(register_bytes=register_bytes)
    return lambda program, guards, _, *rest: to_unit(program, guards, target, *rest)


TUNINGS = [
    (schedule, {"CHUNK_WORK": 10, "_WORK_PER_PRIVATE_ELEMENT": 0}),
    (schedule, {"CHUNK_WORK": 300, "_WORK_PER_PRIVATE_ELEMENT": 1}),
    (schedule, {"_MOST_UNROLLED_COST": 0}),
    (products, {"LEAST_SIDE": 1, "LEAST_WORK": 1}),
    (products, {"LEAST_SIDE": 1, "LEAST_WORK": 1, "LEAST_BLAS_SIDE": 2}),
    (work, {"_COLD_SHARE": 0.3}),
    (codegen, {"is_glue": lambda *_: True}),
    (fuse, {"WINDOW": 5}),
    (fuse, {"LARGE": 4, "HUGE": 8}),
    (gathers, {"MOST_EXTRA_WORK": 1000}),
    (gathers, {"MOST_WINDOW": 0}),
    (inline, {"MOST_DEPTH": 3}),
    (inline, {"MOST_REPEATED_COST": 100}),
    (partials, {"_MOST_ELEMENTS": 3, "_MOST_PER_TRIP": 0}),
    (vectorize, {"_ENTRY_COST": -20, "_FOLD_COST": 0}),
    (statements, {"_MOST_NODES_WITH_TAIL": 0}),
    (statements, {"_LEAST_INTERIOR": 0}),
    (elements, {"_STREAMING_BYTES": 0}),
    (slicing, {"_LEAST_RATIO": 1}),
    (frame, {"_MOST_STACK_BUFFER": 16, "REGISTER_SIZED": 8}),
    (parts, {"LONGEST_BLOCK": 6, "PART": 3}),
    (parts, {"LONGEST_BLOCK": 2, "PART": 1}),
    (interrupts, {"FUEL": 2, "LIGHT_TRIP": 0, "FEW_TRIPS": 0}),
    (frame, {"_MOST_STACK_BUFFER": -1, "REGISTER_SIZED": -1}),
    (cond, {"_MOST_SELECTED_EQUATIONS": 0}),
    (executable, {"to_unit": with_registers(16)}),
    (executable, {"to_unit": with_registers(64)}),
]


@contextlib.contextmanager
def tuned(program):
    """Apply some of the tunings if the program's seed is odd."""
    with contextlib.ExitStack() as stack:
        for module, values in random.Random(program.seed).sample(TUNINGS, 5 * (program.seed % 2)):
            stack.enter_context(mock.patch.multiple(module, **values))
        yield
