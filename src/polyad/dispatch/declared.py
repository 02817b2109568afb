"""Declared shapes: matching specs to the arguments of a call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from polyad import trees
from polyad.core.types import ArrayType, same_size
from polyad.shapes.errors import ShapeError
from polyad.shapes.guards import at_least
from polyad.shapes.poly import spec_text
from polyad.shapes.polynomial import Dim, Shape, Symbol, substitute, symbols_of
from polyad.shapes.spec import Spec, parse, solve
from polyad.trees.instances import is_instance


class Declaration:
    """A spec, or a tree of them, for each argument. Its symbols belong to no trace: each trace takes copies."""

    def __init__(self, specs: Any) -> None:
        self.specs = tuple(specs) if type(specs) in (tuple, list) else (specs,)
        self.symbols: dict[str, Symbol] = {}
        self._parsed: dict[str, Spec] = {}
        for spec in trees.containers(self.specs)[0]:
            if not is_instance(spec):  # An object of specs is read beside its argument.
                self.parsed(spec)

    def parsed(self, spec: Any) -> Spec:
        text = spec_text(spec)
        if not isinstance(text, str) or text not in self._parsed:
            self._parsed[text] = parse(text, lambda name: self.symbols.setdefault(name, Symbol(name)))
        return self._parsed[text]

    def for_leaves(self, position: int | None, argument: Any) -> list[Any]:
        """The spec of each leaf of one argument, None where there is none."""
        spec = self.specs[position] if position is not None and position < len(self.specs) else None
        return trees.spread(spec, trees.flatten(argument, tied=True)[1], f"the spec of argument {position}")

    def shape(self, spec: Any, type: ArrayType, name: Callable[[], str]) -> Shape:
        """The declared shape of an array, with its own sizes where the spec leaves them open."""
        dims: Spec = (None,) * type.ndim if spec is None else self.parsed(spec)
        if len(dims) != type.ndim:
            raise mismatch(name(), type, spec, f"it has {type.ndim} dimensions, not {len(dims)}")
        return tuple(size if dim is None else dim for dim, size in zip(dims, type.shape, strict=True))

    def match(
        self, specs: Sequence[Any], types: Sequence[ArrayType], name: Callable[[int], str]
    ) -> tuple[list[ArrayType], dict[Symbol, Dim]]:
        """The declared types, and the sizes that make them the given ones."""
        shapes = [self.shape(specs[k], type, functools.partial(name, k)) for k, type in enumerate(types)]
        places = [(k, a) for k, shape in enumerate(shapes) for a, dim in enumerate(shape) if dim != types[k].shape[a]]
        sizes = solve([shapes[k][axis] for k, axis in places], [types[k].shape[axis] for k, axis in places])
        for k, axis in places:
            declared, found = shapes[k][axis], types[k].shape[axis]
            names = sorted(symbols_of(declared), key=lambda symbol: symbol.name)
            known = ", ".join(f"{symbol} = {sizes[symbol]}" for symbol in names)
            if any(at_least(sizes[symbol], 0) is False for symbol in names):
                raise mismatch(name(k), types[k], specs[k], f"axis {axis} would need {known}")
            if not same_size(expected := substitute(declared, sizes), found):
                reason = f"axis {axis} has size {found}, not {expected}" + f" ({known})" * bool(known)
                raise mismatch(name(k), types[k], specs[k], reason)
        return [type.with_shape(shape) for type, shape in zip(types, shapes, strict=True)], sizes


def mismatch(name: str, type: ArrayType, spec: Any, reason: str) -> ShapeError:
    return ShapeError(f"{name} has shape {type.shape}, but is declared {spec_text(spec)!r}: {reason}")
