"""Tensors and loop nests as text."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from polyad.ir import loops
from polyad.ir.expressions import INFIX, TRUE, Apply, Expr, Read, Source, nodes_of
from polyad.ir.loops import Buffer, Procedure, Statement
from polyad.ir.tensors import Block, Loop, Routine, Step, Tensor
from polyad.shapes.polynomial import Shape


def _indent(lines: Iterable[str]) -> list[str]:
    return ["  " + line for line in lines]


class _Printer:
    def __init__(self, prefix: str) -> None:
        self._names = (f"{prefix}{k}" for k in itertools.count())
        self._named: set[Source] = set()

    def name(self, source: Source) -> str:
        if source not in self._named:
            self._named.add(source)
            source.name = next(self._names)
        return source.name

    def names(self, sources: Sequence[Source]) -> str:
        return ", ".join(map(self.name, sources))

    def typed(self, sources: Sequence[Source]) -> str:
        def one(source: Source) -> str:
            shape = source.kept(source.shape) if isinstance(source, Buffer) else source.shape
            lanes = f" x {source.lanes} lanes" if isinstance(source, Buffer) and source.lanes > 1 else ""
            return f"{self.name(source)}: {source.dtype}{list(shape)}{lanes}"

        return ", ".join(map(one, sources))

    def element(self, source: Source, indices: Shape) -> str:
        indices = source.kept(indices) if isinstance(source, Buffer) else indices
        return self.name(source) + (str(list(indices)) if indices else "")

    def assignment(self, target: str, value: Expr, combine: str | None = None, predicate: Expr = TRUE) -> str:
        """Shared subexpressions are named, or the text could grow exponentially."""
        nodes = nodes_of(value, predicate)
        uses = Counter(child for node in nodes if isinstance(node, Apply) for child in node.children)
        texts: dict[Expr, str] = {}
        shared: list[str] = []
        for node in nodes:
            if isinstance(node, Apply):
                texts[node] = node.format([texts[operand] for operand in node.operands])
                if uses[node] > 1:
                    shared.append(f"e{len(shared)} = {texts[node]}")
                    texts[node] = f"e{len(shared) - 1}"
            else:
                texts[node] = self.element(node.source, node.indices) if isinstance(node, Read) else repr(node)
        text = f"{target} {INFIX.get(combine, combine) if combine else ''}= {texts[value]}"
        return text + f" if {texts[predicate]}" * (predicate is not TRUE) + f" where {', '.join(shared)}" * bool(shared)

    def call(self, step: Step, operands: Sequence[Source], results: Sequence[Source]) -> str:
        name = step.name if isinstance(step, Routine) else type(step).__name__.lower()
        bound = f" binding {step.binds}" if step.binds else ""
        return f"{self.typed(results)}{' = ' * bool(results)}{name}({self.names(operands)}){bound}"

    def block(self, block: Block, title: str) -> Iterator[str]:
        yield f"{title}({self.typed(block.parameters)}):"
        for node in block.nodes:
            if isinstance(node, Tensor):
                yield from _indent(self.tensor(node))
                continue
            over = f" for {node.counter} < {node.counter.extent}" if isinstance(node, Loop) else ""
            yield f"  {self.call(node, node.operands, node.results)}{over}"
            for inner in node.blocks:
                yield from _indent(_indent(self.block(inner, "block")))
        yield f"  return {self.names(block.results)}"

    def tensor(self, tensor: Tensor) -> Iterator[str]:
        yield self.typed([tensor])
        if tensor.body is not None:
            yield "  " + self.assignment(self.element(tensor, tensor.indices), tensor.body)
        for update in tensor.updates:
            text = self.assignment(self.element(tensor, update.target), update.value, update.combine, update.predicate)
            ranges = ", ".join(f"{v} < {v.extent}" for v in update.variables if v not in tensor.indices)
            yield f"  {text}{' for ' * bool(ranges)}{ranges}"

    def statements(self, statements: Sequence[Statement]) -> list[str]:
        return [line for statement in statements for line in self.statement(statement)]

    def statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case loops.Store(buffer, indices, value, combine, predicate):
                yield self.assignment(self.element(buffer, indices), value, combine, predicate)
            case loops.For():
                yield from (f"partial {self.typed([buffer])}" for buffer in statement.partials)
                yield from self.statements(statement.before)
                manner = f"vector({statement.lanes}) " * (statement.lanes > 1) + "unrolled " * statement.unrolled
                threads, variable = "parallel " * bool(statement.parallel), statement.variable
                yield f"{threads}{manner}for {variable} < {variable.extent}:"
                yield from (f"  scratch {self.typed([buffer])}" for buffer in statement.scratch)
                yield from _indent(self.statements(statement.body))
                yield from self.statements(statement.after)
            case loops.Repeat():
                manner = "parallel " * bool(statement.parallel) + "reversed " * statement.reverse
                yield f"{manner}repeat {statement.variable} < {statement.variable.extent}:"
                yield from _indent(self.statements(statement.test))
                yield from [f"  stop unless {self.name(statement.flag)}"] if statement.flag else []
                yield from _indent(self.statements(statement.body))
            case loops.Switch(index, cases):
                for number, case in enumerate(cases):
                    yield f"if {self.name(index)} == {number}:"
                    yield from _indent(self.statements(case))
            case loops.Perform(step, operands, results):
                yield self.call(step, operands, results)
            case loops.Move(target, source, swap):
                yield f"{self.name(target)} {'<->' if swap else '<-'} {self.name(source)}"
            case loops.Allocate(buffer):
                yield f"allocate {self.typed([buffer])}"
            case loops.Free(buffer):
                yield f"free {self.name(buffer)}"


def show_block(block: Block) -> str:
    return "\n".join(_Printer("a").block(block, "tensors"))


def show_procedure(procedure: Procedure) -> str:
    printer = _Printer("b")
    head = f"loops({printer.typed(procedure.parameters)}):"
    return "\n".join(
        [head, *_indent(printer.statements(procedure.body)), f"  return {printer.names(procedure.results)}"]
    )
