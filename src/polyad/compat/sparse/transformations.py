"""`sparsify`, and derivatives with respect to the entries of sparse arrays.

`sparsify` traces its function on dense stand-ins, and goes through the program with the sparse arrays.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad import tree, trees
from polyad.api import derivatives
from polyad.compat.sparse.bcoo import BCOO, JAXSparse, contract
from polyad.compat.sparse.functions import bcoo_concatenate
from polyad.control.call import Call
from polyad.core.array import Array, as_value, type_of
from polyad.core.primitive import Primitive
from polyad.core.program import Program, Term
from polyad.core.size import as_shape, as_size
from polyad.core.staging import Environment, stage
from polyad.core.trace import ROOT, under
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, contents
from polyad.primitives.elementwise import Convert, Elementwise, Scalar
from polyad.primitives.products import Contract
from polyad.primitives.reductions import Reduce
from polyad.primitives.slicing import Concatenate, Slice
from polyad.primitives.views import Reshape, Transpose

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def _is_sparse(x: Any) -> bool:
    return isinstance(x, JAXSparse)


def _keeps_zero(primitive: Primitive, x: BCOO) -> bool:
    with under(ROOT):
        return not contents(primitive(Concrete(np.zeros((), x.dtype))))


def _applied(primitive: Primitive, operands: Sequence[Any]) -> Sequence[Any]:
    x = operands[0].to_bcoo() if _is_sparse(operands[0]) else operands[0]
    match primitive:
        case Call(program, sizes):
            return _interpreted(program.with_sizes(dict(sizes)), operands)
        case Contract(left, right, result):
            return [contract(operands[0], left, operands[1], right, result)]
        case Scalar(name) if name in _ARITHMETIC and (name != "div" or _is_sparse(x)):
            return [_ARITHMETIC[name](*(y.to_bcoo() if _is_sparse(y) else y for y in operands))]
        case Convert(dtype):
            return [x.astype(dtype)]
        case Elementwise() if len(operands) == 1 and _keeps_zero(primitive, x):
            return [x.mapped(lambda data: Array(primitive(as_value(data))))]
        case Reduce("add", axes):
            return [x.sum(axes, x.dtype)]
        case Transpose(order):
            return [x.transpose(order)]
        case Reshape(shape):
            return [x.reshape(tuple(map(as_size, shape)))]
        case Slice(starts, shape, strides):
            cuts = zip(map(as_size, starts), map(as_size, shape), strides, strict=True)
            return [x[tuple(slice(start, start + size * stride, stride) for start, size, stride in cuts)]]
        case Concatenate(axis) if all(map(_is_sparse, operands)):
            return [bcoo_concatenate([y.to_bcoo() for y in operands], dimension=axis)]
    raise NotImplementedError(f"sparsify has no rule for {primitive.name} of a sparse array; use todense() first")


def _interpreted(program: Program, inputs: Sequence[Any]) -> list[Any]:
    environment, found = Environment(), dict[Term, Any](zip(program.inputs, inputs, strict=True))
    for equation in program.equations:
        operands = [found[term] if term in found else Array(environment[term]) for term in equation.operands]
        primitive = environment.primitive(equation)
        if any(map(_is_sparse, operands)):
            found.update(zip(equation.results, _applied(primitive, operands), strict=True))
        else:
            environment.define(equation, results := primitive.bind(*map(as_value, operands)))
            found.update(zip(equation.results, map(Array, results), strict=True))
    return [found[term] if term in found else Array(environment[term]) for term in program.outputs]


def sparsify(f: Callable[..., Any], use_tracer: bool = False) -> Callable[..., Any]:
    """`f`, which is written for dense arrays, as a function that takes sparse ones too."""

    @functools.wraps(f)
    def sparsified(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten(args, _is_sparse)
        function = trees.FlatFunction(functools.partial(f, **kwargs), structure)
        types = [ArrayType(as_shape(x.shape), x.dtype) if _is_sparse(x) else type_of(x) for x in leaves]
        program, captured = stage(function, types, "sparsify")
        given = [x if _is_sparse(x) else Array(as_value(x)) for x in leaves]
        return function.result.unflatten(_interpreted(program, [*map(Array, captured), *given]))

    return sparsified


def _with_data(original: Any, data: Any) -> Any:
    return tree.map(lambda x, new: x.with_data(new) if _is_sparse(x) else new, original, data, is_leaf=_is_sparse)


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> Callable[..., Any]:
    """The gradient with respect to a sparse array is one with the same indices."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(fun)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        chosen = tuple(args[k] for k in positions)

        def of_data(data: Any) -> Any:
            new = dict(zip((k % len(args) for k in positions), _with_data(chosen, data), strict=True))
            return fun(*(new.get(k, x) for k, x in enumerate(args)), **kwargs)

        data = tree.map(lambda x: x.data if _is_sparse(x) else x, chosen, is_leaf=_is_sparse)
        value, slopes = derivatives.value_and_grad(of_data, has_aux=has_aux, **options)(data)
        slopes = _with_data(chosen, slopes)
        return value, slopes[0] if isinstance(argnums, int) else slopes

    return differentiated


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> Callable[..., Any]:
    """See `value_and_grad`."""
    both = value_and_grad(fun, argnums, has_aux, **options)

    @functools.wraps(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return gradient
