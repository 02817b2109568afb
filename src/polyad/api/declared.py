"""Declared shapes: matching the specs of `jit(shapes=...)` to a call's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyad.core import trees
from polyad.core.types import ArrayType
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least, same_size
from polyad.shapes.polynomial import Dim, Shape, Symbol, substitute, symbols_of
from polyad.shapes.spec import Spec, parse, solve


class Declaration:
    """The specs of a function's arguments. Its symbols belong to no trace: each trace takes copies."""

    def __init__(self, specs: Any) -> None:
        self.specs = tuple(specs) if isinstance(specs, tuple | list) else (specs,)
        self._symbols: dict[str, Symbol] = {}
        self._parsed = {text: parse(text, self._symbol) for text in trees.flatten(self.specs)[0]}

    def _symbol(self, name: str) -> Symbol:
        return self._symbols.setdefault(name, Symbol(name))

    def texts(self, position: int | None, argument: Any) -> list[str | None]:
        """The spec of each leaf of one argument."""
        spec = self.specs[position] if position is not None and position < len(self.specs) else None
        return trees.spread(spec, trees.flatten(argument)[1], f"shapes[{position}]")

    def match(
        self, texts: Sequence[str | None], types: Sequence[ArrayType], name_of: Any
    ) -> tuple[list[ArrayType], dict[Symbol, Dim]]:
        """The declared types, and the sizes that make them the given ones."""

        def mismatch(position: int, reason: str) -> ShapeError:
            return ShapeError(
                f"{name_of(position)} has shape {types[position].shape}, but is declared {texts[position]!r}: {reason}"
            )

        shapes: list[Shape] = []
        for position, (text, type) in enumerate(zip(texts, types, strict=True)):
            spec: Spec = (None,) * type.ndim if text is None else self._parsed[text]
            if len(spec) != type.ndim:
                raise mismatch(position, f"it has {type.ndim} dimensions, not {len(spec)}")
            shapes.append(
                tuple(size if dim is None else dim for dim, size in zip(spec, type.shape, strict=True))
            )
        places = [
            (k, axis)
            for k, text in enumerate(texts)
            if text
            for axis, dim in enumerate(self._parsed[text])
            if dim is not None
        ]
        sizes = solve([shapes[k][axis] for k, axis in places], [types[k].shape[axis] for k, axis in places])
        for k, axis in places:
            declared, found = shapes[k][axis], types[k].shape[axis]
            names = sorted(symbols_of(declared), key=lambda symbol: symbol.name)
            known = ", ".join(f"{symbol} = {sizes[symbol]}" for symbol in names)
            if any(at_least(sizes[symbol], 0) is False for symbol in names):
                raise mismatch(k, f"axis {axis} would need {known}")
            if not same_size(expected := substitute(declared, sizes), found):
                raise mismatch(
                    k, f"axis {axis} has size {found}, not {expected}" + f" ({known})" * bool(known)
                )
        return [type.with_shape(shape) for type, shape in zip(types, shapes, strict=True)], sizes
