"""Jacobians as index expressions.

The derivative is applied to the identity, as `jacfwd` and `jacrev` do. But this identity's zeros are structural,
so the compiler follows its non-zero entries through the program (in its pass `seeds`), and what is left is an
expression for the entries of the Jacobian, under the condition that they can be non-zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyad.absence import eager
from polyad.api.derivatives import Linearized, check_kinds, check_results, chosen_inputs
from polyad.api.jacobians import assemble
from polyad.control.call import call
from polyad.core.dead_code import prune
from polyad.core.primitive import Batched, Dual
from polyad.core.staging import replay, stage
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.arguments import check_callable, of_chosen, passed_on, wraps
from polyad.primitives.grids import Identity
from polyad.primitives.support import replaced
from polyad.primitives.views import mapped, tangent_of, transpose, zeros
from polyad.shapes.polynomial import Shape, estimate
from polyad.transforms.batch import vmap
from polyad.transforms.jvp import jvp
from polyad.trees import flatten

LinearMap = Callable[[Sequence[Value | None]], list[Value]]


def _images(apply: LinearMap, types: Sequence[ArrayType], position: int) -> list[Value]:
    """What a linear map makes of each unit vector of one of its arguments, whose axes come first."""

    def over(shape: Shape, seed: Value) -> list[Value]:
        if not shape:
            return eager.derivative(lambda x: apply(replaced([None] * len(types), position, x[0])), [seed])
        return [mapped(shape[0], y) for y in vmap(lambda x: over(shape[1:], x), shape[0], [Batched(seed, True)])]

    return over(types[position].shape, Identity(*types[position][:2])())


def _blocks(linear: Linearized) -> list[Value]:
    """The block for each output and input. Where the entries fill up, the shorter side is the cheaper to seed."""
    inputs, outputs = linear.input_types, linear.output_types
    if sum(estimate(*t.shape) for t in outputs) < sum(estimate(*t.shape) for t in inputs) / 2:
        return [block for k in range(len(outputs)) for block in _images(linear.pull, outputs, k)]

    def push(tangents: Sequence[Value | None]) -> list[Value]:
        """A linear map is its own derivative, and that knows which arguments are zero."""
        return list(map(tangent_of, jvp(lambda *xs: linear.push(xs), list(map(Dual, map(zeros, inputs), tangents)))))

    columns = [_images(push, inputs, k) for k in range(len(inputs))]
    return [
        transpose(column[k], [*range(x.ndim, x.ndim + y.ndim), *range(x.ndim)])
        for k, y in enumerate(outputs)
        for x, column in zip(inputs, columns, strict=True)
    ]


@boundary
def jacobian(fun: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun`, of shape `result.shape + argument.shape`.

    It computes only the entries that can be non-zero, from one expression. `formula` shows that expression.
    """
    who = "te.jacobian"
    check_callable(who, fun)

    @wraps(fun)
    def derivative(*args: Any, **kwargs: Any) -> Any:
        positions, inputs, structure = chosen_inputs(who, fun, argnums, args, holomorphic=False, allow_int=False)
        check_kinds(who, inputs, structure, "differentiated arguments", "f", "It must be real.")
        leaves, whole = flatten((args, kwargs), tied=True)
        function, found = of_chosen(fun, positions, *whole.unflatten(map(passed_on, leaves))), []

        def blocks() -> list[Value]:
            found.append(linear := Linearized(function, inputs, structure, has_aux=False))
            check_results(who, linear.outputs, linear.result, holomorphic=False)
            return _blocks(linear)

        program, captured = stage(blocks, [], who)
        values = iter(replay(program, captured) if context.interpreting else call(prune(program), captured, {}))
        rows = [[next(values) for _ in inputs] for _ in found[0].outputs]
        return assemble(rows, found[0].result, structure, argnums, ())

    return derivative
