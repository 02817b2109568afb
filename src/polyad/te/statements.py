"""Writing a block of tensors as the lines of a formula."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from polyad.ir import expressions
from polyad.ir.conditions import conjuncts
from polyad.ir.expressions import Apply, Expr, IndexVariable, Read, Rewriter, Source, variables_in
from polyad.ir.operations import INFIX
from polyad.ir.tensors import BindSize, Block, Branch, Loop, Routine, Step, Tensor, Update, all_nodes, identity_of
from polyad.shapes.polynomial import Dim, Shape, Symbol
from polyad.te.algebra import stripped
from polyad.te.styles import Text
from polyad.te.writing import Binding, Given, Phrase, Writer

_REDUCTIONS = {"add": "sum", "mul": "prod", "and": "all", "or": "any"}
# A sum that is used once is written where it is used, if it has no more than this many characters as text.
_LONGEST_NESTED = 50


class Lines:
    """`names` has those of the block's parameters and results, and `taken` every name that is the user's own."""

    def __init__(self, block: Block, style: Text, names: dict[Source, str], taken: set[str]) -> None:
        self.style, self.names, self.taken = style, dict(names), taken
        self.writer = Writer(style, self._read)
        self._counters: dict[Symbol, Dim] = {}
        self._in_scope: list[str] = []
        self._nested: set[Source] = set()
        tensors = (node for _, node in all_nodes(block) if isinstance(node, Tensor))
        reads = (found for tensor in tensors for expression in tensor.expressions for found in expression.reads)
        shifted = {found.source for found in reads if not all(isinstance(i, int | Symbol) for i in found.indices)}
        self._nestable = {tensor for tensor, count in uses_in(block).items() if count == 1} - shifted
        self._whole: set[Source] = {*names, *needed_whole(block)}

    def name(self, source: Source) -> str:
        if source not in self.names:
            used = {*self.taken, *self.names.values()}
            self.names[source] = next(name for k in itertools.count(1) if (name := f"t{k}") not in used)
        return self.style.name(self.names[source])

    def _listed(self, sources: Sequence[Source]) -> str:
        return ", ".join(map(self.name, sources))

    def _lettered(self, variables: Sequence[IndexVariable]) -> dict[Symbol, Dim]:
        """Give each variable a letter that is not in use, and leave it in scope."""
        letters = itertools.chain("ijlpqrsuv", (f"i{k}" for k in itertools.count(1)))
        free = (letter for letter in letters if letter not in self.taken and letter not in self._in_scope)
        renamed = {variable: expressions.index_variable(next(free), variable.extent) for variable in variables}
        self._in_scope += [variable.name for variable in renamed.values()]
        return {**self._counters, **renamed}  # type: ignore[dict-item]

    def _element(self, source: Source, indices: Shape, given: Given = ()) -> str:
        if source not in self._whole:  # Nobody sees its shape, so it can do without axes of size 1.
            indices = tuple(index for index, size in zip(indices, source.shape, strict=True) if size != 1)
        return self.style.element(self.name(source), [self.writer.index(index, given).text for index in indices])

    def _read(self, found: Read, given: Given) -> Phrase:
        if found.source in self._nested:
            assert isinstance(found.source, Tensor)
            return self._value(found.source, found.indices, given)
        return Phrase(self._element(found.source, found.indices, given))

    def _value(self, tensor: Tensor, indices: Shape, given: Given) -> Phrase:
        """An element of a tensor whose updates are all reductions."""
        at = {**self._counters, **{v: i for v, i in zip(tensor.indices, indices, strict=True) if isinstance(v, Symbol)}}
        assert tensor.body is not None
        parts = [self._reduction(update, at, given) for update in tensor.updates]
        combine = tensor.updates[0].combine if tensor.updates else None
        if combine is None or tensor.body is not identity_of(combine, tensor.dtype):
            parts.insert(0, self.writer.expression(Rewriter(at)(tensor.body), given))
        if len(parts) == 1:
            return parts[0]
        if combine != "add":
            return Phrase(self.style.call(_REDUCTIONS.get(str(combine), str(combine)), [part.text for part in parts]))
        return Phrase(" + ".join(self.writer.at_least(Binding.SUM, part) for part in parts), Binding.SUM)

    def _reduction(self, update: Update, at: dict[Symbol, Dim], given: Given) -> Phrase:
        assert update.combine is not None
        depth, summed = len(self._in_scope), [variable for variable in update.variables if variable not in at]
        letters = self._lettered(summed)
        rewrite = Rewriter(letters | at)
        value, condition = stripped(rewrite(update.value), given), rewrite(update.predicate)
        while isinstance(value, Apply) and value.name == "select" and _is_neutral(value.operands[2], update.combine):
            condition, value = condition & value.operands[0], stripped(value.operands[1], given)
        where = self.writer.condition(condition, given)
        term = self.writer.expression(value, (*given, *conjuncts(condition)))
        del self._in_scope[depth:]
        if not summed:
            neutral = self.writer.expression(identity_of(update.combine, value.dtype)).text
            return Phrase(self.style.piece("select", where.text, term.text, neutral), Binding.CHOICE) if where else term
        ranges = [self.writer.range(variable) for variable in variables_in([letters[v] for v in summed])]
        enclosed = self.style.fraction_groups  # In text, a sum has brackets of its own.
        body = self.writer.at_least(Binding.OR if enclosed else Binding.PRODUCT, term)
        name = _REDUCTIONS.get(update.combine, update.combine)
        text = self.style.reduction(name, body, ranges, where.text if where else "")
        return Phrase(text, Binding.ATOM if enclosed else Binding.SUM)

    def _assignment(self, tensor: Tensor, update: Update | None) -> str:
        """One update, or else the whole tensor."""
        depth, variables = len(self._in_scope), update.variables if update else variables_in(tensor.indices)
        letters = self._lettered(variables)
        rewrite, own = Rewriter(letters), variables_in([letters[variable] for variable in variables])
        given = tuple(expressions.holds(variable.extent - 1) for variable in own)
        target = tuple(map(rewrite.index, update.target if update else tensor.indices))
        sign, where = "", None
        if update:
            condition = rewrite(update.predicate)
            sign, where = INFIX.get(update.combine or "", update.combine or ""), self.writer.condition(condition, given)
            given += tuple(conjuncts(condition))
        value = self.writer.expression(rewrite(update.value), given) if update else self._value(tensor, target, given)
        line = self.style.piece("assign", self._element(tensor, target, given), sign, value.text)
        del self._in_scope[depth:]
        line += self.style.piece("ranges", ", ".join(map(self.writer.range, own))) if own else ""
        return line + (self.style.piece("if", where.text) if where else "")

    def _is_short(self, tensor: Tensor) -> bool:
        style, names = self.style, dict(self.names)
        self.style = self.writer.style = Text()
        length = len(self._value(tensor, tensor.indices, ()).text)
        self.style, self.writer.style, self.names = style, style, names
        return length <= _LONGEST_NESTED

    def _tensor(self, tensor: Tensor) -> Iterator[str]:
        combiners = {update.combine for update in tensor.updates}
        only_reduces = all(update.target == tensor.indices and update.combine for update in tensor.updates)
        if tensor.body and len(combiners) <= 1 and only_reduces:
            if tensor.updates and tensor in self._nestable and self._is_short(tensor):
                self._nested.add(tensor)
            else:
                yield self._assignment(tensor, None)
            return
        if tensor.body:
            yield self._assignment(tensor, Update(variables_in(tensor.indices), tensor.indices, tensor.body))
        yield from (self._assignment(tensor, update) for update in tensor.updates)

    def _set(self, targets: Sequence[Source], sources: Sequence[Source]) -> list[str]:
        return [self.style.piece("assign", self._listed(targets), "", self._listed(sources))] if targets else []

    def _indented(self, lines: Sequence[str]) -> list[str]:
        return [self.style.piece("indent") + line for line in lines]

    def _loop(self, loop: Loop) -> Iterator[str]:
        words, carried, count = self.style.words, loop.results[: len(loop.operands)], len(loop.operands)
        yield from self._set(carried, loop.operands)
        self.names.update(zip(loop.body.parameters, map(self.names.__getitem__, carried), strict=True))
        self._counters = self._lettered([loop.counter])
        (counter,) = variables_in([self._counters[loop.counter]])
        yield words("for ") + self.writer.range(counter) + words(", backwards:" if loop.reverse else ":")
        lines = []
        if loop.condition:
            lines += [*self.block(loop.condition), words("stop unless ") + self.name(loop.condition.results[0])]
        lines += self.block(loop.body)
        for stack, piece in zip(loop.results[count:], loop.body.results[count:], strict=True):
            lines.append(self.style.piece("assign", self._element(stack, (counter,)), "", self.name(piece)))
        yield from self._indented(lines + self._set(carried, loop.body.results[:count]))
        del self._counters[loop.counter], self._in_scope[-1]

    def _step(self, step: Step) -> Iterator[str]:
        style = self.style
        if isinstance(step, Loop):
            yield from self._loop(step)
        elif isinstance(step, Branch):
            for number, block in enumerate(step.branches):
                yield f"{style.words('if ')}{self.name(step.operands[0])} {style.piece('eq')} {number}:"
                self._listed(step.operands)
                self.names.update(zip(block.parameters, map(self.names.__getitem__, step.operands[1:]), strict=True))
                yield from self._indented([*self.block(block), *self._set(step.results, block.results)])
        elif isinstance(step, BindSize):
            yield style.piece("assign", style.name(step.symbol.name), "", self._listed(step.operands))
        elif step.results:
            function = step.name if isinstance(step, Routine) else "callback"
            call = style.call(function, list(map(self.name, step.operands)))
            yield style.piece("assign", self._listed(step.results), "", call)

    def block(self, block: Block) -> Iterator[str]:
        for node in block.nodes:
            yield from self._tensor(node) if isinstance(node, Tensor) else self._step(node)


def _is_neutral(value: Expr, combine: str) -> bool:
    if not isinstance(value, expressions.Constant):
        return False
    return expressions.is_zero(value) if combine == "add" else value is identity_of(combine, value.dtype)


def needed_whole(top: Block) -> Iterator[Source]:
    """The results, and whatever passes into or out of a step."""
    yield from top.results
    for _, node in all_nodes(top):
        if isinstance(node, Step):
            yield from (*node.operands, *node.results)
            yield from (tensor for inner in node.blocks for tensor in (*inner.parameters, *inner.results))


def uses_in(top: Block) -> Counter[Source]:
    """How often each tensor would be written out. One that is needed whole counts as used many times."""
    uses: Counter[Source] = Counter([*needed_whole(top)] * 2)

    def count(node: Expr) -> None:
        if isinstance(node, Read):
            uses[node.source] += 1
        for child in dict.fromkeys(node.children[isinstance(node, Read) :]):
            count(child)

    for _, node in all_nodes(top):
        if isinstance(node, Tensor):
            for expression in node.expressions:
                count(expression)
    return uses
