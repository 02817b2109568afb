"""A program as JAX shows a jaxpr, for libraries that read its equations or interpret them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple, cast

from polyad.compat import primitives
from polyad.compat.arrays import ShapedArray, array_of, aval_of, operand
from polyad.core import program as ours
from polyad.core.primitive import Effect, Primitive, snake_case
from polyad.custom.defined import Defined
from polyad.primitives.elementwise import Scalar
from polyad.threads import cached_property


class Var:
    def __init__(self, aval: ShapedArray) -> None:
        self.aval = aval


class Literal:
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, val: Any, aval: ShapedArray) -> None:
        self.val, self.aval = val, aval


class JaxprEqn(NamedTuple):
    primitive: Any
    invars: list[Var | Literal]
    outvars: list[Var | Literal]
    params: dict[str, Any]
    effects: frozenset[Effect]


class Jaxpr:
    """A program whose first `count` inputs are constants. Two are equal only if they are the same."""

    def __init__(self, program: ours.Program, count: int = 0, keys_out: Sequence[bool] = ()) -> None:
        self.program, self._count, self.keys_out = program, count, keys_out or [False] * len(program.outputs)
        self._vars: dict[ours.Var, Var] = {}

    def _atoms(self, terms: Sequence[ours.Term]) -> list[Var | Literal]:
        return [
            self._vars.setdefault(term, Var(aval_of(term.type)))
            if isinstance(term, ours.Var)
            else Literal(array_of(term), aval_of(term.type))
            for term in terms
        ]

    constvars = property(lambda self: self._atoms(self.program.inputs[: self._count]))
    invars = property(lambda self: self._atoms(self.program.inputs[self._count :]))
    outvars = property(lambda self: self._atoms(self.program.outputs))

    @cached_property
    def eqns(self) -> list[JaxprEqn]:
        found = []
        for primitive, operands, results, _ in self.program.equations:
            if isinstance(primitive, Defined) and isinstance(primitive.definition, primitives.Application):
                shown, params = primitive.definition.primitive, primitive.definition.params
            else:
                shown = builtin(cast(Any, type(primitive)), primitive.name if isinstance(primitive, Scalar) else None)
                params = {field.name: _shown(getattr(primitive, field.name)) for field in fields(primitive)}
            effects = frozenset([primitive.effect]) - {Effect.NONE}
            found.append(JaxprEqn(shown, self._atoms(operands), self._atoms(results), params, effects))
        return found

    def __repr__(self) -> str:
        return repr(self.program)


class ClosedJaxpr:
    def __init__(self, jaxpr: Jaxpr, consts: Sequence[Any]) -> None:
        self.jaxpr, self.consts = jaxpr, list(consts)

    eqns = property(lambda self: self.jaxpr.eqns)
    literals = property(lambda self: self.consts)
    in_avals = property(lambda self: [var.aval for var in self.jaxpr.invars])
    out_avals = property(lambda self: list(map(aval_of, self.jaxpr.program.output_types, self.jaxpr.keys_out)))

    def __repr__(self) -> str:
        return repr(self.jaxpr)


def _shown(parameter: Any) -> Any:
    if type(parameter) is tuple:
        return tuple(map(_shown, parameter))
    return ClosedJaxpr(Jaxpr(parameter), []) if isinstance(parameter, ours.Program) else parameter


def _taken(parameter: Any) -> Any:
    if type(parameter) is tuple:
        return tuple(map(_taken, parameter))
    if isinstance(parameter, ClosedJaxpr) and parameter.consts:
        raise NotImplementedError("a jaxpr in the parameters of a primitive cannot have constants")
    return parameter.jaxpr.program if isinstance(parameter, ClosedJaxpr) else parameter


class Builtin(primitives.Primitive):
    """One of polyad's primitives. Its name and parameters are polyad's, and not those of JAX's nearest one."""

    def __init__(self, cls: type[Primitive], name: str) -> None:
        super().__init__(name)
        self._cls, self.multiple_results = cls, cls.multiple_results

    def bind(self, *args: Any, **params: Any) -> Any:
        primitive = self._cls(**{name: _taken(value) for name, value in params.items()})
        results = list(map(array_of, primitive.bind(*map(operand, args))))
        return results if self.multiple_results else results[0]


@functools.cache
def builtin(cls: Any, function: str | None = None) -> Builtin:
    """The same object for every equation of a class, or of one scalar function."""
    return Builtin(cls, function or snake_case(cls.__name__))
