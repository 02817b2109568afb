"""Expressions and stores, widened across the lanes of the enclosing `Vector`.

A value is a scalar unless it depends on its variable. An access is *uniform* if all lanes share an
address, *strided* if their addresses are evenly spaced, and otherwise a gather or scatter. A lane that is
switched off, by a loop's tail or by a predicate, is pointed at a harmless place.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from polyad.backends.cpu import maths
from polyad.backends.cpu.emit import complex_numbers
from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.scalars import from_memory, is_narrow, memory_type, operate, register_type, to_memory
from polyad.backends.cpu.llvm.operands import BOOL, I64, PTR, Operand, Type
from polyad.core import dtypes
from polyad.ir import expressions
from polyad.ir.expressions import TRUE, Apply, Constant, DType, Expr, IndexVariable, Read
from polyad.ir.loops import Buffer, Statement, Store, Vector, buffer_of
from polyad.ir.tensors import identity_of
from polyad.shapes.polynomial import Atom, Dim, Shape, split_multiples, symbols_of

_STREAMING_BYTES = 4096


@dataclass(frozen=True)
class _Lanes:
    """The `Vector` that is being emitted. Where it is masked, only the first `remaining` lanes are real."""

    vector: Vector
    variable: IndexVariable
    first: Operand
    count: int
    remaining: Operand | None


@dataclass(frozen=True)
class _Access:
    """Lane k is at `base + k*stride`, or at `base + offsets[k]`, in elements.

    `gaps` are the offsets less the first, where those are the same for every vector of the loop.
    """

    base: Operand
    element: Type
    lanes: int
    stride: Operand | None = None
    offsets: Operand | None = None
    gaps: Shape | None = None


def _gaps(position: Dim, vector: Vector) -> Shape | None:
    """As for `[i % 2, i // 2]`, whose pattern repeats in each vector."""
    if list(expressions.indirect_atoms(position)):
        return None
    places = []
    for lane in range(vector.lanes):
        places.append(expressions.Rewriter({vector.variable: vector.first + lane}).index(position))
        if not symbols_of(vector.first).isdisjoint(symbols_of(places[-1] - places[0])):
            return None
    return tuple(place - places[0] for place in places)


def pairs_in(statements: Sequence[Statement]) -> dict[Expr, Sequence[str]]:
    """The pairs of functions, such as sin and cos, that these statements take of one operand."""
    values = [statement.value for statement in statements if isinstance(statement, Store)]
    found = {(node.name, node.operands): node for node in expressions.nodes_of(*values) if isinstance(node, Apply)}
    pairs: dict[Expr, Sequence[str]] = {}
    for (name, operands), node in found.items():
        for pair in maths.PAIRS:
            if name == pair[0] and (partner := found.get((pair[1], operands))):
                pairs[node] = pairs[partner] = pair
    return pairs


class Elements:
    """Emits the stores of one kernel, or a lone one. Meanwhile its buffers stay where they are."""

    def __init__(self, frame: Frame, kernel: Statement) -> None:
        self.frame, self.function = frame, frame.function
        self.lanes: _Lanes | None = None
        self._values: dict[Expr, Operand] = {}
        self._pairs: dict[Expr, Sequence[str]] = {}
        self._pointers = {buffer: frame.pointer(buffer) for buffer in kernel.buffers}
        self._states: dict[Buffer, Operand] = {}
        self._start = self.function.token()

    @contextmanager
    def across(self, vector: Vector) -> Iterator[None]:
        remaining = None if vector.stop is None else self.frame.size(vector.stop - vector.first)
        self.lanes = _Lanes(vector, vector.variable, self.frame.size(vector.first), vector.lanes, remaining)
        yield
        self.lanes = None

    def condition(self, node: Expr) -> Operand:
        self._values = {}
        return self.value(node)

    def note_pairs(self, statements: Sequence[Statement]) -> None:
        self._pairs |= pairs_in(statements)

    def changed(self, statement: Statement) -> None:
        """Forget what has been loaded from the buffers that it stores to."""
        self._states.update(dict.fromkeys((store.buffer for store in statement.stores), self.function.token()))

    def _ramp(self, count: int) -> Operand:
        return self.function.literal(I64, range(count))

    def _mask(self) -> Operand | None:
        lanes = self.lanes
        return None if lanes is None or lanes.remaining is None else self._ramp(lanes.count) < lanes.remaining

    def index(self, dim: Dim) -> Operand:
        return self.frame.size(dim, self._atom)

    def _atom(self, atom: Atom) -> Operand:
        if isinstance(atom, expressions.Indirect):
            return self.value(atom.value)
        assert self.lanes is not None and atom is self.lanes.variable, f"{atom} is not bound"
        return self._ramp(self.lanes.count) + self.lanes.first

    def value(self, node: Expr) -> Operand:
        if node not in self._values:
            self._values[node] = self._value(node)
        return self._values[node]

    def _value(self, node: Expr) -> Operand:
        match node:
            case Constant():
                return self.function.operand(node.value, register_type(node.dtype))
            case expressions.IndexValue():
                return self.index(node.index)
            case expressions.NonNegative():
                return self.index(node.index) >= 0
            case Read():
                return self._read(node)
        assert isinstance(node, Apply)
        if node.name == "select" and (known := self.value(node.operands[0]).known) is not None:
            return self.value(node.operands[1 if known else 2])
        if node.name == "select" and _is_extreme(node.operands[0]):
            condition, *choices = map(self.value, node.operands)
            if all(x.type.lanes == 1 and x.type.kind != "c" for x in (condition, *choices)):
                return condition.rarely(*choices)
        if node.name == "watch":
            return self._watched(self.value(node.operands[0]), node.dtype)
        pair = self._pairs.get(node, ())
        return self._operate(node.name, node.dtype, *map(self.value, node.operands), pair=pair)

    def _watched(self, x: Operand, dtype: DType) -> Operand:
        is_nan, mask = self._operate("ne", dtypes.BOOL, x, x), self._mask()
        self.function.jump(self.frame.exit_at_nan, (is_nan if mask is None else is_nan & mask).any())
        return x

    def _operate(self, name: str, dtype: DType, *operands: Operand, pair: Sequence[str] = ()) -> Operand:
        width = self.frame.unit.target.register_bytes
        if dtype.kind == "c" or operands[-1].type.kind == "c":
            as_real = lambda part: operate("convert", dtype, [part], width)
            return complex_numbers.operate(name, register_type(dtype), list(operands), width, as_real)
        return operate(name, dtype, list(operands), width, pair)

    # Addresses.

    def _is_private(self, buffer: Buffer) -> bool:
        return self.lanes is not None and buffer in self.lanes.vector.allocated

    def _access(self, buffer: Buffer, indices: Shape) -> _Access:
        base, element, lanes = self._pointers[buffer], memory_type(buffer.dtype), self.lanes
        position = buffer.position(indices)
        if buffer.lanes > 1:
            count = lanes.count if lanes and self._is_private(buffer) else buffer.lanes
            start = self.index(position * buffer.lanes)
            if start.type.lanes == 1:
                return _Access(base.offset(start, element), element, count, self.function.operand(1, I64))
            return _Access(base, element, count, offsets=start + self._ramp(count))
        slope, rest = split_multiples(position, lanes.variable) if lanes else (0, position)
        stride, start = self.index(slope), self.index(rest)
        if lanes is None or (slope == 0 and start.type.lanes == 1):
            return _Access(base.offset(start, element), element, 1)
        if stride.type.lanes == start.type.lanes == 1:
            first = base.offset(start, element).offset(stride * lanes.first, element)
            return _Access(first, element, lanes.count, stride)
        return _Access(base, element, lanes.count, offsets=self.index(position), gaps=_gaps(position, lanes.vector))

    def _active(self, buffer: Buffer, predicate: Expr, access: _Access) -> Operand | None:
        """The lanes that may touch memory, or None for all. Garbage in a lane's own scratch does no harm."""
        condition = self.value(predicate)
        mask = None if self._is_private(buffer) and access.offsets is None else self._mask()
        active = condition if mask is None else condition & mask
        return None if active.known else active

    def _places(self, access: _Access, active: Operand | None) -> Operand:
        """A pointer for each lane."""
        offsets = access.offsets if access.stride is None else self._ramp(access.lanes) * access.stride
        places = access.base if offsets is None else access.base.offset(offsets, access.element)
        return places if active is None else active.select(places, self.frame.nowhere)

    def _one_by_one(self, access: _Access, active: Operand | None) -> list[Operand] | None:
        """The places of the lanes, if plain loads and stores suit them better than a gather or scatter does."""
        if active is None and access.stride is not None and access.stride.known is not None:
            return [access.base.offset(access.stride * lane, access.element) for lane in range(access.lanes)]
        if active is None and access.offsets is not None and access.gaps is not None:
            first = access.base.offset(access.offsets.lane(0), access.element)
            return [first.offset(self.index(gap), access.element) for gap in access.gaps]
        if access.lanes == 1 or access.element.kind == "c":
            return list(map(self._places(access, active).lane, range(access.lanes)))
        return None

    def _contiguous(self, access: _Access, active: Operand | None) -> tuple[Operand, Operand | None, bool] | None:
        """If the lanes are adjacent: where they start, their mask in that order, and whether they run backwards."""
        if access.stride is None or access.stride.known not in (1, -1) or access.lanes == 1:
            return None
        mask = None if active is None else active.splat(access.lanes)
        if access.stride.known == 1:
            return access.base, mask, False
        return (access.base.offset(1 - access.lanes, access.element), mask if mask is None else _reversed(mask), True)

    def _padding(self, buffer: Buffer, access: _Access) -> Operand | None:
        """A mask that makes an odd number of adjacent lanes one access and not three, where masks are free.

        A load cannot take its value straight from a masked store, so this is only for arrays that stream by.
        """
        streams = not isinstance(buffer.bytes, int) or buffer.bytes > _STREAMING_BYTES
        adjacent = access.stride is not None and access.stride.known == 1
        if not (streams and adjacent and access.lanes.bit_count() > 1 and self.frame.unit.target.has_free_masks):
            return None
        return self.function.literal(BOOL, [lane < access.lanes for lane in range(1 << access.lanes.bit_length())])

    # Loads.

    def _read(self, node: Read) -> Operand:
        buffer, condition = buffer_of(node), self.value(node.predicate)
        if condition.known == 0:
            return self.function.operand(0, register_type(node.dtype))
        access = self._access(buffer, node.indices)
        if access.lanes == 1:  # Some lane is always real, so only the predicate counts.
            return self._load(buffer, access, None if condition.known else condition.any())
        return self._load(buffer, access, self._active(buffer, node.predicate, access))

    def _load(self, buffer: Buffer, access: _Access, active: Operand | None) -> Operand:
        function, wide = self.function, access.element.times(access.lanes)
        state = self._states.get(buffer, self._start)
        if active is None and (mask := self._padding(buffer, access)) is not None:
            whole = function.masked_load(wide.times(mask.type.lanes), access.base, mask, state)
            return from_memory(whole.part(0, access.lanes), buffer.dtype)
        if contiguous := self._contiguous(access, active):
            start, mask, backwards = contiguous
            if mask is None:
                bits = function.load(wide, start, unchanging=state)
            else:
                bits = function.masked_load(wide, start, mask, state)
            return from_memory(_reversed(bits) if backwards else bits, buffer.dtype)
        if (places := self._one_by_one(access, active)) is None:
            return from_memory(function.gather(wide, self._places(access, active), state), buffer.dtype)
        bits = function.operand(0, wide)
        for lane, place in enumerate(places):
            bits = bits.with_lane(lane, function.load(access.element, place, unchanging=state))
        return from_memory(bits, buffer.dtype)

    # Stores.

    def store(self, store: Store) -> None:
        self._values = {}
        buffer = store.buffer
        if self.value(store.predicate).known == 0:
            return
        access = self._access(buffer, store.indices)
        active = self._active(buffer, store.predicate, access)
        moves = access.offsets is not None or (access.stride is not None and buffer.lanes == 1)
        if store.combine is None:
            self._write(buffer, access, active, self.value(store.value))
        elif not moves and not self._is_private(buffer):
            self._fold_into(store, access, active)
        elif self._contiguous(access, active) or buffer.lanes > 1:
            self._write(buffer, access, active, self._combined(store, self._load(buffer, access, active)))
        else:
            self._take_turns(store.combine, buffer.dtype, self._places(access, active), self.value(store.value))
        self._states[buffer] = self.function.token()

    def _take_turns(self, combine: str, dtype: DType, places: Operand, values: Operand) -> None:
        """Combine one lane at a time, since several may meet at one element."""
        function, element, count = self.function, memory_type(dtype), places.type.lanes
        table, terms = function.stack(PTR, count), function.stack(element, count)
        function.store(table, places)
        function.store(terms, to_memory(values, dtype).splat(count))
        with function.loop(0, count) as lane:
            place = function.load(PTR, table.offset(lane, PTR))
            old, term = (from_memory(function.load(element, at), dtype) for at in (place, terms.offset(lane, element)))
            function.store(place, to_memory(self._operate(combine, dtype, old, term), dtype))

    def _write(self, buffer: Buffer, access: _Access, active: Operand | None, value: Operand) -> None:
        bits = to_memory(value, buffer.dtype).splat(access.lanes)
        if active is None and (mask := self._padding(buffer, access)) is not None:
            padded = bits.shuffle([lane % access.lanes for lane in range(mask.type.lanes)])
            self.function.store(access.base, padded, mask)
        elif contiguous := self._contiguous(access, active):
            start, mask, backwards = contiguous
            self.function.store(start, _reversed(bits) if backwards else bits, mask)
        elif (places := self._one_by_one(access, active)) is None:
            self.function.scatter(self._places(access, active), bits)
        else:
            for lane, place in enumerate(places):
                self.function.store(place, bits.lane(lane))

    def _factors(self, store: Store) -> list[Operand] | None:
        """The factors of a term that may join its sum by a fused multiply-add."""
        term = store.value
        if store.combine == "add" and isinstance(term, Apply) and term.name == "mul" and term.dtype.kind == "f":
            return None if is_narrow(term.dtype) else list(map(self.value, term.operands))
        return None

    def _combined(self, store: Store, total: Operand) -> Operand:
        assert store.combine is not None
        term = store.value
        if isinstance(term, Apply) and term.name == "select" and expressions.is_zero(term.operands[2]):
            plain = replace(store, value=term.operands[1])
            if self._factors(plain):  # A condition need not cost the fused multiply-add.
                return self.value(term.operands[0]).select(self._combined(plain, total), total)
        if factors := self._factors(store):
            return factors[0].intrinsic("fmuladd", factors[1], total)
        return self._operate(store.combine, store.buffer.dtype, total, self.value(store.value))

    def _fold_into(self, store: Store, access: _Access, active: Operand | None) -> None:
        """Combine every lane's value into a place that has fewer lanes, or just one."""
        assert store.combine is not None
        buffer, combine = store.buffer, store.combine
        guard = None if store.predicate is TRUE or active is None else active.any()
        total = self._load(buffer, access, guard)
        count = self.lanes.count if self.lanes else max((buffer_of(r).lanes for r in store.reads), default=1)
        if count == access.lanes and active is None:
            self._write(buffer, access, None, self._combined(store, total))
            return
        if access.lanes > 1 and count % access.lanes == 0 and (factors := self._factors(store)):
            for start in range(0, count, access.lanes):
                x, y = (factor.splat(count).part(start, access.lanes) for factor in factors)
                more = x.intrinsic("fmuladd", y, total)
                total = more if active is None else active.splat(count).part(start, access.lanes).select(more, total)
            self._write(buffer, access, guard, total)
            return
        identity = self.function.operand(identity_of(combine, buffer.dtype).value, total.type.times(1))
        terms = self.value(store.value).splat(count)
        terms = terms if active is None else active.select(terms, identity)
        width = access.lanes
        while width < count:
            width *= 2
        if width > count > 1:
            terms = terms.shuffle([*range(count), *[count] * (width - count)], identity.splat(count))
        elif width > count:
            terms = identity.splat(width).with_lane(0, terms)
        while width > access.lanes:
            width //= 2
            terms = self._operate(combine, buffer.dtype, terms.part(0, width), terms.part(width, width))
        self._write(buffer, access, guard, self._operate(combine, buffer.dtype, total, terms))


def _is_extreme(condition: Expr) -> bool:
    """Whether this asks if a number is near overflow or underflow, as few are."""
    if not isinstance(condition, Apply) or not isinstance(limit := condition.operands[-1], Constant):
        return False
    return (condition.name == "gt" and limit.value > 1e30) or (condition.name == "lt" and 0 < limit.value < 1e-30)


def _reversed(vector: Operand) -> Operand:
    return vector.shuffle(range(vector.type.lanes)[::-1])
