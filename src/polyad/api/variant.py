"""One trace of a jitted function, and its machine code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from polyad.backends.cpu.executable import Executable, to_unit
from polyad.backends.cpu.target import host
from polyad.compiler.pipeline import to_loops, to_tensors
from polyad.core.dead_code import prune
from polyad.core.staging import stage
from polyad.core.trees import FlatFunction
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, contents
from polyad.shapes.guards import SizeScope, decide_for_large
from polyad.shapes.polynomial import Dim, Symbol
from polyad.tensor.printing import show_block, show_procedure


class Variant:
    """The function traced at `types`, with a symbol of its own for each of the `declared` ones."""

    def __init__(
        self, function: FlatFunction, types: Sequence[ArrayType], declared: Sequence[Symbol]
    ) -> None:
        scope = SizeScope()
        self.symbols: dict[Symbol, Symbol] = {symbol: scope.declare(symbol.name) for symbol in declared}
        program, self.captured = stage(function, [type.with_sizes(self.symbols) for type in types], "jit")
        self.program, self.result, self.guards = prune(program), function.result, list(scope.guards)

    @property
    def reusable(self) -> bool:
        """A trace that closed over another transformation's values is good for that one call."""
        return all(isinstance(value, Concrete) for value in self.captured)

    def sizes(self, declared: Mapping[Symbol, Dim]) -> dict[Symbol, Dim]:
        return {own: declared[symbol] for symbol, own in self.symbols.items()}

    def accepts(self, declared: Mapping[Symbol, Dim]) -> bool:
        sizes = self.sizes(declared)
        return all(decide_for_large(guard.at(sizes)) for guard in self.guards)

    @functools.cached_property
    def executable(self) -> Executable:
        return Executable(self.program, self.guards)

    @functools.cached_property
    def entry(self) -> Callable[..., Any]:
        return self.executable.entry(list(map(contents, self.captured)), bare=self.result.is_leaf())


class Lowered:
    """A function traced for some arguments, to be looked at in each form on its way to machine code."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant

    def as_text(self, dialect: str = "program") -> str:
        """One of "program", "tensor", "loops", "llvm" and "asm"."""
        program, guards, target = self._variant.program, self._variant.guards, host()
        forms: dict[str, Callable[[], object]] = {
            "program": lambda: program,
            "tensor": lambda: show_block(to_tensors(program)),
            "loops": lambda: show_procedure(to_loops(to_tensors(program), target.register_bytes)),
            "llvm": lambda: to_unit(program, guards, target).module,
            "asm": lambda: target.assembly(self.as_text("llvm")),
        }
        if dialect not in forms:
            raise ValueError(f"as_text takes one of {', '.join(map(repr, forms))}, not {dialect!r}")
        return str(forms[dialect]())
