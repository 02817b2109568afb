"""Making a function of each heavy statement of a block that has many.

Python's loops over layers or over the leaves of a tree repeat the same kernels on other buffers. As functions those are
equal, and a back end generates each once.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from polyad.compiler.costs import work_of
from polyad.ir.loops import Body, Buffer, Perform, Procedure, Repeat, Statement, Subroutine, Switch, inside
from polyad.ir.tensors import Invoke

LEAST_HEAVY = 24
# The work that hides the cost of a call. In a loop, a function also has to allocate its scratch again at each trip.
LEAST_WORK, LEAST_WORK_IN_LOOP = 300, 5000


def outline(procedure: Procedure) -> Procedure:
    body = _outlined(procedure.body, LEAST_WORK, frozenset(procedure.parameters))
    return procedure if body == procedure.body else replace(procedure, body=body)


def _outlined(block: Body, least: int, parameters: Set[Buffer]) -> Body:
    def is_heavy(statement: Statement) -> bool:
        if isinstance(statement, Perform) and isinstance(statement.step, Invoke):
            return False
        work, own = work_of([statement]), parameters.isdisjoint(statement.buffers)
        stays_in_registers = own and all(buffer.fits_registers for buffer in statement.buffers)
        return not stays_in_registers and (not isinstance(work, int) or work >= least)

    def within(statement: Statement) -> Statement:
        if not isinstance(statement, Repeat | Switch):
            return statement
        inner = LEAST_WORK_IN_LOOP if isinstance(statement, Repeat) else least
        return inside(statement, lambda body: _outlined(body, inner, parameters))

    block = tuple(map(within, block))
    heavy = set(filter(is_heavy, block if len(block) >= LEAST_HEAVY else ()))
    if len(heavy) < LEAST_HEAVY:
        return block
    return tuple(Subroutine((statement,)) if statement in heavy else statement for statement in block)
