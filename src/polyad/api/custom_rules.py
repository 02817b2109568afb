"""`custom_jvp` and `custom_vjp`: functions whose derivatives are given, and not derived from their bodies."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from polyad.api.pickling import importable_name
from polyad.api.rule_results import blaming, derivatives, pair, sparse_derivatives
from polyad.api.symbolic_zeros import CustomVJPPrimal, each_array, with_zeros
from polyad.api.variables import Variables
from polyad.control.higher_order import merge
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.lists import chop
from polyad.core.primitive import Dual
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.custom.linear_map import linear_map
from polyad.custom.rules import CustomCall
from polyad.diagnostics.lines import current_line, in_rule
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.dispatch.arguments import as_positions, check_callable, matching, positional_names, resolve_positions, wraps
from polyad.primitives.views import tangent_of
from polyad.transforms.jvp import pair_up
from polyad.trees import Structure, flatten, from_values, holds_no_tracer, leaves_like, to_values

Function = Callable[..., Any]
_Derived = tuple[list[Value], list[Value | None]]
# Takes the static arguments, a tuple of the others, and their tangents' leaves, None where zero.
_Forward = Callable[[Sequence[Any], tuple[Any, ...], Sequence[Value | None]], Any]


@with_boundaries
class _WithRules:
    """What the two decorators share. Either takes both kinds of rule, and then each mode uses its own."""

    def __init__(
        self, fun: Function, nondiff_argnums: Iterable[int] = (), nondiff_argnames: Iterable[str] = ()
    ) -> None:
        check_callable(type(self).__name__, fun)
        wraps(fun)(self)
        self._fun, self._name = fun, getattr(fun, "__name__", repr(fun))
        self._signature: inspect.Signature | None = None
        with contextlib.suppress(TypeError, ValueError):
            self._signature = inspect.signature(fun)
        names = positional_names(fun)
        named = [nondiff_argnames] if isinstance(nondiff_argnames, str) else list(nondiff_argnames)
        if unknown := [name for name in named if name not in names]:
            raise ValueError(f"nondiff_argnames has {unknown}, but the arguments of {self._name} are {names}")
        self._nondiff = sorted({*as_positions(nondiff_argnums), *map(names.index, named)})
        self._jvp: _Forward | None = None
        self._vjp: tuple[Function, Function] | None = None
        self._symbolic = False  # Of the rule that a derivative starts from: the VJP rule, if there is one.

    def defjvp(self, jvp: Function, symbolic_zeros: bool = False) -> Function:
        """Set the rule `jvp(*nondiff, primals, tangents) -> (result, tangent)`. It can be used as a decorator.

        With `symbolic_zeros`, a tangent that is known to be zero is a `SymbolicZero`, and the rule may return those.
        """
        check_callable("defjvp", jvp)
        if not self._vjp:
            self._symbolic = symbolic_zeros

        def forward(static: Sequence[Any], primals: tuple[Any, ...], tangents: Sequence[Value | None]) -> Any:
            values, structure = to_values(primals, "primals")
            if symbolic_zeros:
                return jvp(*static, primals, with_zeros(structure, [value.type for value in values], tangents))
            return jvp(*static, primals, from_values(structure, map(tangent_of, map(Dual, values, tangents))))

        self._jvp = forward
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """Set a rule `jvp(tangent, result, *primals)` for each argument, or None where nothing depends on it."""
        if self._nondiff:
            raise TypeError("defjvps does not go with nondiff_argnums; use defjvp")

        def forward(static: Sequence[Any], primals: tuple[Any, ...], tangents: Sequence[Value | None]) -> Any:
            if len(jvps) > len(primals):
                raise TypeError(f"{self._name} has {len(jvps)} JVP rules, but {len(primals)} arguments")
            result, (values, structure) = self(*primals), to_values(primals, "primals")
            parts = structure.children()
            terms = [
                rule(from_values(part, map(tangent_of, duals)), result, *primals)
                for rule, part, duals in zip(
                    jvps,
                    parts,
                    chop(list(map(Dual, values, tangents)), *(part.num_leaves for part in parts)),
                    strict=False,
                )
                if rule and any(dual.tangent is not None for dual in duals)
            ]
            return result, functools.reduce(_add_trees, terms) if terms else None

        self._jvp = forward

    def defvjp(
        self, fwd: Function, bwd: Function, optimize_remat: bool = False, *, symbolic_zeros: bool = False
    ) -> None:
        """Set `fwd(*args) -> (result, residuals)` and `bwd(*nondiff, residuals, cotangent) -> cotangents`.

        `bwd` gives a tuple with an entry for each other argument, in which None is zero. `optimize_remat` is
        not used, since residuals that nothing needs are never computed.

        With `symbolic_zeros`, each array that `fwd` gets is in a `CustomVJPPrimal`, and a cotangent that is known to
        be zero is a `SymbolicZero`.
        """
        check_callable("defvjp", fwd)
        check_callable("defvjp", bwd)
        self._vjp, self._symbolic = (fwd, bwd), symbolic_zeros

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._fun!r})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return importable_name(self) or super().__reduce__()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not (self._jvp or self._vjp):
            setter = type(self).__name__.replace("custom_", "def")
            raise AttributeError(f"{self._name} has no derivative rule yet; give it one with {setter}")
        call = _Call(self, self._positional(args, kwargs))
        results = CustomCall(call.function, call.rule, self, self._name, current_line(), not self._symbolic)(
            *call.operands
        )
        return from_values(call.result, results)

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Every argument by position, defaults included, since that is how the rules take them."""
        if self._signature is not None:
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, {name: x for name, x in bound.kwargs.items() if name in kwargs}
        if kwargs:
            raise TypeError(
                f"the rules of {self._name} take arguments by position, but {list(kwargs)} have no position"
            )
        return args


