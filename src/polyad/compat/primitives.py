"""JAX's `Primitive` and its tables of rules, as a `Definition`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.api.callbacks import pure_callback
from polyad.api.symbolic_zeros import SymbolicZero
from polyad.compat.arrays import FLOAT0, ShapedArray, array_of, aval_of, is_key, operand, typeof, value_in
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.primitive import Batched, Dual
from polyad.core.size import as_size
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.custom.defined import apply_defined
from polyad.primitives.elementwise import convert
from polyad.shapes.polynomial import Dim
from polyad.tree_util import register_pytree_node

Rule = Callable[..., Any]

jvps: dict[Primitive, Rule] = {}
transposes: dict[Primitive, Rule] = {}
batchers: dict[Primitive, Rule] = {}
axis_batchers: dict[Primitive, Rule] = {}
lowerings: dict[Primitive, Rule] = {}


class Zero(SymbolicZero):
    """In the rules of a primitive, a tangent or cotangent that is known to be zero."""

    __slots__ = ()

    @staticmethod
    def from_primal_value(x: Any) -> Zero:
        return Zero(typeof(x).to_tangent_aval())


class UndefinedPrimal:
    """In a transpose rule, an operand that the primitive is linear in."""

    __slots__ = ("aval",)

    def __init__(self, aval: ShapedArray) -> None:
        self.aval = aval


for _cls in Zero, UndefinedPrimal:  # They pass through transformations, as trees with no arrays.
    register_pytree_node(_cls, lambda x: ((), x.aval), lambda aval, _, cls=_cls: cls(aval))  # type: ignore[misc]


def instantiate_zeros(x: Any) -> Any:
    if not isinstance(x, SymbolicZero):
        return x
    return np.zeros(x.shape, FLOAT0) if x.dtype.names else pnp.zeros(x.shape, x.dtype)


class Primitive:
    multiple_results = call_primitive = map_primitive = False
    impl: Rule | None = None
    abstract_eval: Rule | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def def_impl(self, impl: Rule) -> Rule:
        self.impl = impl
        return impl

    def def_abstract_eval(self, abstract_eval: Rule) -> Rule:
        self.abstract_eval = abstract_eval
        return abstract_eval

    def get_bind_params(self, params: dict[str, Any]) -> dict[str, Any]:
        return params

    def bind(self, *args: Any, **params: Any) -> Any:
        application = Application(self, params, list(map(is_key, args)))
        results = apply_defined(application, list(map(operand, args)))
        arrays = list(map(array_of, results, application.keys_out))
        return arrays if self.multiple_results else arrays[0]

    def __repr__(self) -> str:
        return self.name


def _derivative(x: Any, like: ArrayType, who: str) -> Value | None:
    if x is None or x is Zero or isinstance(x, SymbolicZero) or not dtypes.is_inexact(like.dtype):
        return None
    value = operand(x)
    value = convert(value, like.dtype) if value.type.weak else value
    if not value.type.matches(like):
        raise TypeError(f"{who} gave a derivative of type {value.type} for an array of type {like}")
    return value


class Application:
    """A primitive with its parameters. It remembers which operands and results are keys."""

    keys_out: Sequence[bool]

    def __init__(self, primitive: Primitive, params: dict[str, Any], keys_in: Sequence[bool]) -> None:
        self.primitive, self.name, self.params, self.keys_in = primitive, primitive.name, params, keys_in

    def _rule(self, rule: Rule | None, kind: str) -> Rule:
        if rule is None:
            raise NotImplementedError(f"{kind} rule for '{self.name}' not implemented")
        return functools.partial(rule, **self.params)

    def _arrays(self, operands: Sequence[Value]) -> list[Array]:
        return list(map(array_of, operands, self.keys_in))

    def _listed(self, result: Any) -> list[Any]:
        return list(result) if self.primitive.multiple_results else [result]

    def _results(self, result: Any) -> list[Value]:
        results = self._listed(result)
        self.keys_out = list(map(is_key, results))
        return list(map(operand, results))

    def evaluate(self, *operands: Value) -> list[Value]:
        return self._results(self._rule(self.primitive.impl, "Evaluation")(*self._arrays(operands)))

    def expand(self, *operands: Value) -> list[Value]:
        arrays = self._arrays(operands)
        if self.primitive in lowerings:
            return self._results(lowerings[self.primitive](*arrays, **self.params))
        # Without a lowering in other operations, all that is known of it is how to run it on numbers.
        avals = self._rule(self.primitive.abstract_eval, "Abstract evaluation")(*map(typeof, arrays))
        impl = self._rule(self.primitive.impl, "Evaluation")
        return self._results(pure_callback(lambda *xs: impl(*map(pnp.asarray, xs)), avals, *arrays))

    def jvp(self, operands: Sequence[Dual]) -> list[Dual]:
        primals = self._arrays([primal for primal, _ in operands])
        tangents = [
            Zero.from_primal_value(x) if t is None else Array(t) for x, (_, t) in zip(primals, operands, strict=True)
        ]
        result, tangent = self._rule(jvps.get(self.primitive), "Differentiation")(tuple(primals), tuple(tangents))
        pairs = zip(self._results(result), self._listed(tangent), strict=True)
        return [Dual(x, _derivative(t, x.type, f"the JVP rule of {self.name}")) for x, t in pairs]

    def transpose(
        self, cotangents: Sequence[Value | ArrayType], operands: Sequence[Value | ArrayType]
    ) -> list[Value | None]:
        given = [
            UndefinedPrimal(aval_of(x)) if isinstance(x, ArrayType) else array_of(x, of_keys)
            for x, of_keys in zip(operands, self.keys_in, strict=True)
        ]
        arrays = [Zero(aval_of(c).to_tangent_aval()) if isinstance(c, ArrayType) else Array(c) for c in cotangents]
        found = self._rule(transposes.get(self.primitive), "Transpose")(
            arrays if self.primitive.multiple_results else arrays[0], *given
        )
        found, who = [None] * len(operands) if found is Zero else found, f"the transpose rule of {self.name}"
        return [
            _derivative(c, x, who) if isinstance(x, ArrayType) else None for c, x in zip(found, operands, strict=True)
        ]

    def batch(self, size: Dim, operands: Sequence[Batched]) -> list[Batched]:
        given = tuple(self._arrays([x.value for x in operands])), tuple(0 if x.mapped else None for x in operands)
        if self.primitive in axis_batchers:
            result, axes = axis_batchers[self.primitive](as_size(size), None, None, *given, **self.params)
        else:
            result, axes = self._rule(batchers.get(self.primitive), "Batching")(*given)
        pairs = zip(self._results(result), self._listed(axes), strict=True)
        return [
            Batched(value_in(pnp.moveaxis(Array(x), axis, 0)) if axis else x, axis is not None) for x, axis in pairs
        ]
