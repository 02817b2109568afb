"""The machinery of elementwise primitives, and the arithmetic that every derivative rule is written in.

Operands broadcast as in NumPy. A scalar function is one call of `scalar`, giving its name, the kinds of
number it takes, its NumPy form and a rule per operand, `rule(tangent, result, *operands)`.
"""

from __future__ import annotations

import enum
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from polyad.core import dtypes
from polyad.core.hooks import add_operators
from polyad.core.primitive import Accumulator, Batched, Dual, Primitive
from polyad.core.trace import context
from polyad.core.types import ArrayType
from polyad.core.values import Literal, NDArray, Value, literal
from polyad.diagnostics.lines import at_line, primal_line
from polyad.ir import expressions
from polyad.ir.expressions import DType, Expr
from polyad.ir.tensors import Tensor, compute
from polyad.primitives.support import broadcast_shapes, check_kind, check_same_dtype
from polyad.primitives.views import broadcast_to, reshape
from polyad.shapes.polynomial import Dim

Rule: TypeAlias = Callable[..., Value]

ANY, NUMBER, REAL, INEXACT, FLOAT, INTEGER, BITS, ORDERED = ("biufc", "iufc", "iuf", "fc", "f", "iu", "biu", "biuf")


class Elementwise(Primitive):
    def __call__(self, *operands: Value | complex) -> Value:
        """Python numbers take the dtype of the last array."""
        for operand in operands:
            if not isinstance(operand, Value):
                dtype = [x for x in operands if isinstance(x, Value)][-1].type.dtype
                operands = tuple([x if isinstance(x, Value) else literal(x, dtype, True) for x in operands])
                break
        return context.trace.process(self, operands)[0]  # type: ignore[arg-type]

    def element_type(self, x: ArrayType, /, *others: Any, **_: Any) -> tuple[DType, bool]:
        """The result's dtype and weakness. By default, the operands and the result have one dtype."""
        return x.dtype, x.weak and all(other.weak for other in others)

    def element(self, *operands: Any, **_: Any) -> Expr:
        raise NotImplementedError

    def rules(self) -> Sequence[Rule | None]:
        """The derivative with respect to each operand, None where it is zero."""
        raise NotImplementedError

    def infer(self, *operands: ArrayType) -> ArrayType:
        shape = operands[0].shape
        for operand in operands[1:]:
            if operand.shape != shape:
                shape = broadcast_shapes(self.name, *[operand.shape for operand in operands])
                break
        return ArrayType(shape, *self.element_type(*operands))

    def terms(self, result: Value, *operands: Dual) -> Iterator[Value]:
        """What each operand adds to the result's tangent."""
        primals = [operand.primal for operand in operands]
        for rule, (_, tangent) in zip(self.rules(), operands, strict=False):
            if rule is not None and tangent is not None:
                yield rule(tangent, result, *primals)

    def jvp(self, *operands: Dual) -> Dual:
        result, total = context.trace.process(self, [operand.primal for operand in operands])[0], None
        if dtypes.is_inexact(result.type.dtype):
            for term in self.terms(result, *operands):
                total = term if total is None else add(total, term)
        return Dual(result, total and broadcast_to(total, result.type.shape))

    def batch(self, size: Dim, *operands: Batched) -> Value:
        rank = max(x.ndim - is_mapped for x, is_mapped in operands)
        return self(
            *(
                reshape(x, (size, *[1] * (rank + 1 - x.ndim), *x.shape[1:])) if is_mapped else x
                for x, is_mapped in operands
            )
        )

    def lower(self, *operands: Tensor) -> Tensor:
        columns = itertools.zip_longest(*[operand.shape[::-1] for operand in operands], fillvalue=1)
        shape = tuple(next((size for size in column if size != 1), 1) for column in columns)[::-1]
        return compute(shape, lambda i: self.element(*[x[i[len(i) - len(x.shape) :]] for x in operands]))


class Unchanged(Elementwise):
    """The same numbers as its operand. It matters only to the transformations that look for it."""

    def evaluate(self, x: NDArray) -> NDArray:
        return x

    def element(self, x: Expr) -> Expr:
        return x


@dataclass(frozen=True)
class Definition:
    kinds: str
    numpy: Callable[..., Any]
    rules: Sequence[Rule | None]
    result: Callable[[DType], DType] | None
    element: Callable[..., Expr] | None
    transpose: Callable[..., None] | None
    terms: Callable[..., Iterator[Value]] | None


