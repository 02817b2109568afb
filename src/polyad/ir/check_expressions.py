"""What both checkers ask of expressions, and of the stores and updates that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Set

from polyad.ir.expressions import BOOL, Apply, Expr, Read, Source
from polyad.ir.operations import COMBINERS, OPERATIONS
from polyad.shapes.polynomial import Shape, Symbol


def check_bound(used: Iterable[Symbol], bound: Set[Symbol]) -> None:
    assert bound.issuperset(used), f"{set(used) - bound} is used where it is not bound"  # type: ignore[attr-defined]


def check_types(node: Expr) -> None:
    """Nodes never change, so each is checked once."""
    if node.is_checked:
        return
    for child in node.children:
        check_types(child)
    if isinstance(node, Read):
        assert len(node.indices) == len(node.source.shape), f"{node} has the wrong rank"
        assert node.predicate.dtype == BOOL, f"the predicate of {node} is no bool"
    elif isinstance(node, Apply):
        assert node.name in OPERATIONS, f"there is no operation {node.name}"
        (arity, _, result), types = OPERATIONS[node.name], [operand.dtype for operand in node.operands]
        assert len(types) == arity, f"{node.name} takes {arity} operands"
        assert node.name != "select" or types.pop(0) == BOOL, "the condition of select is no bool"
        assert len(set(types)) == 1, f"{node.name} mixes the dtypes {types}"
        expected = {"same": types[0], "bool": BOOL, "given": node.dtype}[result]
        assert node.dtype == expected, f"{node} has the wrong dtype"
    node.is_checked = True


def check_write(target: Source, indices: Shape, value: Expr, combine: str | None, predicate: Expr) -> None:
    shape = target.shape
    assert len(indices) == len(shape), f"a write at {indices} to an array of shape {shape} has the wrong rank"
    assert value.dtype == target.dtype, f"a value of dtype {value.dtype} is written to an array of {target.dtype}"
    assert predicate.dtype == BOOL, "the predicate of a write is no bool"
    assert combine is None or combine in COMBINERS, f"{combine} is no combiner"


def check_alike(given: Iterable[Source], expected: Iterable[Source], what: str) -> None:
    """Equal sizes may have different names, so only ranks and dtypes are compared."""
    a, b = ([(len(x.shape), x.dtype) for x in side] for side in (given, expected))
    assert a == b, f"{what} have the ranks and dtypes {a}, not {b}"
