"""Marking the kernels that together do next to none of the work, so that compile time goes where run time does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from polyad.compiler.costs import UNKNOWN_TRIPS, modest, work_of
from polyad.ir.loops import For, Kernel, Procedure, Repeat, Statement
from polyad.shapes.polynomial import Dim

# Plain loops may do this share of the scalar work. Beside vector code that is some ten times as much of the time.
_COLD_SHARE = 0.004
# The rest of the work may lie in a branch that is not taken, so none does more than some 100 microseconds.
_MOST_COLD_WORK = 150_000


def mark_cold(procedure: Procedure) -> Procedure:
    runs = dict(_kernels(procedure.body))
    work = {kernel: work_of([kernel]) * count for kernel, count in runs.items()}
    budget, cheap = _COLD_SHARE * modest(sum(work.values(), 0)), set()
    for cost, kernel in sorted(((c, k) for k, c in work.items() if isinstance(c, int)), key=lambda pair: pair[0]):
        if (budget := budget - cost) >= 0 and cost <= _MOST_COLD_WORK:
            cheap.add(kernel)
    # What a hot loop carries can stay in registers only if every access to it has a constant index.
    repeated = (kernel for kernel, count in runs.items() if count != 1 and kernel not in cheap)
    carried = {buffer for kernel in repeated for buffer in kernel.buffers if buffer.fits_registers}
    loops = {loop for kernel in cheap if carried.isdisjoint(kernel.buffers) for loop in kernel.body}
    if not loops:
        return procedure
    return procedure.rewritten(lambda s: [replace(s, cold=s in loops)] if isinstance(s, For) else None)


def _kernels(statements: Sequence[Statement], runs: Dim = 1) -> Iterator[tuple[Kernel, Dim]]:
    """Each kernel, and how often it runs."""
    for statement in statements:
        if isinstance(statement, Kernel):
            yield statement, runs
            continue
        trips: Dim = 1
        if isinstance(statement, Repeat):
            trips = UNKNOWN_TRIPS if statement.flag else statement.variable.extent
        for body in statement.bodies:
            yield from _kernels(body, runs * trips)
