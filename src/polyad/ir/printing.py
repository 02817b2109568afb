"""Tensors and loop nests as text."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from polyad.ir import loops
from polyad.ir.expressions import TRUE, Apply, Expr, IndexVariable, Read, Source, nodes_of
from polyad.ir.loops import Buffer, Procedure, Statement
from polyad.ir.operations import INFIX
from polyad.ir.tensors import Block, Invoke, Loop, Routine, Step, Tensor
from polyad.shapes.polynomial import Shape


def _indent(lines: Iterable[str]) -> list[str]:
    return ["  " + line for line in lines]


def _ranges(variables: Sequence[IndexVariable]) -> str:
    return " for " * bool(variables) + ", ".join(f"{variable} < {variable.extent}" for variable in variables)


class _Printer:
    def __init__(self, prefix: str, functions: Iterable[Block]) -> None:
        self.titles = {function: f"function{k}" for k, function in enumerate(functions)}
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
            lanes = f" x {source.lanes} lanes" if isinstance(source, Buffer) and source.lanes > 1 else ""
            return f"{self.name(source)}: {source.dtype}{list(source.shape)}{lanes}"

        return ", ".join(map(one, sources))

    def element(self, source: Source, indices: Shape) -> str:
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
        name = self.titles.get(step.function, name) if isinstance(step, Invoke) else name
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
            yield "  " + text + _ranges([v for v in update.variables if v not in tensor.indices])

    def statements(self, statements: Sequence[Statement]) -> list[str]:
        return [line for statement in statements for line in self.statement(statement)]

    def heading(self, statement: loops.Compound) -> str:
        match statement:
            case loops.For(variable, runs_once=True):
                return f"let {variable} = {statement.span[0]}"
            case loops.For(variable):
                manner = "cold " * statement.cold + "for"
                further = f", {statement.lanes} lanes" * (statement.lanes > 1)
            case loops.Repeat(variable):
                manner, further = "reversed " * statement.reverse + "repeat", ""
            case loops.Vector(variable, _, first, lanes, stop):
                return f"vector {variable} = {first} + lanes({lanes})" + f" masked from {stop}" * (stop is not None)
            case loops.If(condition):
                return f"if {condition}"
            case _:
                return type(statement).__name__.lower()
        start, stop = statement.span
        fuel = f", fuel {statement.fuel}" * (statement.fuel != 0)
        return f"{manner} {f'{start} <= ' * (start != 0)}{variable} < {stop}{further}{fuel}"

    def statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case loops.Store(buffer, indices, value, combine, predicate):
                yield self.assignment(self.element(buffer, indices), value, combine, predicate)
            case loops.Sweep(variables, store, initial):
                yield from [f"{self.name(store.buffer)}[...] = {initial}"] if initial else []
                yield self.statements([store])[0] + _ranges(variables)
            case loops.Compound():
                yield self.heading(statement) + ":"
                if isinstance(statement, loops.Repeat) and statement.flag:
                    yield from _indent([*self.statements(statement.test), f"stop unless {self.name(statement.flag)}"])
                yield from _indent(self.statements(statement.body))
            case loops.Parallel(variable, body, chunks, step, first, stop, privates):
                yield f"parallel {step * first} <= {variable} < {stop} in up to {chunks} chunks:"
                yield from _indent(self.statements([*(s for private in privates for s in private.clear), *body]))
                for private in privates:
                    yield f"for the {self.name(private.buffer)} of each chunk as {self.name(private.copy)}:"
                    yield from _indent(self.statements(private.merge))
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


def show_block(block: Block, functions: Mapping[Block, Block] | None = None) -> str:
    """`functions` has what has become of each one that the block invokes."""
    printer = _Printer("a", functions := functions or {})
    titled = [(block, "tensors"), *((functions[function], title) for function, title in printer.titles.items())]
    return "\n".join(line for pair in titled for line in printer.block(*pair))


def show_procedure(procedure: Procedure) -> str:
    printer, lines = _Printer("b", procedure.functions), []
    for part, title in (procedure, "loops"), *zip(procedure.functions.values(), printer.titles.values(), strict=True):
        lines += [f"{title}({printer.typed(part.parameters)}):", *_indent(printer.statements(part.body))]
        lines.append(f"  return {printer.names(part.results)}")
    return "\n".join(lines)
