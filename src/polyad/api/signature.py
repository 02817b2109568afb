"""Sorting the arguments of a jitted call into static ones and data."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from typing import Any

from polyad.api.arguments import argument_name, as_positions, positional_names
from polyad.core import trees
from polyad.core.instances import is_instance
from polyad.core.outlines import CannotOpen, state_of
from polyad.limits import MOST_NESTED_OBJECTS, too_deep


class Signature:
    """An argument that is static by position is static by name too, and the other way round."""

    def __init__(self, function: Callable[..., Any], static_argnums: Any, static_argnames: Any) -> None:
        self.names = positional_names(function)
        owner = function.__self__ if inspect.ismethod(function) else function
        self.owner = owner if is_instance(owner) else None  # As good as a static argument.
        names = [static_argnames] if isinstance(static_argnames, str) else static_argnames or ()
        self.static: set[int | str] = {*as_positions(static_argnums), *names}
        for position, name in enumerate(self.names):
            if not self.static.isdisjoint([position, name]):
                self.static |= {position, name}

    def name(self, place: int | str) -> str:
        return place if isinstance(place, str) else argument_name(self.names, place)

    def position(self, place: int | str) -> int | None:
        return place if isinstance(place, int) else self.names.index(place) if place in self.names else None


class Arguments:
    """The arguments of one call, by position or keyword."""

    def __init__(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.signature, self.count = signature, len(args)
        self.static: dict[int | str, Any] = {}
        self.dynamic: dict[int | str, Any] = {}
        for position, argument in enumerate(args):
            is_data = signature.static.isdisjoint([position, position - len(args)])
            (self.dynamic if is_data else self.static)[position] = argument
        for name in sorted(kwargs):
            (self.static if name in signature.static else self.dynamic)[name] = kwargs[name]
        try:
            self.leaves, self.structure = trees.flatten(tuple(self.dynamic.values()), tied=True)
        except CannotOpen:
            for place, argument in self.dynamic.items():
                trees.flatten(argument, root=signature.name(place))
            raise

    def key(self) -> Hashable:
        for place, argument in self.static.items():
            try:
                hash(argument)
            except TypeError:
                name = self.signature.name(place)
                raise ValueError(f"jit: the static argument {name} must be hashable, but is {argument!r}") from None
        static = tuple((place, static_key(x)) for place, x in self.static.items())
        return static, state_of(self.signature.owner), tuple(self.dynamic), self.structure

    def leaf_name(self, position: int) -> str:
        parts = zip(self.dynamic, self.structure.children(), strict=True)
        return [name for place, part in parts for name in trees.leaf_names(part, self.signature.name(place))][position]

    def converted(self, convert: Callable[[Any], Any]) -> list[Any]:
        converted = []
        for position, leaf in enumerate(self.leaves):
            try:
                converted.append(convert(leaf))
            except TypeError as error:
                advice = "If it is not data, make its argument static."
                raise TypeError(f"jit: {self.leaf_name(position)}: {error}. {advice}") from None
        return converted

    def call(self, function: Callable[..., Any], dynamic: tuple[Any, ...]) -> Any:
        """Call `function` with these arguments, but with other data."""
        every = self.static | dict(zip(self.dynamic, dynamic, strict=True))
        named = {place: argument for place, argument in every.items() if isinstance(place, str)}
        return function(*(every[position] for position in range(self.count)), **named)

    def shortcut(self, entry: Callable[..., Any], result: trees.Structure) -> Callable[..., Any]:
        """A function from positional arguments like these to the result of `entry`, or to None if they differ."""
        unflatten = None if result.is_leaf() else result.unflatten
        leaves_of = None if self.structure.is_one_level() else trees.reader(tuple(self.dynamic.values()))
        static: list[Any] = [(place, static_key(argument)) for place, argument in self.static.items()]
        dynamic: list[Any] = list(self.dynamic)
        count, owner, state = self.count, self.signature.owner, state_of(self.signature.owner)
        if not (unflatten or leaves_of or static or state):
            return entry

        def shortcut(*args: Any) -> Any:
            try:
                if state and state_of(owner) != state:
                    return None
                if static:
                    if len(args) != count or any(static_key(args[place]) != key for place, key in static):
                        return None
                    args = tuple([args[place] for place in dynamic])
                leaves = leaves_of(args) if leaves_of else args
            except ValueError:
                return None
            results = entry(*leaves)
            return unflatten(results) if unflatten and results is not None else results

        return shortcut


def static_key(argument: Any, depth: int = 0) -> Any:
    """Tells apart values that are equal but do not trace alike, such as 1, 1.0 and True, or 0.0 and -0.0."""
    if type(argument) is tuple:
        if depth == MOST_NESTED_OBJECTS:
            raise too_deep("the tuples of a static argument", MOST_NESTED_OBJECTS, "Close over it instead.")
        return tuple([static_key(part, depth + 1) for part in argument])
    return type(argument), repr(argument) if isinstance(argument, float | complex) else argument, state_of(argument)
