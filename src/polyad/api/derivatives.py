"""`jvp`, `linearize`, `vjp` and `grad`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from polyad import trees
from polyad.absence.eager import Linear, differentiating, gradient, plainly_first
from polyad.api.pickling import picklable
from polyad.core import dtypes
from polyad.core.array import Array
from polyad.core.lists import chop
from polyad.core.primitive import Dual
from polyad.core.staging import replay
from polyad.core.trace import ROOT, context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Value, literal
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.dispatch.arguments import (
    F,
    argument_name,
    as_positions,
    check_callable,
    function_name,
    matching_leaves,
    of_chosen,
    positional_names,
    resolve_positions,
    wraps,
)
from polyad.primitives.markers import Seed, Settle, marked
from polyad.primitives.views import tangent_of, witness, zeros
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Symbol, symbols_of
from polyad.transforms import jvp as forward
from polyad.transforms import linearize as staged
from polyad.transforms.tape import Recording
from polyad.transforms.transpose import pull_back
from polyad.trees import PARAMETERS, Structure, from_values, leaf_names, sketch, to_values
from polyad.trees.slopes import only_slopes


def checked_as(name: str) -> Callable[[F], F]:
    """For a function whose result is a derivative, which reports call `name`."""

    def decorate(function: F) -> F:
        @boundary
        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if context.trace is ROOT:
                return function(*args, **kwargs)
            return context.trace.checked_call(name, lambda: function(*args, **kwargs), function, args, kwargs)

        return cast(F, checked)

    return decorate


class Differentiated:
    """The user's function, flat. Its auxiliary arrays follow its results, and their tangents are dropped."""

    result: Structure
    _aux: Structure

    def __init__(self, function: Callable[..., Any], arguments: Structure, has_aux: bool) -> None:
        self.function, self.arguments, self.has_aux = function, arguments, has_aux

    def __call__(self, *values: Value) -> list[Value]:
        result, aux = self.function(*from_values(self.arguments, values)), None
        if self.has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(f"with has_aux=True the function must return a pair (result, aux), not {result!r}")
            result, aux = result
        outputs, self.result = to_values(result, "result", PARAMETERS)
        if not self.has_aux:
            return outputs
        self._leaves, self._aux = trees.flatten(aux, trees.holds_no_tracer, tied=True, root="aux")
        return outputs + [leaf._value for leaf in self._leaves if isinstance(leaf, Array)]

    def aux(self, outputs: Sequence[Value]) -> tuple[Any, ...]:
        """What to append to the results: the auxiliary data, if there is any."""
        if not self.has_aux:
            return ()
        arrays = map(Array, outputs[self.result.num_leaves :])
        return (self._aux.unflatten(next(arrays) if isinstance(leaf, Array) else leaf for leaf in self._leaves),)


def _is_nonzero(x: Any) -> bool:
    known = not isinstance(x, Array) or isinstance(x._value, Concrete)
    return known and np.asarray(x).dtype.kind != "V" and bool(np.any(np.asarray(x)))


def tangents_for(tree: Any, structure: Structure, types: Sequence[ArrayType], name: str, other: str) -> list[Value]:
    """The user's tangents or cotangents. Integers have none, so what is given for them counts as zero."""
    leaves = trees.leaves_like(structure, tree, name, other)
    for position, (x, type) in enumerate(zip(leaves, types, strict=True)):
        if name == "tangents" and not dtypes.is_inexact(type.dtype) and _is_nonzero(x):
            ours, theirs = (leaf_names(structure, root)[position] for root in (name, other))
            raise TypeError(f"{theirs} is {type}, which has no derivative, but {ours} is not zero. Write 1.0 for 1.")
    kept = [x if dtypes.is_inexact(t.dtype) else Array(zeros(t)) for x, t in zip(leaves, types, strict=True)]
    return matching_leaves(kept, structure, types, name, other)


