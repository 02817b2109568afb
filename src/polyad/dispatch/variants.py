"""One trace of a jitted function."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from polyad.absence.programs import to_run
from polyad.api.devices import xla
from polyad.backends.cpu.llvm.machine import host
from polyad.backends.cpu.python.executable import to_unit
from polyad.backends.devices import Device
from polyad.compiler.pipeline import to_loops, to_tensors
from polyad.core.array import Array
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.core.staging import Staged, stage
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.dispatch.surroundings import Surroundings
from polyad.ir.printing import show_block, show_procedure
from polyad.settings import config
from polyad.shapes.guards import Guard, SizeScope, decide_for_large
from polyad.shapes.polynomial import Dim, Symbol, split_multiples, substitute, symbols_of
from polyad.trees import FlatFunction, flatten, leaf_names
from polyad.trees.outlines import CannotOpen


class Variant:
    """The function traced at `types`, whose own symbols, if any, are those of `scope`."""

    def __init__(self, function: FlatFunction, types: Sequence[ArrayType], scope: SizeScope | None = None) -> None:
        try:
            program, self.captured = stage(function, types, "jit")
        finally:
            if scope:
                scope.open = False
        _check_updates(function, program)
        self.types, self.result, self.scope = types, function.result, scope
        self.results = function.results
        if any(result != self.result for result in self.results.values()):
            raise TypeError("jit: the structure of the result depends on the order in which branches write their keys")
        self.notes: list[str] = []
        self.surroundings = Surroundings()
        # Code for the program or its careful form: a native entry, or an XLA executable and its constants.
        self.entries: dict[Program, Callable[..., Any]] = {}
        self.placed: dict[tuple[Program, Device], tuple[Any, list[Value]]] = {}
        guards = list(scope.guards) if scope else []
        self._solved = _solve_equalities(guards)
        self.program = prune(program.with_sizes(self._solved))
        self.guards = [guard.at(self._solved) for guard in guards]

    @property
    def reusable(self) -> bool:
        """A trace that closed over another transformation's values is good for that one call."""
        return all(isinstance(value, Concrete) for value in self.captured)

    def accepts(self, sizes: Mapping[Symbol, Dim]) -> bool:
        return self.scope is None or all(decide_for_large(guard.at(sizes)) for guard in self.scope.guards)

    def free(self, sizes: Mapping[Symbol, Dim]) -> dict[Symbol, Dim]:
        """Those of the sizes that the program is written in."""
        return {symbol: size for symbol, size in sizes.items() if symbol not in self._solved}


def _check_updates(function: FlatFunction, program: Program) -> None:
    """An argument is the function's own copy, so an update that it never reads does nothing."""
    unread = {var for equation in program.equations for var in equation.results if var.type.shape}
    unread.difference_update(program.outputs, *(equation.operands for equation in program.equations))
    if not unread or config.follows_jax:
        return
    handles = list(function.given)
    with contextlib.suppress(CannotOpen):
        leaves, structure = flatten(function.received, tied=True)
        places = set(leaf_names(function.arguments, ""))
        handles += [x for x, place in zip(leaves, leaf_names(structure, ""), strict=True) if place in places]
    for handle in handles:
        if type(handle) is Array and type(new := handle._value) is Staged and new.var in unread:
            raise TypeError(
                f"jit: an argument is updated in place at {new.line}, and nothing reads the result. The caller's "
                "array keeps its value, so return the new one."
            )


def _solve_equalities(guards: Sequence[Guard]) -> dict[Symbol, Dim]:
    """Sizes that the function needed to be equal become one, so that the compiler sees it and fuses their loops."""
    solved: dict[Symbol, Dim] = {}
    for guard in guards:
        difference = substitute(guard.dim, solved)
        for symbol in (
            sorted(symbols_of(difference), key=lambda s: s.key, reverse=True) if guard.relation == "==" else ()
        ):
            slope, rest = split_multiples(difference, symbol)
            if slope in (1, -1) and symbol not in symbols_of(rest):
                value = {symbol: -rest * slope}
                solved = {known: substitute(size, value) for known, size in solved.items()} | value
                break
    return solved


@with_boundaries
class Lowered:
    """A function traced for some arguments, to be looked at in each form on its way to machine code."""

    def __init__(self, variant: Variant, sizes: Mapping[Symbol, Dim]) -> None:
        self._variant, self._sizes = variant, sizes

    def as_text(self, dialect: str = "program") -> str:
        """One of "program", "tensor", "loops", "llvm", "asm" and "stablehlo"."""
        program, guards, target = to_run(self._variant.program), self._variant.guards, host()
        forms: dict[str, Callable[[], object]] = {
            "program": lambda: self._variant.program,
            "tensor": lambda: show_block(to_tensors(program)),
            "loops": lambda: show_procedure(to_loops(to_tensors(program), target.register_bytes)),
            "llvm": lambda: to_unit(program, guards, target).module,
            "asm": lambda: target.assembly(self.as_text("llvm")),
            "stablehlo": lambda: xla("executable").Executable(program).text(self._sizes),
        }
        if dialect not in forms:
            raise ValueError(f"as_text takes one of {', '.join(map(repr, forms))}, not {dialect!r}")
        return str(forms[dialect]())