SCALAR_FUNCTIONS: dict[str, Definition] = {}


@dataclass(frozen=True)
class Scalar(Elementwise):
    """A function from the table, on operands of one dtype."""

    function: str

    @property
    def name(self) -> str:
        return self.function

    @property
    def parameters(self) -> dict[str, Any]:
        return {}

    def infer(self, *operands: ArrayType) -> ArrayType:
        """Most calls have an array and its like, or a Python number. Those skip the general rule."""
        first, last = operands[0], operands[-1]
        if len(operands) <= 2 and first.dtype == last.dtype and _keeps_dtype(self.function, first.dtype):
            if first == last or (last.weak and not last.shape):
                return first
            if first.weak and not first.shape:
                return last
        return super().infer(*operands)

    def element_type(self, *operands: ArrayType) -> tuple[DType, bool]:
        definition, first = SCALAR_FUNCTIONS[self.function], operands[0]
        check_same_dtype(self.function, *operands)
        check_kind(self.function, first, definition.kinds)
        dtype = definition.result(first.dtype) if definition.result else first.dtype
        return dtype, first.weak and dtype != dtypes.BOOL and all(operand.weak for operand in operands)

    def evaluate(self, *operands: NDArray) -> Any:
        return SCALAR_FUNCTIONS[self.function].numpy(*operands)

    def on_numpy(self, *operands: ArrayType) -> Callable[..., Any]:
        return SCALAR_FUNCTIONS[self.function].numpy

    def rules(self) -> Sequence[Rule | None]:
        return SCALAR_FUNCTIONS[self.function].rules

    def jvp(self, *operands: Dual) -> Dual:
        x = operands[0]
        if self.function == "mul" and is_square(*operands) and x.tangent is not None:
            return Dual(as_primal(_square, x.primal), by_even(x.tangent, slope := x.primal + x.primal, slope))
        return super().jvp(*operands)

    def terms(self, result: Value, *operands: Dual) -> Iterator[Value]:
        return (SCALAR_FUNCTIONS[self.function].terms or super().terms)(result, *operands)

    def transpose(self, cotangent: Value, *operands: Value | Accumulator) -> None:
        (SCALAR_FUNCTIONS[self.function].transpose or super().transpose)(cotangent, *operands)

    def element(self, *operands: Expr) -> Expr:
        definition = SCALAR_FUNCTIONS[self.function]
        if definition.element:
            return definition.element(*operands)
        dtype = definition.result(operands[0].dtype) if definition.result else None
        return expressions.apply(self.function, *operands, dtype=dtype)


@functools.cache
def _keeps_dtype(function: str, dtype: DType) -> bool:
    definition = SCALAR_FUNCTIONS[function]
    return dtypes.kind(dtype) in definition.kinds and definition.result is None and dtype != dtypes.BOOL


def scalar(
    name: str,
    kinds: str,
    numpy: Callable[..., Any],
    *rules: Rule | None,
    result: Callable[[DType], DType] | None = None,
    element: Callable[..., Expr] | None = None,
    transpose: Callable[..., None] | None = None,
    terms: Callable[..., Iterator[Value]] | None = None,
) -> Scalar:
    """Define a scalar function. Without `element`, the back end implements it under this name."""
    SCALAR_FUNCTIONS[name] = Definition(kinds, numpy, rules, result, element, transpose, terms)
    return Scalar(name)


def linear_in_each(*adjoints: Callable[[Value], Value]) -> Callable[..., None]:
    def transpose(cotangent: Value, *operands: Value | Accumulator) -> None:
        for adjoint, operand in zip(adjoints, operands, strict=True):
            if isinstance(operand, Accumulator):
                operand.add(adjoint(cotangent))

    return transpose


def _linear_in_one(name: str, apply: Rule, *, either: bool) -> Callable[..., None]:
    def transpose(cotangent: Value, x: Value | Accumulator, y: Value | Accumulator) -> None:
        if either and isinstance(y, Accumulator):
            x, y = y, x
        if not isinstance(x, Accumulator) or isinstance(y, Accumulator):
            raise TypeError(f"cannot transpose {name}: the function is not linear")
        x.add(apply(cotangent, y))

    return transpose