@checked_as("result")
def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative in the direction `tangents`, by forward mode."""
    check_callable("jvp", fun)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and tangents as tuples, with an entry for each argument")
    values, structure = to_values(tuple(primals), "primals", PARAMETERS, tied=True)
    directions = tangents_for(tuple(tangents), structure, [x.type for x in values], "tangents", "primals")
    function = Differentiated(of_chosen(fun, range(len(primals)), primals, {}), structure, has_aux)
    with differentiating():
        duals = forward.jvp(function, list(map(Dual, values, marked(Seed(), directions))))
        outputs, count = [dual.primal for dual in duals], function.result.num_leaves
        slopes = from_values(function.result, marked(Settle(), list(map(tangent_of, duals[:count]))))
    return from_values(function.result, outputs[:count]), only_slopes(slopes), *function.aux(outputs)


class Linearized:
    """A function's value at a point, and its derivative there as a linear map."""

    def __init__(self, fun: Callable[..., Any], inputs: list[Value], arguments: Structure, has_aux: bool) -> None:
        function = Differentiated(fun, arguments, has_aux)
        outputs, nonzero, (program, self.residuals) = staged.linearize(function, inputs)
        self.arguments, self.result, self.aux = arguments, function.result, function.aux(outputs)
        self.outputs, self.nonzero = outputs[: self.result.num_leaves], nonzero[: self.result.num_leaves]
        self.input_types, self.output_types = [x.type for x in inputs], [x.type for x in self.outputs]
        self.program = program.with_outputs(program.outputs[: sum(self.nonzero)])

    @property
    def value(self) -> Any:
        return from_values(self.result, self.outputs)

    def at(self, residuals: list[Value], sizes: Mapping[Symbol, Dim]) -> Linearized:
        """The linear map alone, with other residuals and sizes."""
        other = copy.copy(self)
        other.outputs, other.aux, other.residuals = [], (), residuals
        other.program = self.program.with_sizes(sizes)
        other.input_types = [type.with_sizes(sizes) for type in self.input_types]
        other.output_types = [type.with_sizes(sizes) for type in self.output_types]
        return other

    def push(self, tangents: Sequence[Value]) -> list[Value]:
        results = iter(replay(self.program, [*self.residuals, *tangents]))
        return [next(results) if has else zeros(t) for t, has in zip(self.output_types, self.nonzero, strict=True)]

    def pull(self, cotangents: Sequence[Value | None]) -> list[Value]:
        return pull_back(self.program, self.residuals, self.input_types, list(compress(cotangents, self.nonzero)))

    def derivative(self, apply: Linear, seeds: Sequence[Value]) -> list[Value]:
        """`push` or `pull` as a derivative of its own, and not as a step in another's rule."""
        return plainly_first(lambda derivative: derivative(apply, seeds), self.program, [*self.residuals, *seeds])


@with_boundaries
class LinearFunction:
    """What `linearize` and `vjp` return. It is a tree of the residuals, so it can cross other transformations.

    A witness of each symbolic size travels with the residuals, and tells what the size has become.
    """

    def __init__(self, form: _Form, arrays: Sequence[Any]) -> None:
        self.form, self.arrays = form, tuple(arrays)

    def __call__(self, *given: Any) -> Any:
        return context.trace.checked_call("derivative", lambda: only_slopes(self._apply(given)), None, given, {})

    def _apply(self, given: tuple[Any, ...]) -> Any:
        linear, symbols, transposed = self.form
        witnesses, residuals = chop(to_values(self.arrays, "residuals")[0], len(symbols))
        sizes = {symbol: x.shape[0] for symbol, x in zip(symbols, witnesses, strict=True) if x.shape[0] != symbol}
        linear = linear.at(residuals, sizes)
        if not transposed:
            values = tangents_for(given, linear.arguments, linear.input_types, "tangents", "primals")
            return from_values(linear.result, linear.derivative(linear.push, values))
        if len(given) != 1:
            raise TypeError(f"the function that vjp returns takes one cotangent, like the result, but got {len(given)}")
        values = tangents_for(given[0], linear.result, linear.output_types, "cotangent", "result")
        return from_values(linear.arguments, linear.derivative(linear.pull, values))


class _Form(NamedTuple):
    linear: Linearized
    symbols: tuple[Symbol, ...]
    transposed: bool


for _view in trees.ARRAYS, PARAMETERS:
    trees.register(LinearFunction, _view, ("arrays",), lambda function: function.form, LinearFunction)


def _with_linear_function(fun: Callable[..., Any], primals: Any, has_aux: bool, transposed: bool) -> tuple[Any, ...]:
    function = of_chosen(fun, range(len(primals)), primals, {})
    linear = Linearized(function, *to_values(primals, "primals", PARAMETERS, tied=True), has_aux)
    sizes = symbols_of(*(size for type in linear.input_types + linear.output_types for size in type.shape))
    symbols = tuple(sorted(linear.program.symbols | sizes, key=lambda symbol: symbol.key))
    arrays = map(Array, [*map(witness, symbols), *linear.residuals])
    return linear.value, LinearFunction(_Form(linear.at([], {}), symbols, transposed), list(arrays)), *linear.aux


