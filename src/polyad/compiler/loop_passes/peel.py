"""Splitting each loop with lanes into a loop over whole vectors, and peeling off those that need more care.

A last vector that is not full is shorter, if its length is known, and otherwise masked. In a padded array, the
vectors of the interior get a body of their own, which has no tests for the edges.
"""

from __future__ import annotations

from collections.abc import Callable

from polyad.compiler.costs import arithmetic
from polyad.compiler.target import Target
from polyad.ir.conditions import lower_bound
from polyad.ir.expressions import FALSE, TRUE, Expr, NonNegative, Rewriter, holds, index_variable, nodes_of
from polyad.ir.loops import Body, For, If, Procedure, Statement, Store, Vector, rewritten, walk
from polyad.ir.operations import LIBRARY_CALL
from polyad.shapes.atoms import floordiv
from polyad.shapes.polynomial import Dim, estimate, split_multiples, substitute, symbols_of

# A vector loop gets a separate tail, so that its main body needs no masks, up to this many nodes.
_MOST_NODES_WITH_TAIL = 100
# From this many vectors on, those in the interior of a padded array skip the tests for its edges.
_LEAST_INTERIOR, _MOST_NODES_WITH_INTERIOR = 4, 400


def peel(procedure: Procedure, target: Target) -> Procedure:
    return procedure.rewritten(lambda s: _split(s, target) if isinstance(s, For) and s.lanes > 1 else None)


def _when(condition: Expr, *body: Statement) -> Body:
    return body if condition is TRUE else () if condition is FALSE else (If(condition, body),)


def _split(loop: For, target: Target) -> Body:
    """The loop starts at a multiple of its lanes."""
    (start, stop), width, extent = loop.span, loop.lanes, loop.variable.extent

    def vectors(count: Dim, body: Callable[[Dim], Body]) -> Body:
        """The body, given its first trip, for each vector before number `count`."""
        if loop.bounds is None and count in (0, 1):
            return body(0) if count else ()
        vector = index_variable(f"{loop.variable.name}v", _rounded_up(extent, width) if loop.bounds else count)
        bounds = loop.bounds and (floordiv(start, width), count)
        return (For(vector, body(width * vector), bounds=bounds, fuel=loop.fuel),)

    def full(first: Dim) -> Body:
        return (Vector(loop.variable, loop.body, first, width),)

    def masked(first: Dim) -> Body:
        return (Vector(loop.variable, loop.body, first, width, stop),)

    def interior_or_edge(first: Dim) -> Body:
        interior, simplified = TRUE if has_fixed_end else holds(stop - first - width), Rewriter({}, assumed=edges)
        for slope, rest in edges.values():
            interior &= holds(rest + slope * (first if slope > 0 else first + width - 1))
        body = rewritten(loop.body, lambda s: [s.rewritten(simplified)] if isinstance(s, Store) else None)
        edge = full(first) if has_fixed_end else masked(first)
        return _when(interior, Vector(loop.variable, body, first, width)) + _when(~interior, *edge)

    whole = floordiv(stop, width)
    has_fixed_end = isinstance(stop, int) or (isinstance(extent, int) and extent % width == 0)
    rest = stop % width if isinstance(stop, int) else 0
    shorter = (Vector(loop.variable, loop.body, width * whole, rest),) if rest else ()
    if (
        estimate(extent) >= _LEAST_INTERIOR * width
        and (edges := _edges(loop))
        and not _is_long(loop, _MOST_NODES_WITH_INTERIOR)
    ):
        return vectors(whole if has_fixed_end else _rounded_up(stop, width), interior_or_edge) + shorter
    if isinstance(extent, int) and extent % width == 0:
        return vectors(whole, full)
    if target.has_masks and _is_heavy(loop, target.has_free_masks and not loop.bounds):
        return vectors(_rounded_up(stop, width), masked)
    if isinstance(stop, int):
        return vectors(whole, full) + shorter
    has_tail = holds(stop - width * whole - 1) & holds(width * whole - start)
    return vectors(whole, full) + _when(has_tail, *masked(width * whole))


def _rounded_up(size: Dim, width: int) -> Dim:
    return floordiv(size + (width - 1), width)


def _edges(loop: For) -> dict[Expr, tuple[int, Dim]]:
    """The conditions on indices that guard the loop's reads, as padding does.

    Each has a slope and a rest: it holds throughout the inner loops where `slope*variable + rest >= 0`.
    """
    guards = nodes_of(*(r.predicate for store in loop.stores for r in store.reads if r.predicate is not TRUE))
    inner = {inner.variable for inner in walk(loop.body) if isinstance(inner, For)} if guards else set()
    if inner:  # A sum over a window has further conditions, on its terms.
        guards = nodes_of(*(store.value for store in loop.stores))
    edges: dict[Expr, tuple[int, Dim]] = {}
    for node in (node for node in guards if isinstance(node, NonNegative) and not node.children):
        if not _holds_in_the_middle(node.index):  # It guards a border, such as the part of a roll that wraps round.
            continue
        if (least := lower_bound(node.index, inner)) is not None:
            slope, rest = split_multiples(least, loop.variable)
            if isinstance(slope, int) and loop.variable not in symbols_of(rest) and (slope or least == node.index):
                edges[node] = slope, rest
    return edges


def _holds_in_the_middle(index: Dim) -> bool:
    middle = substitute(index, {symbol: int(symbol.estimate()) for symbol in symbols_of(index)})
    return not isinstance(middle, int) or middle >= 0


def _is_heavy(loop: For, free_masks: bool) -> bool:
    """Whether a second copy of the body would cost more to compile than masking costs to run."""
    if any(isinstance(inner, For) and not inner.runs_once for inner in walk(loop.body)):
        return True
    return _is_long(loop, _MOST_NODES_WITH_TAIL) or (
        free_masks and arithmetic(*(store.value for store in loop.stores)) >= LIBRARY_CALL
    )


def _is_long(loop: For, most: int) -> bool:
    return len(nodes_of(*(store.value for store in loop.stores))) > most
