"""StableHLO as text. Operations are written in MLIR's generic form, which is the same for all of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad.core import dtypes
from polyad.ir.expressions import BOOL, INT64, DType

Sizes = tuple[int, ...]

# By default a GPU rounds float32 factors to ten bits.
FULL_PRECISION = "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"


class Type(NamedTuple):
    shape: Sizes
    dtype: DType

    def __str__(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{_element(self.dtype)}>"


class Op(NamedTuple):
    """The result of an operation."""

    name: str
    shape: Sizes
    dtype: DType

    @property
    def type(self) -> Type:
        return Type(self.shape, self.dtype)


def _element(dtype: DType) -> str:
    bits = 8 * dtype.itemsize
    names = {"b": "i1", "i": f"i{bits}", "u": f"ui{bits}", "f": f"f{bits}", "c": f"complex<f{bits // 2}>"}
    return "bf16" if dtypes.is_bfloat16(dtype) else names[dtype.kind]


def integers(values: Iterable[int]) -> str:
    listed = _listed(values)
    return f"array<i64: {listed}>" if listed else "array<i64>"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _attributes(attributes: Mapping[str, object]) -> str:
    spelt = {key: str(value).lower() if isinstance(value, bool) else value for key, value in attributes.items()}
    return f"{{{_listed(f'{key} = {value}' for key, value in spelt.items())}}}"


def _layouts(types: Iterable[Type], by_columns: int | None) -> str:
    def layout(rank: int) -> str:
        axes = [rank - 2, rank - 1, *range(rank - 2)[::-1]] if rank == by_columns else [*range(rank)[::-1]]
        return f"dense<{axes or ''}> : tensor<{rank}xindex>"

    return f"[{_listed(layout(len(type.shape)) for type in types)}]"


class Builder:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._serial = itertools.count()

    def _new(self, types: Iterable[Type]) -> list[Op]:
        return [Op(f"%{next(self._serial)}", *type) for type in types]

    def emit(
        self, name: str, operands: Sequence[Op], types: Sequence[Type], regions: Sequence[str] = (), **attributes: Any
    ) -> list[Op]:
        results = self._new(types)
        text = f'"{name if "." in name else "stablehlo." + name}"({_listed(x.name for x in operands)})'
        text += f" ({_listed(regions)})" * bool(regions)
        text += f" {_attributes(attributes)}" * bool(attributes)
        text += f" : ({_listed(x.type for x in operands)}) -> ({_listed(types)})"
        self._lines.append(f"{_listed(x.name for x in results)}{' = ' * bool(results)}{text}")
        return results

    def op(
        self, name: str, *operands: Op, shape: Sizes | None = None, dtype: DType | None = None, **attributes: object
    ) -> Op:
        """An operation with one result, which is like the last operand unless told otherwise."""
        type = Type(operands[-1].shape if shape is None else shape, operands[-1].dtype if dtype is None else dtype)
        return self.emit(name, operands, [type], (), **attributes)[0]

    def custom_call(
        self,
        target: str,
        operands: Sequence[Op],
        types: Sequence[Type],
        options: Mapping[str, object],
        reused: Mapping[int, int] | None = None,
        by_columns: int | None = None,
        **attributes: object,
    ) -> list[Op]:
        """`reused` has the operand whose place each of some results takes. Arrays of one rank may lie `by_columns`."""
        aliases = (
            f"#stablehlo.output_operand_alias<output_tuple_indices = {[result] * (len(types) > 1)}, "
            f"operand_index = {operand}, operand_tuple_indices = []>"
            for result, operand in (reused or {}).items()
        )
        attributes |= {"call_target_name": f'"{target}"', "backend_config": '""'}
        attributes |= {"mhlo.backend_config": _attributes(options), "output_operand_aliases": f"[{_listed(aliases)}]"}
        attributes["operand_layouts"] = _layouts((x.type for x in operands), by_columns)
        return self.emit("custom_call", operands, types, (), result_layouts=_layouts(types, by_columns), **attributes)

    def _body(self, types: Sequence[Type], body: Callable[..., Sequence[Op]], end: str) -> tuple[str, str, list[Op]]:
        outer, self._lines, parameters = self._lines, [], self._new(types)
        self.emit(end, results := list(body(*parameters)), [])
        text, self._lines = "\n".join(self._lines).replace("\n", "\n  "), outer
        return _listed(f"{x.name}: {x.type}" for x in parameters), f"\n  {text}\n", results

    def region(self, types: Sequence[Type], body: Callable[..., Sequence[Op]]) -> str:
        parameters, text, _ = self._body(types, body, "return")
        return f"{{\n^entry({parameters}):{text}}}"

    def module(self, types: Sequence[Type], body: Callable[..., Sequence[Op]]) -> str:
        parameters, text, results = self._body(types, body, "func.return")
        return f"func.func @main({parameters}) -> ({_listed(x.type for x in results)}) {{{text}}}\n"

    def constant(self, value: Any, dtype: DType, shape: Sizes = ()) -> Op:
        """An array, or a number repeated. Its bytes keep every NaN and signed zero."""
        data = np.asarray(value).astype(dtype)
        if dtype == BOOL:
            return self.convert(self.constant(data, np.dtype(np.int8), shape), BOOL)
        type = Type(data.shape, dtype)
        literal = f'dense<"0x{data.tobytes().hex()}">' if data.size else "dense<>"
        made = self.emit("constant", [], [type], value=f"{literal} : {type}")[0]
        return made if data.ndim else self.broadcast(made, shape, ())

    def like(self, x: Op, value: Any) -> Op:
        return self.constant(value, x.dtype, x.shape)

    def select(self, condition: Op, first: Op | complex, second: Op | complex) -> Op:
        """One of the two may be a number."""
        array = next(x for x in (first, second) if isinstance(x, Op))
        return self.op("select", condition, *(x if isinstance(x, Op) else self.like(array, x) for x in (first, second)))

    def either(self, condition: Op, first: Callable[[], Op], second: Callable[[], Op]) -> Op:
        """A branch on a scalar."""
        bodies = [self._body([], lambda branch=branch: [branch()], "return") for branch in (first, second)]
        return self.emit("if", [condition], [bodies[0][2][0].type], [f"{{{text}}}" for _, text, _ in bodies])[0]

    def repeat(self, count: int, body: Callable[..., Sequence[Op]], start: Sequence[Op]) -> list[Op]:
        """A loop. The body takes the number of its trip, and then what is carried."""
        types = [Type((), INT64), *(x.type for x in start)]
        test = self.region(types, lambda i, *_: [self.compare("LT", i, self.like(i, count))])
        trip = self.region(types, lambda i, *carried: [self.op("add", i, self.like(i, 1)), *body(i, *carried)])
        return self.emit("while", [self.constant(0, INT64), *start], types, [test, trip])[1:]

    def sort(self, keys: Op, values: Op) -> list[Op]:
        """Both, along the last axis. Equal keys keep their order."""
        types = [Type((), x.dtype) for x in (keys, keys, values, values)]
        region = self.region(types, lambda first, second, *_: [self.compare("LT", first, second)])
        along = f"{len(keys.shape) - 1} : i64"
        return self.emit("sort", [keys, values], [keys.type, values.type], [region], dimension=along, is_stable=True)

    def concatenate(self, pieces: Sequence[Op], axis: int) -> Op:
        first = pieces[0].shape
        shape = (*first[:axis], sum(x.shape[axis] for x in pieces), *first[axis + 1 :])
        return self.op("concatenate", *pieces, shape=shape, dimension=f"{axis} : i64")

    def reduce(self, name: str, x: Op, axes: Iterable[int]) -> Op:
        """It starts from false or zero, or for "and" from true."""
        along = sorted(axis % len(x.shape) for axis in axes)
        type = Type(tuple(size for axis, size in enumerate(x.shape) if axis not in along), x.dtype)
        region = self.region([Type((), x.dtype)] * 2, lambda old, new: [self.op(name, old, new)])
        start = self.constant(name == "and", x.dtype)
        return self.emit("reduce", [x, start], [type], [region], dimensions=integers(along))[0]

    def convert(self, x: Op, dtype: DType) -> Op:
        return x if x.dtype == dtype else self.op("convert", x, dtype=dtype)

    def compare(self, direction: str, x: Op, y: Op) -> Op:
        attribute = f"#stablehlo<comparison_direction {direction}>"
        return self.op("compare", x, y, dtype=BOOL, comparison_direction=attribute)

    def iota(self, shape: Sizes, axis: int) -> Op:
        return self.op("iota", shape=shape, dtype=INT64, iota_dimension=f"{axis} : i64")

    def grid(self, shape: Sizes) -> tuple[Op, Op]:
        """The row and the column of each element, in a stack of matrices."""
        return self.iota(shape, len(shape) - 2), self.iota(shape, len(shape) - 1)

    def transposed(self, x: Op) -> Op:
        *batch, rows, columns = x.shape
        order = integers([*range(len(batch)), len(batch) + 1, len(batch)])
        return self.op("transpose", x, shape=(*batch, columns, rows), permutation=order)

    def broadcast(self, x: Op, shape: Sizes, axes: Sequence[int]) -> Op:
        """Axis k of `x` becomes `axes[k]`, in any order."""
        same = x.shape == shape and list(axes) == list(range(len(shape)))
        return x if same else self.op("broadcast_in_dim", x, shape=shape, broadcast_dimensions=integers(axes))

    def reshape(self, x: Op, shape: Sizes) -> Op:
        return x if x.shape == shape else self.op("reshape", x, shape=shape)

    def window(self, x: Op, starts: Sizes, shape: Sizes, strides: Sizes | None = None) -> Op:
        """`x[starts + strides*i]`, with zeros wherever that is outside."""
        strides = strides or (1,) * len(shape)
        if 0 in shape or 0 in x.shape:
            return self.constant(0, x.dtype, shape)
        stops = [start + stride * (size - 1) + 1 for start, stride, size in zip(starts, strides, shape, strict=True)]
        low, high = [max(-a, 0) for a in starts], [max(b - size, 0) for b, size in zip(stops, x.shape, strict=True)]
        if any(low + high):
            edges: dict[str, Any] = {"edge_padding_low": integers(low), "edge_padding_high": integers(high)}
            padded = tuple(map(sum, zip(low, x.shape, high, strict=True)))
            interior = integers([0] * len(low))
            x = self.op("pad", x, self.constant(0, x.dtype), shape=padded, interior_padding=interior, **edges)
        if x.shape == shape:
            return x
        first, last = (integers(a + b for a, b in zip(ends, low, strict=True)) for ends in (starts, stops))
        return self.op("slice", x, shape=shape, start_indices=first, limit_indices=last, strides=integers(strides))

    def with_margins(self, x: Op, margins: Sizes) -> Op:
        shape = tuple(size + 2 * margin for size, margin in zip(x.shape, margins, strict=True))
        return self.window(x, tuple(-margin for margin in margins), shape)

    def resized(self, x: Op, shape: Sizes) -> Op:
        return x if x.shape == shape else self.window(x, (0,) * len(shape), shape)
