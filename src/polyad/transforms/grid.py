"""Index notation as a transformation: scalar code, run for every value of some named indices at once.

A value is an array with an axis for each index that it depends on, and a primitive is batched over those. A
read becomes a gather and a sum a reduction, so index notation needs no derivative rules of its own, and the
compiler inlines the arrays back into the scalar expressions that the user wrote.

Two things ride along with each value. Integer arithmetic on indices is kept as a polynomial, so that strides
stay visible and ranges can be proved. A read that may be out of range leaves a *fault* on all that is computed
from it. `where` clears the faults of the branch that it discards, and those that reach a result raise.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from polyad.core import dtypes
from polyad.core.errors import ConcretizationTypeError, UnexpectedTracerError
from polyad.core.primitive import Batched, Primitive
from polyad.core.size import SizeValue, size_value
from polyad.core.trace import Trace, Tracer, escaped, under
from polyad.core.values import Concrete, Literal, NDArray, Value, literal
from polyad.ir.expressions import IndexVariable, index_variable
from polyad.primitives.checks import BoundsCheck, Check, WrapCheck
from polyad.primitives.elementwise import Convert, Scalar, Select, bitwise_and, bitwise_or, convert, ge, lt, select
from polyad.primitives.gather import Gather
from polyad.primitives.grids import index_grid
from polyad.primitives.products import Contract
from polyad.primitives.support import Linear
from polyad.primitives.views import Broadcast, mapped
from polyad.shapes.atoms import floordiv, maximum, minimum, mod
from polyad.shapes.bounds import nonnegative
from polyad.shapes.guards import at_least
from polyad.shapes.polynomial import Dim, Shape, symbols_of, terms_of
from polyad.transforms.batch import vmap

Axes = tuple[IndexVariable, ...]
# Indices that are non-negative where a condition is false, and those that are where it is true.
Facts = tuple[Shape, Shape]


@dataclass(frozen=True, eq=False)
class Fault:
    """One end of the range of one read. If the index is a polynomial, it is inside where `margin >= 0`."""

    check: Check
    index: Value
    margin: Dim | None

    def is_ruled_out(self, facts: Shape) -> bool:
        return self.margin is not None and any(nonnegative(self.margin - fact) for fact in facts)


class Gridded(Tracer):
    """`array` has the `axes` first, oldest first, and then the value's own."""

    __slots__ = ("array", "axes", "factors", "facts", "faults", "index", "is_element")

    def __init__(self, trace: Trace, array: Value, axes: Axes) -> None:
        self.trace, self.array, self.axes = trace, array, axes
        self.type = array.type.with_shape(array.shape[len(axes) :])
        self.index: Dim | None = None
        self.facts: Facts = (), ()
        self.faults: dict[Fault, Value] = {}  # Where each one matters.
        self.is_element = False  # Whether it was read from an array, padded at most, and not computed.
        self.factors: Sequence[Gridded] = ()  # If it is a product of two such elements.

    def peek(self, numbers: bool) -> NDArray:
        assert isinstance(self.trace, GridTrace)
        if self.trace.finished:
            raise escaped(self)
        raise ConcretizationTypeError(
            "Python needs the value of an index, or of something computed from one, but a te body runs once for all "
            "of them. To index a NumPy array or a list, convert it with pnp.asarray first. To branch, use pnp.where."
        )


def _divided(divide: Callable[[Dim, Dim], Dim], truncating: bool = False) -> Callable[[Dim, Dim], Dim | None]:
    def rule(a: Dim, b: Dim) -> Dim | None:
        steady = not any(isinstance(symbol, IndexVariable) for symbol in symbols_of(b))
        positive = at_least(b, 1) if steady else nonnegative(b - 1)
        return divide(a, b) if positive and (nonnegative(a) or not truncating) else None

    return rule


_ARITHMETIC: dict[str, Callable[..., Dim | None]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "abs": lambda a: maximum(a, -a),
    "min": minimum,
    "max": maximum,
    "floor_divide": _divided(floordiv),
    "remainder": _divided(mod),
    "div": _divided(floordiv, truncating=True),
    "rem": _divided(mod, truncating=True),
}
# In terms of the left side less the right.
_COMPARISONS: dict[str, Callable[[Dim], Facts]] = {
    "ge": lambda d: ((-1 - d,), (d,)),
    "gt": lambda d: ((-d,), (d - 1,)),
    "le": lambda d: ((d - 1,), (-d,)),
    "lt": lambda d: ((d,), (-1 - d,)),
    "eq": lambda d: ((), (d, -d)),
    "ne": lambda d: ((d, -d), ()),
}
_CONNECTIVES: dict[str, Callable[..., Facts]] = {
    "not": lambda a: (a[1], a[0]),
    "and": lambda a, b: ((), a[1] + b[1]),
    "or": lambda a, b: (a[0] + b[0], ()),
}


