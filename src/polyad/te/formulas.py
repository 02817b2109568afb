"""`formula`: any function as index formulas.

They are the compiler's own tensors, with other tastes. Every scatter-add that can be a gather is one, named
functions stay closed, checks are left out, and what is inlined is whatever keeps a line short.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from polyad import trees
from polyad.compiler.tensor_passes import gathers
from polyad.compiler.tensor_passes.inline import inline_where, is_view
from polyad.compiler.tensor_passes.seeds import follow_seeds
from polyad.core.array import type_of
from polyad.core.dead_code import prune
from polyad.core.primitive import Primitive
from polyad.core.program import Equation, Program
from polyad.core.types import ArrayType
from polyad.diagnostics.source import user_line
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.dispatch.arguments import check_callable, positional_names
from polyad.dispatch.variants import Variant
from polyad.ir.expressions import DType, Expr, Source, apply
from polyad.ir.tensors import Block, Tensor
from polyad.primitives.arithmetic import IntegerPow
from polyad.primitives.elementwise import Elementwise, Scalar
from polyad.shapes.guards import SizeScope
from polyad.shapes.polynomial import Dim
from polyad.te.statements import Lines, uses_in
from polyad.te.styles import Latex, Text
from polyad.transforms.lower import lower_block

# A tensor of up to the first of these many nodes is written out wherever it is used, and of the second if used once.
_REPEATED, _INLINED = 2, 20


@dataclass(frozen=True)
class Closed(Elementwise):
    """A function under its name, in place of the formula that computes it. It can only be shown."""

    inner: Scalar | IntegerPow
    dtype: DType

    def element(self, *operands: Expr) -> Expr:
        exponent = [operands[0].like(self.inner.exponent)] if isinstance(self.inner, IntegerPow) else []
        return apply(self.inner.name, *operands, *exponent, dtype=self.dtype)


def _for_reading(program: Program) -> Program:
    def shown(equation: Equation) -> Primitive:
        if isinstance(equation.primitive, Scalar | IntegerPow):
            return Closed(equation.primitive, equation.results[0].type.dtype)
        return equation.primitive.map_programs(_for_reading)

    kept = (equation._replace(primitive=shown(equation)) for equation in program.equations if equation.results)
    return Program(program.inputs, tuple(kept), program.outputs)


def _shortened(block: Block) -> Block:
    @functools.cache
    def length(node: Expr) -> int:
        return 1 + sum(map(length, getattr(node, "operands", ())))

    block = inline_where(block, lambda _, tensor: is_view(tensor))
    uses = uses_in(block)

    def wanted(old: Tensor, new: Tensor) -> bool:
        assert new.body is not None
        if gathers.equation_in(new.body) is not None:  # A sum that reads it can then be solved.
            return True
        return length(new.body) <= (_INLINED if uses[old] == 1 or not new.body.reads else _REPEATED)

    return inline_where(block, wanted)


def _traced(function: trees.FlatFunction, types: Sequence[ArrayType], taken: set[str]) -> Variant:
    """The trace with a symbol for each distinct size, unless Python takes its value."""
    free = list(dict.fromkeys(size for type in types for size in type.shape if size not in (0, 1)))
    while True:
        scope, letters = SizeScope(user_line), itertools.chain("nmkdh", (f"n{k}" for k in itertools.count(1)))
        scope.for_reading = True
        names = (letter for letter in letters if letter not in taken)
        symbols: dict[Dim, Dim] = {size: scope.declare(next(names), size) for size in free}
        try:
            variant = Variant(function, [t.with_shape(tuple(symbols.get(n, n) for n in t.shape)) for t in types], scope)
        except Exception:
            if not free:
                raise
            free = []
            continue
        if not scope.pins:
            return variant
        free = [size for size in free if symbols[size] not in scope.pins]


@with_boundaries
class Formula:
    """A function in index notation. `str` gives it as text, and a notebook displays it."""

    def __init__(self, block: Block, names: dict[Source, str], copies: Sequence[tuple[str, Source]]) -> None:
        self._block, self._names, self._copies = block, names, copies

    def _written(self, style: Text) -> str:
        sizes = (size for tensor in self._block.parameters for size in tensor.shape)
        writer = Lines(self._block, style, self._names, {*self._names.values(), *map(str, sizes)})
        lines = list(writer.block(self._block))
        lines += [style.piece("assign", style.name(name), "", writer.name(source)) for name, source in self._copies]
        axes = {x: ", ".join(writer.writer.index(n).text for n in x.shape) for x in self._block.parameters if x.shape}
        shapes = [writer.name(x) + style.words(": ") + style.piece("group", text) for x, text in axes.items()]
        return style.document(lines + [style.words("where ") + style.words(", ").join(shapes)] * bool(shapes))

    def latex(self) -> str:
        """The formula as an `aligned` environment, for use in maths mode."""
        return self._written(Latex())

    def __repr__(self) -> str:
        return self._written(Text())

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


@boundary
def formula(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Formula:
    """What `fun(*args, **kwargs)` computes, as index formulas in the names of its arguments.

    Only the arguments' shapes and dtypes are used. Equal sizes get one symbol. Anything that is no array or float
    is passed as it is. Arrays that the function closes over are called `c1`, `c2` and so on.
    """
    check_callable("te.formula", fun)
    given = positional_names(fun)
    arguments = {given[k] if k < len(given) else f"arg{k}": x for k, x in enumerate(args)} | kwargs
    leaves, structure = trees.flatten(tuple(arguments.values()), tied=True)
    parts = zip(arguments, structure.children(), strict=True)
    labels = [label for root, part in parts for label in trees.leaf_names(part, root)]
    data = [k for k, leaf in enumerate(leaves) if isinstance(leaf, float | complex) or hasattr(leaf, "shape")]

    def call(*arrays: Any) -> Any:
        traced = dict(zip(data, arrays, strict=True))
        whole = structure.unflatten(traced.get(k, leaf) for k, leaf in enumerate(leaves))
        return fun(*whole[: len(args)], **dict(zip(kwargs, whole[len(args) :], strict=True)))

    function = trees.FlatFunction(call, trees.flatten(tuple(data))[1])
    variant = _traced(function, [type_of(leaves[k]) for k in data], set(labels))
    block = follow_seeds(_shortened(lower_block(prune(_for_reading(variant.program)))), _shortened)
    block = gathers.gather_where_better(block, gathers.everywhere, _shortened)
    constants = (name for k in itertools.count(1) if (name := f"c{k}") not in labels)
    inputs = [*itertools.islice(constants, len(variant.captured)), *(labels[k] for k in data)]
    names: dict[Source, str] = dict(zip(block.parameters, inputs, strict=True))
    root = next(name for name in ("out" + "'" * k for k in itertools.count()) if name not in arguments)
    results = zip(trees.leaf_names(variant.result, root), block.results, strict=True)
    return Formula(block, names, [(name, x) for name, x in results if names.setdefault(x, name) != name])