class custom_jvp(_WithRules):
    """`fun`, differentiated by the rule given to `defjvp` or `defjvps`. Reverse mode transposes that rule.

    The arguments at `nondiff_argnums` may be any Python values, and come first in the call of the rule.
    """


class custom_vjp(_WithRules):
    """`fun`, differentiated by the rule given to `defvjp`. Forward mode transposes its backward pass.

    The arguments at `nondiff_argnums` may be any Python values, and come first in the call of that pass.
    """


def _add_trees(a: Any, b: Any) -> Any:
    leaves, structure = flatten(a)
    return structure.unflatten(map(operator.add, leaves, leaves_like(structure, b, "a tangent", "another")))


class _Call:
    """One call, flat. Whichever runs first, the function or a rule, settles what the result is like."""

    result: Structure

    def __init__(self, custom: _WithRules, args: Sequence[Any]) -> None:
        self.fun, self.name, self.jvp, self.vjp = custom._fun, custom._name, custom._jvp, custom._vjp
        self.symbolic = custom._symbolic
        if not self.jvp and isinstance(self.fun, _WithRules) and self.fun._nondiff == custom._nondiff:
            self.jvp = self.fun._jvp
        positions = resolve_positions("nondiff_argnums", custom._nondiff, len(args))
        self.fixed = [position in positions for position in range(len(args))]
        self.static = list(compress(args, self.fixed))
        try:
            self.operands, _ = to_values(tuple(merge(self.fixed, self._dynamic(args), [None] * len(args))), "args")
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}. If it is not data, list it in nondiff_argnums.") from None
        self.arguments = flatten(self._dynamic(args))[1]
        self.argument_types = [operand.type for operand in self.operands]
        self.types: list[ArrayType] | None = None
        self.variables = Variables(custom, *self.static)

    def _dynamic(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(x for x, fixed in zip(args, self.fixed, strict=True) if not fixed)

    def _args(self, values: Sequence[Value]) -> list[Any]:
        return merge(self.fixed, from_values(self.arguments, values), self.static)

    def _settle(self, result: Any) -> list[Value]:
        values, self.result = to_values(result, "result")
        self.types = [value.type for value in values]
        return values

    def _results(self, result: Any, who: str) -> list[Value]:
        with blaming(who):
            if self.types is None:
                return self._settle(result)
            return matching(result, self.result, self.types, "its result", f"{self.name}'s result")

    def function(self, *values: Value) -> list[Value]:
        return self._settle(self.fun(*self._args(values)))

    def rule(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> _Derived:
        with self.variables.restored():
            return (self._by_vjp if self.vjp else self._by_jvp)(primals, tangents)

    def _by_jvp(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> _Derived:
        assert self.jvp
        who = f"the JVP rule of {self.name}"
        returned = self.jvp(self.static, from_values(self.arguments, primals), tangents)
        result, tangent = pair(returned, who, "result, tangent")
        results = self._results(result, who)
        return results, sparse_derivatives(tangent, self.result, [x.type for x in results], who, "tangent", "result")

    def _by_vjp(self, primals: Sequence[Value], tangents: Sequence[Value | None]) -> _Derived:
        assert self.vjp
        (fwd, bwd), who, line = self.vjp, f"the forward pass of {self.name}", current_line()
        perturbed = [tangent is not None and dtypes.is_inexact(tangent.dtype) for tangent in tangents]
        args = self._args(primals)
        if self.symbolic:
            wrapped = each_array(self.arguments, primals, lambda k, array: CustomVJPPrimal(array, perturbed[k]))
            args = merge(self.fixed, wrapped, self.static)
        result, residuals = pair(in_rule(line.forward, fwd, *args), who, "result, residuals")
        results = self._results(result, who)
        # Residuals other than arrays, such as shapes and functions, reach the backward pass as they are.
        leaves, outline = flatten(residuals, holds_no_tracer)
        is_array = [isinstance(leaf, Array | np.ndarray) for leaf in leaves]
        saved, _ = to_values(list(compress(leaves, is_array)), "residuals")
        others = [leaf for leaf, array in zip(leaves, is_array, strict=True) if not array]
        count, types = len(saved), [x.type for x in results]
        fixed = [*saved, *(primals if self.jvp else ())]
        start = len(fixed)

        def backward(*values: Value, given: Sequence[bool] = (True,) * len(types)) -> list[Any]:
            residuals = outline.unflatten(merge(is_array, others, map(Array, values[:count])))
            present = [
                c if has and (not self.symbolic or c.type.kind in "fc") else None
                for c, has in zip(values[start:], given, strict=True)
            ]
            with self.variables.restored():
                cotangents = bwd(*self.static, residuals, with_zeros(self.result, types, present))
            return list(compress(self._cotangents(cotangents), perturbed))

        def forward(*values: Value) -> list[Value]:
            duals = pair_up(values[count:start], values[start:], perturbed)
            with self.variables.restored():
                return list(map(tangent_of, map(Dual, *self._by_jvp(values[count:start], [d.tangent for d in duals]))))

        linear = [tangent for tangent in compress(tangents, perturbed) if tangent is not None]
        if not linear:
            return results, [None] * len(types)
        return results, [*linear_map(fixed, linear, types, backward, forward if self.jvp else None, self.symbolic)]

    def _cotangents(self, returned: Any) -> Sequence[Value | None]:
        who, count = f"the backward pass of {self.name}", self.arguments.num_children
        if not isinstance(returned, tuple | list) or len(returned) != count:
            raise TypeError(
                f"{who} must return a tuple of {count} cotangents, one for each argument that is not in "
                f"nondiff_argnums, but returned {returned!r}"
            )
        read = sparse_derivatives if self.symbolic else derivatives
        return read(tuple(returned), self.arguments, self.argument_types, who, "cotangents", "primals")
