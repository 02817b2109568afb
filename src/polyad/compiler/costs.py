"""Rough costs, in units of one simple instruction. They only ever choose between correct programs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from polyad.ir.expressions import Apply, Expr, Read, nodes_of
from polyad.ir.loops import Counted, For, Parallel, Perform, Statement, Store, walk
from polyad.ir.operations import LIBRARY_CALL, OPERATIONS
from polyad.ir.tensors import BindSize, Fail, Invoke, Routine
from polyad.shapes.atoms import FloorDiv, Mod, floordiv
from polyad.shapes.polynomial import Dim, atoms_of, product, substitute, symbols_of

INDEX_DIVISION = 6
_COMPLEX_FACTORS = {"add": 2, "sub": 2, "mul": 8, "div": 4}
# What the trips of a `while` and the work of a routine are taken to be.
UNKNOWN_TRIPS, _ROUTINE_WORK, _WORK_PER_ROUTINE_ELEMENT = 100, 1000, 100


def divides(index: Dim) -> bool:
    return any(isinstance(atom, FloorDiv | Mod) for atom in atoms_of(index))


def arithmetic(*roots: Expr) -> int:
    """The cost of computing the expressions, given the elements that they read."""
    if len(roots := tuple([root for root in roots if root.children or type(root) is Read])) == 1:
        if (known := roots[0].cost) is None:
            known = roots[0].cost = _arithmetic(roots)
        return known
    return _arithmetic(roots)


def _arithmetic(roots: Sequence[Expr]) -> int:
    total = 0
    for node in nodes_of(*roots):
        if isinstance(node, Apply):
            cost = OPERATIONS[node.name].cost if node.name in OPERATIONS else LIBRARY_CALL  # Formulas have others.
            total += cost * (_COMPLEX_FACTORS.get(node.name, 1) if node.dtype.kind == "c" else 1)
        elif isinstance(node, Read):
            total += INDEX_DIVISION * any(map(divides, node.indices[:-1]))
    return total


def work_of(statements: Iterable[Statement], most_lanes: int = 1) -> Dim:
    """The instructions that statements run, in terms of the sizes. Vectors gain at most `most_lanes`."""
    total: Dim = 0
    for statement in statements:
        match statement:
            case Store():
                total += arithmetic(*statement.expressions) + len(statement.reads) + 1
            case Perform(step=Invoke(work=work)):
                total += work
            case Perform(step=Routine(name="matmul", options=options)):
                total += _ROUTINE_WORK + floordiv(product(options.sizes), 4 * most_lanes)  # type: ignore[attr-defined]
            case Perform(step=BindSize() | Fail()):
                total += 2
            case Perform():
                total += _ROUTINE_WORK
            case For(bounds=(start, stop)) if isinstance(trips := stop - start, int):
                total += trips * work_of(statement.body, most_lanes)
            case Parallel():
                total += work_of(statement.body, most_lanes)
            case Counted():
                lanes = min(statement.lanes, most_lanes) if isinstance(statement, For) else 1
                first_trip = substitute(work_of(statement.body, most_lanes), {statement.variable: 0})
                total += floordiv(statement.variable.extent * first_trip, lanes)
            case _:
                total += sum((work_of(body, most_lanes) for body in statement.bodies), 0)
    return total


def modest(work: Dim) -> int:
    """The work if unknown sizes are not large."""
    value = substitute(work, dict.fromkeys(symbols_of(work), UNKNOWN_TRIPS))
    return value if isinstance(value, int) else 0


def from_outside(work: Dim, statement: Statement) -> Dim:
    """The work, with a guess for each size that is bound only in the statement."""
    return substitute(work, {size: UNKNOWN_TRIPS for inner in walk([statement]) for size in inner.binds})


def work_of_trip(loop: Counted, most_lanes: int) -> Dim:
    """On the high side for routines, whose work may grow faster than their data."""
    work = 1 + sum((work_of(body, most_lanes) for body in loop.bodies), 0)
    if isinstance(loop, For):
        return work
    calls = [inner for inner in walk([loop]) if isinstance(inner, Perform) and isinstance(inner.step, Routine)]
    work += sum((buffer.size for call in calls for buffer in call.operands), 0) * _WORK_PER_ROUTINE_ELEMENT
    return substitute(from_outside(work, loop), {loop.variable: 0})
