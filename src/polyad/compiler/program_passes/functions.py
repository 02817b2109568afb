"""A part of a program that is compiled once and then called, and whether that costs any speed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from polyad.compiler.program_passes.work import work_of
from polyad.compiler.tensor_passes import axes, products
from polyad.compiler.tensor_passes.inline import overwritten
from polyad.control.call import Call
from polyad.control.higher_order import all_equations
from polyad.control.scan import LoopPrimitive
from polyad.core.dtypes import BOOL
from polyad.core.program import Equation, Program, Term, symbols_in
from polyad.ir.expressions import FALSE
from polyad.ir.layout import flatten, unflatten
from polyad.ir.loops import REGISTER_SIZED
from polyad.ir.tensors import Block, Invoke, Tensor, building, compute, declare, perform
from polyad.primitives.fourier import Fft
from polyad.primitives.products import Contract
from polyad.primitives.sorting import Argsort
from polyad.shapes.polynomial import Shape, Symbol, estimate, product
from polyad.threads import cached_property
from polyad.transforms.lower import lower_program

# The work that hides the cost of a call. In a loop, a function also has to allocate its scratch again at each trip.
LEAST_WORK, LEAST_WORK_IN_LOOP = 200, 4000
# Fusion would keep the arrays between two calls out of memory. That gains little if they stay in the cache anyway,
_CACHED_BYTES = 128 << 10
# or if there is this much work for each of their elements, or if the function is as long as what fuses at a time.
_WORK_PER_ELEMENT, _LONG = 200, 200


@dataclass(frozen=True)
class Function(Call):
    """A call that stays one. All the calls of one function are the same object."""

    @cached_property
    def _lowered(self) -> tuple[Block, list[Tensor]]:
        """The function, and for each output the parameter or result that it is."""
        with building([Tensor(_stored_shape(var.type.shape), var.type.dtype) for var in self.program.inputs]) as block:
            given = map(_reshaped, block.parameters, (type.shape for type in self.program.input_types))
            block.results = list(map(_as_stored, lower_program(self.program, list(given))))
        witnesses = [Tensor((symbol, 0), BOOL) for symbol in self._further_sizes]
        for parameter in filter(overwritten(block).__contains__, block.parameters):
            parameter.is_donated = _bytes(parameter) > REGISTER_SIZED
        results = [x for x in dict.fromkeys(block.results) if x not in block.parameters]
        return Block(block.parameters + witnesses, block.nodes, results), block.results

    @cached_property
    def _further_sizes(self) -> list[Symbol]:
        return sorted(self.program.symbols - symbols_in(self.program.inputs), key=lambda symbol: symbol.key)

    def lower(self, *operands: Tensor) -> list[Tensor]:
        function, outputs = self._lowered
        given = [*map(_as_stored, operands), *(declare((symbol, 0), BOOL, FALSE) for symbol in self._further_sizes)]
        results = [Tensor(x.shape, x.dtype) for x in function.results]
        perform(Invoke(given, results, function, int(estimate(work_of(self.program))), bool(self.effect)))
        outside = dict(zip(function.parameters + function.results, given + results, strict=True))
        return [_reshaped(outside[x], type.shape) for x, type in zip(outputs, self.program.output_types, strict=True)]


def _stored_shape(shape: Shape) -> Shape:
    """The pass `axes` stores a tensor flat if it has many axes, and a call must not undo that."""
    return (product(shape),) if len(shape) >= axes.LEAST_LOOPS else shape


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if len(x.shape) == len(shape) else compute(shape, lambda i: x[unflatten(flatten(i, shape), x.shape)])


def _as_stored(x: Tensor) -> Tensor:
    return _reshaped(x, _stored_shape(x.shape))


def _bytes(x: Tensor | Term) -> float:
    type = x if isinstance(x, Tensor) else x.type
    return estimate(*type.shape) * type.dtype.itemsize


def _elements(terms: Iterable[Term]) -> list[float]:
    return [estimate(*term.type.shape) for term in terms]


def _sides(equation: Equation) -> list[float]:
    assert isinstance(equation.primitive, Contract)
    return [estimate(side) for side in equation.primitive.sides(*(term.type.shape for term in equation.operands))]


def _stops_fusion(equation: Equation) -> bool:
    if isinstance(equation.primitive, Contract):
        return products.suits_the_library(_sides(equation)[1:])
    return isinstance(equation.primitive, LoopPrimitive | Fft | Argsort)


def is_cheap_to_call(program: Program, crossing: list[Term], in_loop: bool) -> bool:
    """`crossing` are the operands and results that only the call would put in memory."""
    if (work := estimate(work_of(program))) < (LEAST_WORK_IN_LOOP if in_loop else LEAST_WORK):
        return False
    if max(map(_bytes, crossing), default=0) <= _CACHED_BYTES or work >= _WORK_PER_ELEMENT * sum(_elements(crossing)):
        return True
    return program.weight >= _LONG or any(map(_stops_fusion, all_equations(program)))