class Zero(enum.Enum):
    """Why a slope that is zero may cancel an infinite one."""

    CONSTANT = "It has a factor that is zero and is not differentiated."
    EVEN = "It is the slope of x*x at 0, and what follows is even in x. So only a later slope is cancelled."
    EVEN_BACKWARDS = "The transpose of that."

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Weigh(Elementwise):
    """`tangent * slope`, for a slope that is zero wherever a third operand is. Only `polyad.absence` looks at that."""

    zero: Zero

    def infer(self, *operands: ArrayType) -> ArrayType:
        return mul.infer(*operands[:2])

    def evaluate(self, tangent: NDArray, slope: NDArray, _: NDArray) -> Any:
        return tangent * slope

    def element(self, tangent: Expr, slope: Expr, _: Expr) -> Expr:
        return tangent * slope

    def jvp(self, *operands: Dual) -> Dual:
        """Under an outer derivative of x, the slope of x*x is a plain zero. See `as_primal`."""
        is_plain = self.zero is Zero.EVEN and operands[1].tangent is not None
        return mul.jvp(*operands[:2]) if is_plain else super().jvp(*operands)

    def terms(self, result: Value, *operands: Dual) -> Iterator[Value]:
        tangent, slope, (cause, _) = operands
        if tangent.tangent is not None and self.zero is Zero.CONSTANT:
            yield self(tangent.tangent, slope.primal, cause)
        elif tangent.tangent is not None:
            yield tangent.tangent * slope.primal
        if slope.tangent is not None:
            yield with_factor(slope.tangent, tangent)

    def transpose(self, cotangent: Value, x: Value | Accumulator, slope: Value | Accumulator, cause: Value) -> None:
        if not isinstance(x, Accumulator) or isinstance(slope, Accumulator):
            raise TypeError("cannot transpose mul: the function is not linear")
        other = {Zero.EVEN: Zero.EVEN_BACKWARDS, Zero.EVEN_BACKWARDS: Zero.EVEN}.get(self.zero, self.zero)
        x.add(Weigh(other)(cotangent, slope, cause))


by_constant, by_even = Weigh(Zero.CONSTANT), Weigh(Zero.EVEN)


def with_factor(tangent: Value, factor: Dual, slope: Value | None = None) -> Value:
    """The product with a slope that has this factor, and by default is nothing else."""
    value = factor.primal
    if factor.tangent is not None or (type(value) is Literal and value.data):
        return mul(tangent, slope or value)
    return by_constant(tangent, slope or value, value)


def is_square(x: Dual, y: Dual) -> bool:
    return x.primal is y.primal and x.tangent is y.tangent


def as_primal(primitive: Primitive, *primals: Value) -> Value:
    """The result of the `jvp` rule that is running, by another primitive than its own.

    An even power is even for one derivative only. That one may be a convention, as for `sqrt(x*x)` at 0, which jumps
    there. So to an outer derivative the power's slope must be a plain zero, and the rule computes it by a plain twin.
    """
    with at_line(primal_line()):
        return primitive(*primals)


def _product_terms(_: Value, x: Dual, y: Dual) -> Iterator[Value]:
    for (_, tangent), other in (x, y), (y, x):
        if tangent is not None:
            yield with_factor(tangent, other)


def _quotient_terms(result: Value, x: Dual, y: Dual) -> Iterator[Value]:
    if x.tangent is not None:
        yield x.tangent / y.primal
    if y.tangent is not None:  # -(x/y)/y, since y*y leaves the range of floats long before the slope does.
        yield with_factor(y.tangent, x, -(result / y.primal))


