"""One trace of a jitted function."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from polyad.backends.devices import Device
from polyad.backends.protocol import Executable
from polyad.core.array import Array
from polyad.core.dead_code import prune
from polyad.core.program import Program
from polyad.core.staging import Staged, stage
from polyad.core.types import ArrayType
from polyad.core.values import Concrete
from polyad.diagnostics.source import Line
from polyad.dispatch.small_sizes import Accounts
from polyad.dispatch.surroundings import Surroundings
from polyad.settings import config
from polyad.shapes.bounds import nonnegative
from polyad.shapes.guards import Guard, SizeScope, decide_for_large
from polyad.shapes.polynomial import Dim, Symbol, split_multiples, substitute, symbols_of
from polyad.shapes.spec import solve
from polyad.trees import FlatFunction, flatten, leaf_names
from polyad.trees.outlines import CannotOpen


class Compiled(NamedTuple):
    """An executable, the arguments that come before the user's, and its `entry` for those.

    If automatic sizes made it general, it has `accounts`, and may come to have `special` code for some small sizes.
    """

    executable: Executable
    constants: list[Concrete]
    entry: Callable[..., Any] | None
    accounts: Accounts | None
    special: dict[tuple[tuple[Symbol, Dim], ...], Compiled]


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
        self.recomputed: Sequence[Line] = ()  # The loops that its last call ran again, to save memory.
        self.tracing = self.compiling = 0.0  # In seconds.
        self.surroundings = Surroundings()
        self.is_untouched: Callable[[], bool] = lambda: True  # Whether all that the trace could read is as it was.
        # For each form of the program, on a device.
        self.compiled: dict[tuple[Program, Device], Compiled] = {}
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

    def sizes_for(self, given: Sequence[ArrayType]) -> dict[Symbol, Dim] | None:
        """The sizes of the program's symbols, if it serves these types."""
        if [(t.ndim, t.dtype) for t in given] != [(t.ndim, t.dtype) for t in self.types]:
            return None
        own, theirs = ([size for type in types for size in type.shape] for types in (self.types, given))
        sizes = solve(own, theirs)
        fits = [substitute(size, sizes) for size in own] == theirs and all(map(nonnegative, sizes.values()))
        return self.free(sizes) if fits and self.accepts(sizes) else None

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
    for guard in (guard for guard in guards if guard.relation == "=="):
        difference = substitute(guard.dim, solved)
        for symbol in sorted(symbols_of(difference), key=lambda s: s.key, reverse=True):
            slope, rest = split_multiples(difference, symbol)
            if slope in (1, -1) and symbol not in symbols_of(rest):
                value = {symbol: -rest * slope}
                solved = {known: substitute(size, value) for known, size in solved.items()} | value
                break
    return solved