@checked_as("result")
def linearize(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a linear function that gives its `jvp` there without running it again."""
    check_callable("linearize", fun)
    return _with_linear_function(fun, primals, has_aux, transposed=False)


@checked_as("result")
def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from a cotangent of that result to a tuple with one per argument."""
    check_callable("vjp", fun)
    return _with_linear_function(fun, primals, has_aux, transposed=True)


def check_kinds(who: str, values: Sequence[Value], structure: Structure, root: str, kinds: str, advice: str) -> None:
    for position, value in enumerate(values):
        if value.type.kind not in kinds:
            raise TypeError(f"{who}: {leaf_names(structure, root)[position]} is {value.type}. {advice}")


_ONE_ARGUMENT = trees.flatten((0,), view=PARAMETERS)[1]


def chosen_inputs(
    who: str, fun: Any, argnums: int | Sequence[int], args: Sequence[Any], holomorphic: bool, allow_int: bool
) -> tuple[list[int], list[Value], Structure]:
    """The positions, leaves and structure of the arguments to differentiate."""
    x = args[argnums] if type(argnums) is int and 0 <= argnums < len(args) else None
    if type(x) is Array and x._value.type.dtype.kind == "f" and not holomorphic:  # This is the usual case.
        return [cast(int, argnums)], [x._value], _ONE_ARGUMENT
    positions = resolve_positions("argnums", as_positions(argnums), len(args))

    def checked(tree: Any, name: str) -> tuple[list[Value], Structure]:
        values, structure = to_values(tree, name, PARAMETERS, tied=True)
        if holomorphic:
            check_kinds(who, values, structure, name, "c", "With holomorphic=True, inputs must be complex.")
        elif not allow_int:
            advice = "Only floats can be differentiated: write 1.0 for 1, use astype(float), or change argnums."
            if who in ("grad", "jacrev") and not structure.is_leaf():
                advice += " To keep integers among the parameters, pass allow_int=True."
            check_kinds(who, values, structure, name, "fc", advice)
        return values, structure

    try:
        return positions, *checked(tuple(args[position] for position in positions), "args")
    except TypeError as error:
        unnamed = error
    for position in positions:  # Only now is it worth looking up the names.
        checked(args[position], argument_name(positional_names(fun), position))
    raise unnamed


def check_results(who: str, outputs: Sequence[Value], result: Structure, holomorphic: bool) -> None:
    advice = (
        "With holomorphic=True, it must be complex."
        if holomorphic
        else "It must be real and floating; for a complex result, use holomorphic=True or vjp."
    )
    check_kinds(who, outputs, result, "result", "c" if holomorphic else "f", advice)


def _seed(fun: Callable[..., Any], outputs: Sequence[Value], result: Structure, holomorphic: bool) -> Concrete:
    if result.is_leaf() and not (type := outputs[0].type).shape:
        if holomorphic or type.dtype.kind != "f":
            check_results("grad", outputs[:1], result, holomorphic)
        return literal(1, type.dtype, type.weak)
    opening = f"grad needs a scalar, but {function_name(fun)} returned"
    if result.is_leaf():
        raise ShapeError(
            f"{opening} {outputs[0].type}. Return its .sum() or .mean(). For the derivative of each element, "
            "use pa.jacobian(f), or pa.vmap(pa.grad(f)) if each depends on one example."
        )
    advice = "For extra results, return (loss, extras) and pass has_aux=True."
    raise TypeError(f"{opening} {sketch(result)}. {advice if result.num_leaves else 'Does it lack a return?'}")


def _value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, holomorphic: bool, allow_int: bool
) -> Callable[..., tuple[Any, Any]]:
    check_callable("grad", fun)
    is_one = isinstance(argnums, int | np.integer)

    @wraps(fun)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions, inputs, structure = chosen_inputs("grad", fun, argnums, args, holomorphic, allow_int)
        chosen = of_chosen(fun, positions, args, kwargs)
        if context.trace is ROOT:
            recording = Recording(function := Differentiated(chosen, structure, has_aux), inputs)
            outputs, aux = recording.outputs, function.aux(recording.outputs)
            pulled = gradient(recording, [x.type for x in inputs], _seed(fun, outputs, function.result, holomorphic))
        else:
            linear = Linearized(chosen, inputs, structure, has_aux)
            outputs, aux = linear.outputs, linear.aux
            pulled = linear.derivative(linear.pull, [_seed(fun, outputs, linear.result, holomorphic)])
        value, gradients = Array(outputs[0]), from_values(structure, pulled)
        gradients = gradients if structure is _ONE_ARGUMENT else only_slopes(gradients)
        return (value, *aux) if has_aux else value, gradients[0] if is_one else gradients

    return both


@picklable
def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `fun`'s scalar value, and its gradient with respect to the arguments `argnums`.

    With `has_aux`, `fun` returns `(value, aux)` and the result is `((value, aux), gradient)`.
    """
    return checked_as("result")(_value_and_grad(fun, argnums, has_aux, holomorphic, allow_int))


@picklable
def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """A function that gives the gradient of `fun` with respect to the arguments `argnums`, by reverse mode.

    With `has_aux`, `fun` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    both = _value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)
    checked = checked_as("result")(both)

    @checked_as("gradient")
    @wraps(fun)
    def slopes(*args: Any, **kwargs: Any) -> Any:
        value, gradients = (both if context.trace is ROOT else checked)(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return slopes
