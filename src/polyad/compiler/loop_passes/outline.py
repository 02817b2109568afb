"""Making a function of each heavy statement of a block that has many.

Python's loops over layers or over the leaves of a tree repeat the same kernels on other buffers. As functions those are
equal, and a back end generates each once.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from polyad.compiler.costs import modest, work_of
from polyad.ir.loops import Body, Buffer, Procedure, Repeat, Statement, Subroutine, Switch, inside

LEAST_HEAVY = 24
# The work that hides the cost of a call. In a loop, a function also has to allocate its scratch again at each trip.
LEAST_WORK, LEAST_WORK_IN_LOOP = 300, 5000
# What is left between the calls needs no good code if it is at most this share of the work.
_GLUE_SHARE = 0.002


def outline(procedure: Procedure) -> Procedure:
    body = _outlined(procedure.body, LEAST_WORK, frozenset(procedure.parameters))
    if body == procedure.body:
        return procedure
    rest = work_of(statement for statement in body if not isinstance(statement, Subroutine))
    is_glue = isinstance(rest, int) and rest <= _GLUE_SHARE * modest(work_of(body))
    return replace(procedure, body=body, is_glue=procedure.is_glue or is_glue)


def _outlined(block: Body, least: int, parameters: Set[Buffer]) -> Body:
    def is_heavy(statement: Statement) -> bool:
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
