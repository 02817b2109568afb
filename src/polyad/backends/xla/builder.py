"""StableHLO as text. Operations are written in MLIR's generic form, which is the same for all of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad.core import dtypes
from polyad.ir.expressions import BOOL, INT64, DType

Sizes = tuple[int, ...]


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
        text += f" {{{_listed(f'{key} = {value}' for key, value in attributes.items())}}}" * bool(attributes)
        text += f" : ({_listed(x.type for x in operands)}) -> ({_listed(types)})"
        self._lines.append(f"{_listed(x.name for x in results)}{' = ' * bool(results)}{text}")
        return results

    def op(
        self, name: str, *operands: Op, shape: Sizes | None = None, dtype: DType | None = None, **attributes: object
    ) -> Op:
        """An operation with one result, which is like the last operand unless told otherwise."""
        type = Type(operands[-1].shape if shape is None else shape, operands[-1].dtype if dtype is None else dtype)
        return self.emit(name, operands, [type], (), **attributes)[0]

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

    def convert(self, x: Op, dtype: DType) -> Op:
        return x if x.dtype == dtype else self.op("convert", x, dtype=dtype)

    def compare(self, direction: str, x: Op, y: Op) -> Op:
        attribute = f"#stablehlo<comparison_direction {direction}>"
        return self.op("compare", x, y, dtype=BOOL, comparison_direction=attribute)

    def iota(self, shape: Sizes, axis: int) -> Op:
        return self.op("iota", shape=shape, dtype=INT64, iota_dimension=f"{axis} : i64")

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