def _cannot_wrap(index: Dim) -> bool:
    """Whether this stays far inside 64 bits on any grid that could be computed."""
    return all(len(atoms) <= 4 and len(set(atoms)) == len(atoms) and abs(c) < 1 << 31 for atoms, c in terms_of(index))


class GridTrace(Trace):
    name = "a te body"
    concrete = False

    def __init__(self) -> None:
        super().__init__()
        self._serial = itertools.count()
        self._sizes: dict[Value, Dim] = {}

    def own(self, value: Value) -> Gridded | None:
        return value if isinstance(value, Gridded) and value.trace is self else None

    def lifted(self, value: Value) -> Gridded:
        return self.own(value) or Gridded(self, value, ())

    def new_axes(self, extents: Shape) -> Axes:
        return tuple(index_variable(f"axis{next(self._serial):06}", extent) for extent in extents)

    # Indices.

    def index_of(self, value: Value) -> Dim | None:
        """The value as a polynomial in indices and sizes, if it is one."""
        if type(value) is Literal and value.type.kind == "i":
            return int(value.data)
        return own.index if (own := self.own(value)) else self._sizes.get(value)

    def from_index(self, index: Dim) -> Gridded:
        axes = _in_order(symbol for symbol in symbols_of(index) if isinstance(symbol, IndexVariable))
        with under(self.parent):
            result = Gridded(self, convert(index_grid(axes, index), dtypes.INT64), axes)
        result.index = index
        return result

    def _as_index(self, primitive: Primitive, operands: Sequence[Value]) -> Gridded | None:
        indices = list(map(self.index_of, operands))
        if None in indices or not all(x.dtype in (dtypes.INT64, dtypes.default("i")) for x in operands):
            return None
        if isinstance(primitive, Convert) and primitive.dtype in (dtypes.INT64, dtypes.default("i")):
            index = indices[0]
        elif isinstance(primitive, Scalar) and primitive.function in _ARITHMETIC:
            index = _ARITHMETIC[primitive.function](*indices)
        else:
            return None
        if index is None or not _cannot_wrap(index):
            return None
        type, result = primitive.infer(*(x.type for x in operands)), self.from_index(index)
        with under(self.parent):
            result.array = convert(result.array, type.dtype, type.weak)
        result.type = type
        return result

    def _facts(self, function: str, operands: Sequence[Value]) -> Facts:
        if function in _CONNECTIVES:
            return _CONNECTIVES[function](*(self.lifted(x).facts for x in operands))
        a, b = self.index_of(operands[0]), self.index_of(operands[-1])
        return (
            _COMPARISONS[function](a - b) if function in _COMPARISONS and a is not None and b is not None else ((), ())
        )

    # Primitives.

    def _batched(self, primitive: Primitive, operands: Sequence[Value]) -> list[Gridded]:
        """Apply a primitive at every point, with no regard for what rides along."""
        lifted = list(map(self.lifted, operands))
        axes = _in_order(axis for x in lifted for axis in x.axes)
        # A loop's count of its trips differs from point to point, and nothing after the loop needs it.
        skipped = int(primitive.binds is not None and bool(axes))

        def over(remaining: Axes, *arrays: Value) -> list[Value]:
            if not remaining:
                return primitive.bind(*arrays)[skipped:]
            axis = remaining[0]
            inputs = [Batched(array, axis in x.axes) for array, x in zip(arrays, lifted, strict=True)]
            return [mapped(axis.extent, y) for y in vmap(lambda *xs: over(remaining[1:], *xs), axis.extent, inputs)]

        if skipped and not primitive.multiple_results:
            raise TypeError("te: a size inside a body depends on an index. Write a reduction with `where` instead.")
        with under(self.parent):
            results = [Gridded(self, array, axes) for array in over(axes, *(x.array for x in lifted))]
        return [self.lifted(Concrete(np.empty((0, 0), bool)))] * skipped + results

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if not self.owns_any(operands):
            plain = self.delegate(primitive, operands)
            if isinstance(primitive, SizeValue) and primitive.dtype.kind in "iu":
                self._sizes[plain[0]] = primitive.size
            elif isinstance(primitive, Convert) and operands[0] in self._sizes and primitive.dtype == dtypes.INT64:
                self._sizes[plain[0]] = self._sizes[operands[0]]
            return plain
        if isinstance(primitive, WrapCheck) and (read := self.own(operands[1])):
            # A read that was recorded elsewhere, as by jit. It has yet to use the position, which becomes the index.
            position, strict = self.lifted(operands[2]), self.bounded(read, primitive)
            position.array, position.axes, position.faults = strict.array, strict.axes, strict.faults
            return []
        if index := self._as_index(primitive, operands):
            return [index]
        results, lifted = self._batched(primitive, operands), list(map(self.lifted, operands))
        if isinstance(primitive, Select) and not operands[0].shape:
            faults = self._joined([lifted[0].faults, self._chosen(*lifted)])
        else:
            faults = self._joined([x.faults for x in lifted])
        for result in results:
            result.faults, result.is_element = faults, _gives_elements(primitive, lifted)
        if isinstance(primitive, Scalar):
            results[0].facts = self._facts(primitive.function, operands)
            if primitive.function == "mul" and all(x.is_element for x in lifted):
                results[0].factors = lifted
        return results

    # Faults.

    def bounded(self, index: Gridded, check: Check) -> Gridded:
        """The index, with a fault for each end that it may lie beyond. The check has the axis's and window's sizes."""
        size, window = check.sizes
        advice = ". Indices in a te body do not wrap; pnp.where can discard the read"
        limit, check = size - window + 1, BoundsCheck(check.error, check.message + advice, check.sizes, check.line)
        result = Gridded(self, index.array, index.axes)
        result.faults = dict(index.faults)
        margins = (None, None) if index.index is None else (index.index, limit - 1 - index.index)
        for margin, beyond, end in zip(margins, (lt, ge), (0, limit), strict=True):
            if margin is None or not nonnegative(margin):
                (result.faults[Fault(check, index, margin)],) = self._batched(beyond, [index, size_value(end)])
        return result

    def _joined(self, groups: Sequence[Mapping[Fault, Value]]) -> dict[Fault, Value]:
        faults: dict[Fault, Value] = {}
        for fault, failed in (item for group in groups for item in group.items()):
            known = faults.setdefault(fault, failed)
            faults[fault] = known if known is failed else self._batched(bitwise_or, [known, failed])[0]
        return faults

    def _chosen(self, condition: Gridded, if_true: Gridded, if_false: Gridded) -> dict[Fault, Value]:
        def unexcused(branch: Gridded, facts: Shape) -> dict[Fault, Value]:
            return {fault: failed for fault, failed in branch.faults.items() if not fault.is_ruled_out(facts)}

        yes, no = unexcused(if_true, condition.facts[1]), unexcused(if_false, condition.facts[0])
        never = literal(False, dtypes.BOOL)
        pairs = {fault: (yes.get(fault, never), no.get(fault, never)) for fault in yes | no}
        return {fault: a if a is b else self._batched(select, [condition, a, b])[0] for fault, (a, b) in pairs.items()}

    def _surviving(self, faults: Mapping[Fault, Value], axes: Axes) -> dict[Fault, Value]:
        """Nothing is read for an empty range."""
        kept = dict(faults)
        for fault, axis in itertools.product(faults, axes):
            if axis not in self.lifted(kept[fault]).axes and not nonnegative(axis.extent - 1):
                (kept[fault],) = self._batched(bitwise_and, [kept[fault], size_value(axis.extent) > 0])
        return kept

    # Leaving the scope of indices.

    def close(self, value: Value, axes: Axes) -> Gridded:
        """A scalar as an array over these axes, which are the newest that it has."""
        x = self.lifted(value)
        every = _in_order(x.axes + axes)
        if every[len(every) - len(axes) :] != axes:
            raise _leaked()
        with under(self.parent):
            spread = Broadcast(tuple(axis.extent for axis in every), tuple(map(every.index, x.axes)))
            result = Gridded(self, x.array if every == x.axes else spread(x.array), every[: len(every) - len(axes)])
        result.faults = self._surviving(x.faults, axes)
        return result

    def contracted(self, value: Value, axes: Axes) -> Gridded | None:
        """The sum of a scalar over the axes as a matrix product, if it is one."""
        x = self.lifted(value)
        if not x.factors or not dtypes.is_inexact(x.dtype) or not all(set(axes) <= set(f.axes) for f in x.factors):
            return None
        kept, (a, b) = tuple(axis for axis in x.axes if axis not in axes), x.factors
        with under(self.parent):
            left, right, labels = (tuple(map(x.axes.index, own)) for own in (a.axes, b.axes, kept))
            product = Contract(left, right, labels)(a.array, b.array)
        result = Gridded(self, product, kept)
        result.faults = self._surviving(x.faults, axes)
        return result

    def everywhere(self, value: Value) -> Value:
        """The value at every point, as one array."""
        return self.lifted(value).array

    def finish(self, outputs: Sequence[Value]) -> list[Value]:
        """The outputs as plain values, after checking the reads that they need."""
        lifted = list(map(self.lifted, outputs))
        if any(x.axes for x in lifted):
            raise _leaked()
        for fault, failed in self._joined([x.faults for x in lifted]).items():
            self._batched(fault.check, [failed, fault.index])
        return [x.array for x in lifted]


def _in_order(axes: Iterable[IndexVariable]) -> Axes:
    return tuple(sorted(set(axes), key=lambda axis: axis.name))


def _gives_elements(primitive: Primitive, operands: Sequence[Gridded]) -> bool:
    if isinstance(primitive, Select):
        return all(x.is_element or type(x.array) is Literal for x in operands[1:])
    return isinstance(primitive, Gather) or (isinstance(primitive, Linear | Convert) and operands[0].is_element)


def _leaked() -> UnexpectedTracerError:
    return UnexpectedTracerError("te: an index was used outside the body that it belongs to")
