"""Sparse derivatives as users call them, and what is kept from one call to the next.

The function is traced once for each shape. Its pattern and colouring last for as long as its integer arrays
keep their values, and machine code is shared among all that have one structure.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad import trees
from polyad.api.derivatives import check_kinds, check_results, grad
from polyad.core import dtypes
from polyad.core.array import Array, borrow
from polyad.core.dead_code import prune
from polyad.core.ledger import recording_loans
from polyad.core.staging import stage
from polyad.core.trace import ROOT, context, under
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value, contents, owned
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch import arguments
from polyad.dispatch.arguments import argument_name, check_callable, positional_names, wraps
from polyad.dispatch.recent import Recent
from polyad.dispatch.surroundings import Surroundings, Watcher
from polyad.flatten_util import unraveled
from polyad.nans.watching import NanTrace
from polyad.primitives.elementwise import convert
from polyad.primitives.slicing import concatenate
from polyad.primitives.views import flat, full
from polyad.settings import config
from polyad.sparse import traced
from polyad.sparse.knowledge import Pattern, Unknown
from polyad.sparse.layouts import are_known, early
from polyad.sparse.matrices import wrapped
from polyad.sparse.stored import Stored
from polyad.sparse.structures import Structure
from polyad.trees import PARAMETERS
from polyad.trees.arrangement import arrangement, exactly
from polyad.trees.instances import is_array_like

_MOST_SHAPES = 32


def _joined(values: Sequence[Value]) -> Value:
    dtype = dtypes.promote(*(value.type[1:] for value in values))[0]
    return concatenate([flat(convert(value, dtype)) for value in values], 0)


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, float | complex) or is_array_like(leaf)


def _is_transformed() -> bool:
    """`debug_nans` is no transformation, but takes the place of the root."""
    return context.trace.home.parent is not context.trace.home


class _Call:
    """The arguments of a call: those to differentiate as one vector, other arrays, and what is fixed."""

    def __init__(
        self, who: str, argnums: Any, args: Sequence[Any], kwargs: dict[str, Any], names: Sequence[str]
    ) -> None:
        self.who = who
        self.positions = arguments.resolve_positions("argnums", arguments.as_positions(argnums), len(args))
        chosen = []
        for k in self.positions:
            name = argument_name(names, k)
            values, structure = trees.convert_leaves(args[k], name, borrow, PARAMETERS, tied=True)
            check_kinds(who, values, structure, name, "f", "Only real floats can be differentiated here.")
            chosen += values
        if not chosen:
            raise TypeError(f"{who}: the argument to differentiate has no arrays")
        self.chosen = trees.flatten([args[k] for k in self.positions], view=PARAMETERS, tied=True)[1]
        others = [None if k in self.positions else x for k, x in enumerate(args)]
        self.leaves, self.rest = trees.flatten((others, kwargs))
        self.arrangement = arrangement((args, kwargs), trees.ARRAYS)
        self.types = tuple(value.type for value in chosen)
        with contextlib.nullcontext() if _is_transformed() else under(ROOT):
            self.values = [*(borrow(leaf) for leaf in self.leaves if _is_data(leaf)), _joined(chosen)]

    def key(self) -> Any:
        fixed = tuple(None if _is_data(leaf) else (exactly(leaf), leaf) for leaf in self.leaves)
        types = tuple(value.type for value in self.values)
        return self.chosen, self.rest, self.arrangement, fixed, self.types, types, config.settings

    def flat(self, function: Callable[..., Any], *values: Value) -> list[Value]:
        *others, x = values
        chosen = [convert(y, t.dtype, t.weak) for y, t in zip(unraveled(x, self.types), self.types, strict=True)]
        arrays = map(Array, others)
        rest: Any = self.rest.unflatten(next(arrays) if _is_data(leaf) else leaf for leaf in self.leaves)
        args, kwargs = rest
        for position, argument in zip(self.positions, trees.from_values(self.chosen, chosen), strict=True):
            args[position] = argument
        results, structure = trees.to_values(function(*args, **kwargs), "result", PARAMETERS)
        check_results(self.who, results, structure, holomorphic=False)
        if not results:
            raise TypeError(f"{self.who}: the function returns no arrays")
        return [_joined(results)]


class _Traced:
    def __init__(self, call: _Call, function: Callable[..., Any], symmetric: bool, state: Surroundings) -> None:
        types: list[ArrayType] = [value.type for value in call.values]
        with recording_loans() as loans:
            program, captured = stage(functools.partial(call.flat, function), types, call.who)
        # The pattern depends on the values of constants, so none is read in place.
        state.note([function], [leaf for leaf in call.leaves if not _is_data(leaf)], loans, [])
        self.program, self.constants, self.symmetric = prune(program), list(map(contents, captured)), symmetric
        self._latest: Structure | None = None

    def structure(self, arrays: Sequence[NDArray]) -> Structure:
        latest = self._latest
        pairs = zip(latest.inputs[len(self.constants) :], arrays, strict=False) if latest else ()
        if latest is None or not all(isinstance(old, Unknown) or np.array_equal(old, new) for old, new in pairs):
            known = [Unknown.DATA if dtypes.is_inexact(x.dtype) else x.copy() for x in arrays[:-1]]
            latest = self._latest = Structure(self.program, [*self.constants, *known], self.symmetric)
        return latest


def _in_the_trace(call: _Call, function: Callable[..., Any], symmetric: bool, values: bool) -> Any:
    program, captured = stage(functools.partial(call.flat, function), [x.type for x in call.values], call.who)
    layout, entries = traced.derivative(prune(program), captured, list(map(owned, call.values)), symmetric)
    if values:
        return wrapped(Stored(layout, entries()))
    with early(*layout.key):
        pattern = wrapped(Stored(layout, full(ArrayType((layout.entries,), dtypes.BOOL), True)))
        return pattern.to_scipy() if are_known(*layout.key) else pattern


def _derivative(who: str, fun: Callable[..., Any], argnums: Any, second: bool, values: bool) -> Callable[..., Pattern]:
    check_callable(who, fun)
    function, names = grad(fun, argnums) if second else fun, positional_names(fun)
    traces = Recent[_Traced](_MOST_SHAPES)
    watcher = Watcher(_MOST_SHAPES, lambda state: traces.discard(lambda key: key[1] is state))

    @wraps(fun)
    def derivative(*args: Any, **kwargs: Any) -> Pattern:
        call = _Call(who, argnums, args, kwargs, names)
        if _is_transformed():
            return _in_the_trace(call, function, second, values)
        arrays, is_watched = list(map(contents, call.values)), isinstance(context.trace, NanTrace)
        with under(ROOT):
            state = watcher.current(key := call.key())
            known = traces.get((key, state), lambda: _Traced(call, function, second, state))
            structure = known.structure(arrays)
            if not values:
                return structure.pattern.copy()
            entries, inputs = structure.entries, [*known.constants, *arrays]
            if not is_watched:
                return structure.filled(entries(inputs))
        found = context.trace.checked_call(
            "the stored entries", lambda: Array(entries.replayed(inputs)), fun, args, kwargs
        )
        return structure.filled(np.array(found))

    return derivative


@boundary
def jacobian(fun: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Pattern]:
    """A function that gives the Jacobian of `fun` as a `scipy.sparse.csr_array` of shape `(result.size, x.size)`.

    It stores each entry of `jacobian_pattern`, even one that is zero at this `x`. The arrays of a tree are raveled
    and joined in order. Under a transformation, the matrix is polyad's `csr_array`.
    """
    return _derivative("sparse.jacobian", fun, argnums, second=False, values=True)


@boundary
def hessian(fun: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Pattern]:
    """A function that gives the Hessian of a scalar `fun` as a `scipy.sparse.csr_array`. See `jacobian`."""
    return _derivative("sparse.hessian", fun, argnums, second=True, values=True)


@boundary
def jacobian_pattern(fun: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Pattern]:
    """A function that gives a boolean `csr_array` with every entry of the Jacobian that can be non-zero.

    It holds for all values of the float arguments, given the constants and the integer and boolean arguments.
    """
    return _derivative("sparse.jacobian_pattern", fun, argnums, second=False, values=False)


@boundary
def hessian_pattern(fun: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Pattern]:
    """`jacobian_pattern` of the gradient of a scalar `fun`."""
    return _derivative("sparse.hessian_pattern", fun, argnums, second=True, values=False)