def _numpy_div(x: NDArray, y: NDArray) -> Any:
    """Integers truncate. Dividing one by zero gives -1, all bits set, as in XLA."""
    if dtypes.is_inexact(x.dtype):
        return x / y
    return np.where(y == 0, ~x.dtype.type(0), (x - np.fmod(x, y)) // y)


def _same(tangent: Value, *_: Value) -> Value:
    return tangent


def _negated(tangent: Value, *_: Value) -> Value:
    return -tangent


neg = scalar("neg", NUMBER, np.negative, _negated, transpose=linear_in_each(_negated))
add = scalar("add", NUMBER, np.add, _same, _same, transpose=linear_in_each(_same, _same))
sub = scalar("sub", NUMBER, np.subtract, _same, _negated, transpose=linear_in_each(_same, _negated))
_transpose_mul = _linear_in_one("mul", operator.mul, either=True)
_transpose_div = _linear_in_one("div", operator.truediv, either=False)
mul = scalar("mul", NUMBER, np.multiply, terms=_product_terms, transpose=_transpose_mul)
div = scalar("div", NUMBER, _numpy_div, terms=_quotient_terms, transpose=_transpose_div)
_square = scalar("square", INEXACT, lambda x: x * x, lambda t, r, x: t * (x + x), element=lambda x: x * x)


def boolean(_: DType) -> DType:
    return dtypes.BOOL


eq = scalar("eq", ANY, np.equal, result=boolean)
ne = scalar("ne", ANY, np.not_equal, result=boolean)
lt = scalar("lt", ORDERED, np.less, result=boolean)
le = scalar("le", ORDERED, np.less_equal, result=boolean)
gt = scalar("gt", ORDERED, np.greater, result=boolean)
ge = scalar("ge", ORDERED, np.greater_equal, result=boolean)
bitwise_not = scalar("not", BITS, np.invert)
bitwise_and = scalar("and", BITS, np.bitwise_and)
bitwise_or = scalar("or", BITS, np.bitwise_or)
bitwise_xor = scalar("xor", BITS, np.bitwise_xor)


class Select(Elementwise):
    """`where(condition, if_true, if_false)`"""

    def element_type(self, condition: ArrayType, x: ArrayType, y: ArrayType) -> tuple[DType, bool]:
        check_kind("the condition of select", condition, "b")
        check_same_dtype("select", x, y)
        return x.dtype, x.weak and y.weak

    def evaluate(self, condition: NDArray, x: NDArray, y: NDArray) -> NDArray:
        return np.where(condition, x, y)

    def jvp(self, *operands: Dual) -> Dual:
        (condition, _), x, y = operands
        tangents = [literal(0, d.primal.dtype, weak=True) if d.tangent is None else d.tangent for d in (x, y)]
        result = self(condition, x.primal, y.primal)
        return Dual(result, broadcast_to(self(condition, *tangents), result.shape))

    def transpose(self, cotangent: Value, condition: Value, *choices: Value | Accumulator) -> None:
        linear_in_each(lambda c: self(condition, c, 0), lambda c: self(condition, 0, c))(cotangent, *choices)

    def element(self, condition: Expr, x: Expr, y: Expr) -> Expr:
        return expressions.select(condition, x, y)


select = Select()


@dataclass(frozen=True)
class Convert(Elementwise):
    """Floats saturate on the way to integers, NaN gives 0, and complex numbers lose their imaginary part."""

    dtype: DType
    weak: bool

    def element_type(self, x: ArrayType) -> tuple[DType, bool]:
        return self.dtype, self.weak

    def evaluate(self, x: NDArray) -> NDArray:
        if x.dtype.kind == "c" and self.dtype.kind not in "bc":
            x = x.real
        if dtypes.kind(x.dtype) != "f" or self.dtype.kind not in "iu":
            return x.astype(self.dtype, copy=False)
        limits, x = np.iinfo(self.dtype), x.astype(np.float64)
        inside = np.where(x == x, np.maximum(x, limits.min), 0).astype(self.dtype)
        return np.where(x >= limits.max, self.dtype.type(limits.max), inside)

    def rules(self) -> Sequence[Rule]:
        return [lambda t, r, x: self(t)]

    def transpose(self, cotangent: Value, x: Accumulator) -> None:
        x.add(convert(cotangent, x.type.dtype, x.type.weak))

    def element(self, x: Expr) -> Expr:
        return expressions.convert(x, self.dtype)


def convert(x: Value, dtype: DType, weak: bool = False) -> Value:
    if x.dtype == dtype and x.type.weak == weak:
        return x
    if type(x) is Literal:
        with np.errstate(all="ignore"):
            return Literal(np.asarray(Convert(dtype, weak).evaluate(x.data)), weak)
    return Convert(dtype, weak)(x)


def converted_like(x: Value, other: Value) -> Value:
    return convert(x, other.dtype, other.type.weak)


_BINARY = {"add": add, "sub": sub, "mul": mul, "truediv": div, "and": bitwise_and, "or": bitwise_or}
_OPERATORS = {**_BINARY, "lt": lt, "le": le, "gt": gt, "ge": ge, "neg": neg, "invert": bitwise_not}
add_operators(Value, {f"__{name}__": lambda *operands, f=f.__call__: f(*operands) for name, f in _OPERATORS.items()})
add_operators(Value, {f"__r{name}__": lambda x, y, f=f: f(y, x) for name, f in _BINARY.items()})
