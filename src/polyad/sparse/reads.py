"""The pattern of a tensor in index notation: an element may depend on whatever the elements that it reads do.

Every primitive lowers to such tensors, so none needs a rule of its own. The reads of a tensor are a boolean
matrix, found by evaluating its indices and conditions at all points at once. A condition that is unknown may
hold, and an index that is unknown may be anything.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polyad.ir.conditions import conjuncts
from polyad.ir.evaluation import evaluate_index
from polyad.ir.expressions import (
    Apply,
    Constant,
    Expr,
    IndexValue,
    IndexVariable,
    Indirect,
    NonNegative,
    Read,
    Source,
    index_value,
    variables_in,
)
from polyad.ir.tensors import Tensor, Update
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Atom, Dim, Shape, symbols_of
from polyad.sparse import knowledge
from polyad.sparse.knowledge import Bundles, Knowledge, Pattern, Unknown, empty, from_pairs, is_pattern, size_of

_OPERATIONS: dict[str, Any] = {"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert, "ne": np.not_equal}


class _Points:
    """Values for some index variables, as arrays that broadcast."""

    def __init__(self, known: Mapping[Source, Knowledge], values: Mapping[Any, Any]) -> None:
        self.known, self.values = known, values

    def index(self, index: Dim) -> Any:
        def atom_value(atom: Atom) -> Any:
            return self.value(atom.value) if isinstance(atom, Indirect) else self.values[atom]

        return evaluate_index(index, atom_value)

    def position(self, indices: Shape, shape: Shape) -> Any:
        """An index that is out of range belongs to a read or a write that does not happen."""
        return np.ravel_multi_index(list(map(self.index, indices)), ints(shape), mode="clip") if shape else 0

    def value(self, node: Expr) -> Any:
        match node:
            case Constant():
                return np.asarray(node.value)
            case IndexValue() | NonNegative():
                return self.index(node.index) if isinstance(node, IndexValue) else self.index(node.index) >= 0
            case Read(source=source):
                return np.ravel(self.known[source])[self.position(node.indices, source.shape)]  # type: ignore[arg-type]
        assert isinstance(node, Apply)
        operands = list(map(self.value, node.operands))
        return operands[0].astype(node.dtype) if node.name == "convert" else _OPERATIONS[node.name](*operands)


def _grid(variables: Sequence[IndexVariable], after: int = 0) -> dict[Any, Any]:
    lines = np.indices((1,) * after + ints(tuple(variable.extent for variable in variables)), sparse=True)
    return dict(zip(variables, lines[after:], strict=True))


def _variables(*symbols: frozenset[Any]) -> list[IndexVariable]:
    return sorted(variables_in(list(frozenset().union(*symbols))), key=lambda variable: variable.name)


def _groups(merged: Shape, shape: Shape) -> Pattern:
    """For each element of an array, the one that it becomes if some axes are merged to size 1."""
    count = math.prod(ints(merged))
    return knowledge.membership(np.broadcast_to(np.arange(count).reshape(ints(merged)), ints(shape)), count)


class TensorPatterns:
    """Fills in what is `known` of each tensor, in order."""

    def __init__(self, known: dict[Source, Knowledge], bundles: Bundles) -> None:
        self.known, self.bundles = known, bundles

    def _is_known(self, node: Expr, decisive: bool = True) -> bool:
        """If the node is `decisive`, it would be worth going through a loop trip by trip to know it."""
        if isinstance(node, Read) and not isinstance(self.known[node.source], np.ndarray):
            if decisive and self.known[node.source] is Unknown.WITHHELD:
                raise knowledge.NeedsEachTrip
            return False
        usable = not isinstance(node, Apply) or node.name in ("convert", *_OPERATIONS)
        return usable and all(self._is_known(child, decisive) for child in node.children)

    def _uses(self, node: Expr, tensor: Tensor, conditions: list[Expr]) -> Iterator[tuple[Read, list[Expr]]]:
        """The reads of tangents, each with the conditions under which it counts."""
        if not any(found.source is tensor or is_pattern(self.known[found.source]) for found in node.reads):
            return
        if isinstance(node, Read):
            yield node, conditions + conjuncts(node.predicate)
        elif isinstance(node, Apply) and node.name == "select":
            yield from self._uses(node.operands[1], tensor, conditions + conjuncts(node.operands[0]))
            yield from self._uses(node.operands[2], tensor, [*conditions, ~node.operands[0]])
        elif isinstance(node, Apply):
            for operand, other in zip(node.operands, reversed(node.operands), strict=True):
                by_known = node.name == "mul" and self._is_known(other, decisive=False)
                yield from self._uses(operand, tensor, conditions + [other.compare("ne", 0)] * by_known)

    def _merged(self, indices: Shape, shape: Shape) -> tuple[Shape, Shape]:
        """The indices and the shape, where all of an axis whose index is unknown counts as one element."""
        pairs = [
            (i, size) if self._is_known(index_value(i)) else (0, 1) for i, size in zip(indices, shape, strict=True)
        ]
        return tuple(i for i, _ in pairs), tuple(size for _, size in pairs)

    def _points(self, conditions: Sequence[Expr], indices: Shape) -> _Points:
        """Every point where the conditions may hold. Those that fail go before the other variables multiply them."""
        tests = [condition for condition in conditions if self._is_known(condition)]
        tested = _variables(*(test.symbols for test in tests))
        grid, passed = _Points(self.known, _grid(tested)), np.ones(ints(tuple(v.extent for v in tested)), bool)
        for test in tests:
            passed &= grid.value(test)
        others = [variable for variable in _variables(symbols_of(*indices)) if variable not in tested]
        columns = np.nonzero(passed[None])
        values = dict(zip([None, *tested], (c.reshape(-1, *[1] * len(others)) for c in columns), strict=True))
        return _Points(self.known, values | _grid(others, after=1))

    def _through(self, update: Update, tensor: Tensor, found: Read, conditions: list[Expr], source: Pattern) -> Pattern:
        """What a read gives each element of the tensor, if `source` is what each element that it may read has."""
        target, written = self._merged(update.target, tensor.shape)
        indices, read = self._merged(found.indices, found.source.shape)
        if read != found.source.shape:
            source = self.bundles.shortened(_groups(read, found.source.shape).T.tocsr() @ source)
        points = self._points(conditions, target + indices)
        rows = points.position(target, written) + points.values[None]
        sizes = math.prod(ints(written)), math.prod(ints(read))
        part = from_pairs(rows, points.position(indices, read), sizes) @ source
        return part if written == tensor.shape else _groups(written, tensor.shape) @ self.bundles.shortened(part)

    def _overwritten(self, update: Update, tensor: Tensor) -> Any:
        """The elements that an update is sure to replace."""
        if not all(map(self._is_known, [update.predicate, *map(index_value, update.target)])):
            return []
        points = self._points([update.predicate], update.target)
        return np.ravel(points.position(update.target, tensor.shape) + points.values[None])

    def add(self, tensor: Tensor) -> None:
        size, self.known[tensor] = size_of(tensor), Unknown.DATA
        if tensor.dtype.kind in "biu":
            return
        total = empty(size, self.bundles.columns)
        whole = [Update(variables_in(tensor.indices), tensor.indices, tensor.body, "add")] if tensor.body else []
        for update in whole + tensor.updates if size else ():
            if not all(variable.extent for variable in update.variables):
                continue
            if update.combine is None and total.nnz:
                kept = np.delete(np.arange(size), self._overwritten(update, tensor))
                total = from_pairs(kept, kept, (size, size)) @ total
            earlier = []
            for found, conditions in self._uses(update.value, tensor, conjuncts(update.predicate)):
                source: Any = self.known[found.source]
                if found.source is tensor:
                    earlier.append(self._through(update, tensor, found, conditions, knowledge.identity(size)))
                    continue
                elementwise = not conditions and found.indices == update.target == tensor.indices
                alike = elementwise and found.source.shape == tensor.shape
                part = source if alike else self._through(update, tensor, found, conditions, source)
                total = knowledge.union([total, part]) if total.nnz else part
            if earlier:
                total = self.bundles.of_recurrence(total, knowledge.union(earlier))
        self.known[tensor] = total
