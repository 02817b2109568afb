"""How a primitive from `polyad.extend` runs: a callback that can batch and transpose, under a custom rule."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from polyad.api.callbacks import declared_type
from polyad.api.rule_results import derivatives, pair
from polyad.control.deferred import open_symbols, run_rule, scout
from polyad.control.higher_order import merge
from polyad.core import dtypes
from polyad.core.array import Array, as_value, borrow, describe
from polyad.core.primitive import Accumulator, Batched, Dual
from polyad.core.trace import ROOT, context, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value, contents, owned, unmasked
from polyad.custom.linear_map import linear_map
from polyad.custom.rules import CustomCall
from polyad.diagnostics.lines import current_line
from polyad.dispatch.arguments import matching
from polyad.primitives.callbacks import Callback
from polyad.primitives.views import mapped, move_axis
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim
from polyad.transforms.jvp import pair_up
from polyad.trees import flatten

Rule = Callable[..., Any]

_LEAF = flatten(0)[1]


@dataclass(eq=False)
class Definition:
    """The user's functions. Each also takes the parameters, as keywords."""

    name: str
    impl: Rule | None = None
    abstract_eval: Rule | None = None
    jvp: Rule | None = None  # (operands, tangents or None) -> (result, tangent or None)
    vjp: Rule | None = None  # (operands, which cotangents are wanted) -> (result, pullback)
    transpose: Rule | None = None  # (cotangent, operands with None where linear) -> cotangents
    batch: Rule | None = None  # (operands, axes) -> (result, axis)
    inverse: Rule | None = None  # (result, *operands with None for the unknown) -> that operand

    def bind(self, /, *operands: Any, **params: Any) -> Array:
        use = _Use(self, tuple(sorted(params.items(), key=operator.itemgetter(0))))
        try:
            hash(use)  # This also pins any size among them, since `impl` needs its value.
        except TypeError as error:
            raise TypeError(f"{self.name}: parameters must be hashable, but got {params}") from error
        apply = CustomCall(use.apply, use.rule, self, self.name, current_line()) if self.jvp or self.vjp else use.apply
        return Array(apply(*map(as_value, operands))[0])


