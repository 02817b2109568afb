"""A program: typed equations over primitives, each variable assigned once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from polyad.core.primitive import Effect, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import Literal
from polyad.diagnostics.source import Line
from polyad.settings import config
from polyad.shapes.polynomial import Dim, Symbol, symbols_of
from polyad.threads import cached_property

T = TypeVar("T")


class Var:
    __slots__ = ("type",)

    def __init__(self, type: ArrayType) -> None:
        self.type = type


Term: TypeAlias = Var | Literal


class Equation(NamedTuple):
    primitive: Primitive
    operands: tuple[Term, ...]
    results: tuple[Var, ...]
    line: Line

    @property
    def symbols(self) -> frozenset[Symbol]:
        return self.primitive.symbols | symbols_in(self.results)


def symbols_in(terms: Iterable[Term]) -> frozenset[Symbol]:
    return symbols_of(*(dim for term in terms for dim in term.type.shape))


def free_variables(equations: Sequence[Equation], outputs: Sequence[Term] = ()) -> tuple[Var, ...]:
    """The variables that these use and do not define."""
    defined = {var for equation in equations for var in equation.results}
    used = dict.fromkeys([*(term for equation in equations for term in equation.operands), *outputs])
    return tuple(term for term in used if isinstance(term, Var) and term not in defined)


@dataclass(frozen=True, eq=False)
class Program:
    inputs: tuple[Var, ...]
    equations: tuple[Equation, ...]
    outputs: tuple[Term, ...]

    @property
    def input_types(self) -> list[ArrayType]:
        return [var.type for var in self.inputs]

    @property
    def output_types(self) -> list[ArrayType]:
        return [term.type for term in self.outputs]

    @cached_property
    def effect(self) -> Effect:
        return max((equation.primitive.effect for equation in self.equations), default=Effect.NONE)

    @cached_property
    def depth(self) -> int:
        return max([equation.primitive.depth for equation in self.equations], default=0)

    @cached_property
    def weight(self) -> int:
        return sum([equation.primitive.weight for equation in self.equations])

    @cached_property
    def bound_symbols(self) -> frozenset[Symbol]:
        return frozenset(e.primitive.binds for e in self.equations if e.primitive.binds is not None)

    @cached_property
    def data_sized_output(self) -> ArrayType | None:
        """The type of the first output with a size that is bound in here, and so depends on data."""
        return next((t.type for t in self.outputs if not self.bound_symbols.isdisjoint(symbols_in([t]))), None)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The sizes that come from outside."""
        return symbols_in(self.inputs).union(*(e.symbols for e in self.equations)) - self.bound_symbols

    def with_sizes(self, sizes: Mapping[Symbol, Dim]) -> Program:
        sizes = {symbol: sizes[symbol] for symbol in self.symbols & sizes.keys()}
        if not sizes:
            return self
        renamed: dict[Term, Var] = {}

        def define(variables: Sequence[Var]) -> tuple[Var, ...]:
            renamed.update((var, Var(var.type.with_sizes(sizes))) for var in variables)
            return tuple(renamed[var] for var in variables)

        def use(terms: Sequence[Term]) -> tuple[Term, ...]:
            return tuple(renamed.get(term, term) for term in terms)

        inputs = define(self.inputs)
        equations = [
            Equation(e.primitive.with_sizes(sizes), use(e.operands), define(e.results), e.line) for e in self.equations
        ]
        return Program(inputs, tuple(equations), use(self.outputs))

    def with_inputs(self, inputs: Iterable[Var]) -> Program:
        return Program(tuple(inputs), self.equations, self.outputs)

    def with_outputs(self, outputs: Iterable[Term]) -> Program:
        return Program(self.inputs, self.equations, tuple(outputs))

    def derived(self, key: Hashable, derive: Callable[[], T]) -> T:
        """A result that depends only on this program and `key`, kept for as long as the program is."""
        cache: dict[Hashable, Any] = self.__dict__.setdefault("_derived", {})
        key = key, config.settings
        if key not in cache:
            cache[key] = derive()
        return cache[key]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return "\n".join(_lines(self, {}))


def _lines(program: Program, names: dict[Var, str]) -> list[str]:
    def define(variables: Sequence[Var]) -> str:
        for var in variables:
            names.setdefault(var, f"v{len(names)}")
        return ", ".join(f"{names[var]}: {var.type}" for var in variables)

    def use(term: Term) -> str:
        return names[term] if isinstance(term, Var) else str(term.data)

    lines = [f"program({define(program.inputs)}):"]
    for primitive, operands, results, _ in program.equations:
        arguments, nested = list(map(use, operands)), []
        for key, value in primitive.parameters.items():
            parts = value if isinstance(value, tuple) else (value,)
            if parts and isinstance(parts[0], Program):
                nested += [(key, part) for part in parts]
            elif value is not None and not callable(value):
                arguments.append(f"{key}={value}")
        lines.append(f"  {define(results)}{' = ' * bool(results)}{primitive.name}({', '.join(arguments)})")
        for key, part in nested:
            head, *rest = _lines(part, names)
            lines += ["    " + line for line in itertools.chain([f"{key} = {head}"], rest)]
    return [*lines, f"  return {', '.join(map(use, program.outputs))}".rstrip()]


def check_program(program: Program) -> None:
    """Assert that variables and sizes are defined before use, and that every type is the inferred one."""
    if program.__dict__.get("_is_checked"):  # It may be called from many places.
        return
    program.__dict__["_is_checked"] = True
    defined = set(program.inputs)
    sizes = set(program.symbols)
    assert len(defined) == len(program.inputs), "an input appears twice"
    assert symbols_in(program.inputs) <= sizes, "an input's size is not defined"
    for equation in program.equations:
        primitive, operands, results, _ = equation
        assert all(isinstance(t, Literal) or t in defined for t in operands), f"{primitive.name}: undefined operand"
        inferred = primitive.listed(primitive.infer(*(term.type for term in operands)))
        assert len(inferred) == len(results), f"{primitive.name}: wrong number of results"
        assert all(t.matches(var.type) for t, var in zip(inferred, results, strict=True)), (primitive, inferred)
        if primitive.binds is not None:
            assert primitive.binds not in sizes, f"{primitive.binds} is bound twice"
            sizes.add(primitive.binds)
        assert equation.symbols <= sizes, f"{primitive.name}: a size is used before it is bound"
        for value in primitive.parameters.values():
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(part, Program):
                    check_program(part)
        assert defined.isdisjoint(results), f"{primitive.name}: a variable is assigned twice"
        defined.update(results)
    assert all(isinstance(t, Literal) or t in defined for t in program.outputs), "an output is not defined"