@dataclass(frozen=True)
class _Use:
    """A definition with its parameters. Calling it runs the implementation."""

    definition: Definition
    params: tuple[tuple[str, Any], ...]

    def run(self, rule: Rule | None, setter: str, *args: Any) -> Any:
        if rule is None:
            raise NotImplementedError(f"{self.definition.name} needs a rule here; give it one with {setter}")
        return rule(*args, **dict(self.params))

    def __call__(self, *arrays: NDArray) -> list[Any]:
        return [self.run(self.definition.impl, "def_impl", *arrays)]

    def infer(self, operands: Sequence[Value]) -> ArrayType:
        structs = [describe(operand.type) for operand in operands]
        return declared_type(self.run(self.definition.abstract_eval, "def_abstract_eval", *structs))

    def apply(self, *operands: Value) -> list[Value]:
        known = context.trace.concrete and all(isinstance(operand, Concrete) for operand in operands)
        if known and self.definition.abstract_eval is None:
            with under(ROOT):
                return [owned(borrow(unmasked(self(*(contents(x).copy() for x in operands))[0])))]
        primitive = Extension(self, (self.infer(operands),))
        if open_symbols([*primitive.types, *(operand.type for operand in operands)]):
            primitive.scout([operand.type for operand in operands])
        return primitive.bind(*operands)

    def rule(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> tuple[list[Value], list[Value]]:
        if self.definition.vjp is None:
            return self._by_jvp(primals, tangents)
        wanted = [tangent is not None and dtypes.is_inexact(tangent.dtype) for tangent in tangents]
        types, linear = [x.type for x in primals], [t for t in compress(tangents, wanted) if t is not None]
        result, pullback = self.run(self.definition.vjp, "defvjp", list(map(Array, primals)), wanted)
        results, count = self._result(result, primals, "VJP"), len(primals)

        def backward(*values: Value) -> list[Value]:
            return list(compress(self.cotangents(pullback(Array(values[-1])), types, "VJP"), wanted))

        def forward(*values: Value) -> list[Value]:
            duals = pair_up(values[:count], values[count:], wanted)
            return self._by_jvp(values[:count], [dual.tangent for dual in duals])[1]

        return results, linear_map(primals, linear, [results[0].type], backward, self.definition.jvp and forward)

    def _by_jvp(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> tuple[list[Value], list[Value]]:
        given = [Array(t) if t is not None and dtypes.is_inexact(t.dtype) else None for t in tangents]
        result, tangent = self.run(self.definition.jvp, "defjvp", list(map(Array, primals)), given)
        results, who = self._result(result, primals, "JVP"), f"the JVP rule of {self.definition.name}"
        return results, derivatives(tangent, _LEAF, [results[0].type], who, "tangent", "result")

    def _result(self, result: Any, operands: Sequence[Value], kind: str) -> list[Value]:
        if self.definition.abstract_eval is None:
            return [owned(borrow(result))]
        name = self.definition.name
        return matching(result, _LEAF, [self.infer(operands)], f"the result of the {kind} rule", name)

    def cotangents(self, returned: Any, types: Sequence[ArrayType], kind: str) -> list[Value]:
        who = f"the {kind} rule of {self.definition.name}"
        if not isinstance(returned, tuple | list) or len(returned) != len(types):
            raise TypeError(f"{who} must give a list of {len(types)} cotangents, but gave {returned!r}")
        return derivatives(list(returned), flatten([0] * len(types))[1], types, who, "cotangents", "operands")


@dataclass(frozen=True)
class Extension(Callback):
    function: _Use

    @property
    def name(self) -> str:
        return self.function.definition.name

    @property
    def subject(self) -> str:
        return self.name

    def jvp(self, *operands: Dual) -> list[Dual]:
        if dtypes.is_inexact(self.types[0].dtype):
            raise TypeError(f"{self.name} has no derivative; give it one with extend.defjvp or extend.defvjp")
        return super().jvp(*operands)

    def transpose(self, cotangents: Sequence[Value], *operands: Value | Accumulator) -> None:
        if self.function.definition.transpose is None:
            raise TypeError(f"cannot transpose {self.name}; if it is linear, say so with deflinear or defbilinear")
        linear = [isinstance(operand, Accumulator) for operand in operands]
        rule = functools.partial(self._transposed, [operand.type for operand in operands], linear)
        results = run_rule(rule, *cotangents, *(x for x in operands if isinstance(x, Value)))
        for operand, result in zip(operands, results, strict=True):
            if isinstance(operand, Accumulator):
                operand.add(result)

    def _transposed(
        self, types: Sequence[ArrayType], linear: Sequence[bool], cotangent: Value, *fixed: Value
    ) -> list[Value]:
        use, operands = self.function, merge(linear, map(Array, fixed), [None] * len(linear))
        returned = use.run(use.definition.transpose, "deflinear", Array(cotangent), operands)
        return use.cotangents(returned, types, "transpose")

    def invert(self, results: Sequence[Value], *operands: Value | None) -> Sequence[Value | None] | None:
        use, missing = self.function, [operand is None for operand in operands]
        if use.definition.inverse is None or sum(missing) > 1:
            return None

        def rule(result: Value, *known: Value) -> list[Value]:
            given = merge(missing, map(Array, known), [None])
            return [as_value(use.run(use.definition.inverse, "definverse", Array(result), *given))]

        return run_rule(rule, *results, *filter(None, operands)) * len(operands)

    def batch(self, size: Dim, *operands: Batched) -> Any:
        if self.function.definition.batch is None:
            return NotImplemented
        rule = functools.partial(self._batched, size, [0 if operand.mapped else None for operand in operands])
        return [Batched(run_rule(rule, *(operand.value for operand in operands))[0], True)]

    def _batched(self, size: Dim, axes: Sequence[int | None], *operands: Value) -> list[Value]:
        use, who = self.function, f"the batching rule of {self.name}"
        returned = use.run(use.definition.batch, "defbatch", tuple(map(Array, operands)), tuple(axes))
        result, axis = pair(returned, who, "result, axis")
        given, wanted = as_value(result), self.types[0].with_shape((size, *self.types[0].shape))
        if axis is None or -given.ndim <= axis < given.ndim:
            value = mapped(size, Batched(given, False)) if axis is None else move_axis(given, axis % given.ndim, 0)
            if value.type.matches(wanted):
                return [value]
        raise ShapeError(f"{who} gave {given.type} with axis {axis}, for {size} examples of {self.types[0]}")

    def scout(self, types: Sequence[ArrayType]) -> None:
        """Have the rules ask about these sizes now, while `jit` can still guard or pin them."""
        definition = self.function.definition
        for position in range(len(types)):
            chosen = [k == position for k in range(len(types))]
            if definition.transpose is not None:
                others = [type for k, type in enumerate(types) if k != position]
                scout(functools.partial(self._transposed, types, chosen), [*self.types, *others], self.function)
        if definition.batch is not None:
            pairs = [type.with_shape((2, *type.shape)) for type in types]
            scout(functools.partial(self._batched, 2, [0] * len(types)), pairs, self.function)
