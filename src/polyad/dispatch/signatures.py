"""Sorting the arguments of a jitted call into static ones and data."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from polyad import trees
from polyad.dispatch.arguments import argument_name, as_positions, positional_names
from polyad.dispatch.surroundings import Surroundings
from polyad.settings import config
from polyad.threads import cached_property
from polyad.trees.arrangement import arranged_like, arrangement, beyond_equality, nodes
from polyad.trees.instances import is_instance
from polyad.trees.outlines import ARRAYS, CannotOpen


class Signature:
    """An argument that is static by position is static by name too, and the other way round."""

    def __init__(self, function: Callable[..., Any], static_argnums: Any, static_argnames: Any) -> None:
        self.names = positional_names(function)
        names = [static_argnames] if isinstance(static_argnames, str) else static_argnames or ()
        self.static: set[int | str] = {*as_positions(static_argnums), *names}
        # Given both, JAX looks at no signature, and libraries pass it functions whose signature is another's.
        is_literal = config.follows_jax and static_argnums is not None and static_argnames is not None
        for position, name in enumerate(() if is_literal else self.names):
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
        self.keywords = tuple(kwargs)
        for name in kwargs:
            (self.static if name in signature.static else self.dynamic)[name] = kwargs[name]
        self._data = tuple(self.dynamic.values())
        try:
            self.leaves, self.structure = trees.flatten(self._data, tied=True)
        except CannotOpen:
            for place, argument in self.dynamic.items():
                trees.flatten(argument, root=signature.name(place))
            raise

    def key(self) -> Hashable:
        static = tuple((place, beyond_equality(x), x) for place, x in self.static.items())
        for place, argument in self.static.items():
            try:
                hash(argument)
            except TypeError:
                name = self.signature.name(place)
                raise ValueError(f"jit: the static argument {name} must be hashable, but is {argument!r}") from None
        order = () if self.structure.is_one_level() else arrangement(self._data, ARRAYS)
        return static, self.keywords, tuple(self.dynamic), self.structure, order

    def behaviour(self) -> tuple[list[Any], set[type]]:
        """What the function is given besides arrays: static values, and the classes whose methods it may call."""
        found = list(nodes(self._data, ARRAYS))
        return [*self.static.values(), *(kept for _, kept in found)], {type(x) for x, _ in found if is_instance(x)}

    @cached_property
    def leaf_names(self) -> list[str]:
        parts = zip(self.dynamic, self.structure.children(), strict=True)
        return [name for place, part in parts for name in trees.leaf_names(part, self.signature.name(place))]

    def leaf_name(self, position: int) -> str:
        return self.leaf_names[position]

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
        named = {name: every[name] for name in self.keywords}
        return function(*(every[position] for position in range(self.count)), **named)

    def shortcut(
        self, entry: Callable[..., Any], result: trees.Structure, surroundings: Surroundings, by_kind: bool
    ) -> Callable[..., Any]:
        """From arguments like these, all by position, to the result of `entry`, or to None if they differ.

        If `by_kind`, an `Array` differs from a NumPy array.
        """
        unflatten = None if result.is_leaf() else result.unflatten
        leaves_of = None if self.structure.is_one_level() else trees.reader(self._data)
        is_arranged = leaves_of and arranged_like(self._data, ARRAYS)
        places: list[int | str] = [*range(self.count), *self.keywords]
        static = [(places.index(place), (beyond_equality(x), x)) for place, x in self.static.items()]
        dynamic = list(map(places.index, self.dynamic))
        count, is_watched = len(places), not surroundings.is_empty
        classes = list(map(type, self.leaves)) if by_kind else None
        if not (unflatten or leaves_of or static or is_watched or classes):
            return entry

        def shortcut(*args: Any) -> Any:
            if is_watched and not surroundings.is_current():
                return None
            try:
                if static:
                    if len(args) != count or any((beyond_equality(args[k]), args[k]) != then for k, then in static):
                        return None
                    args = tuple([args[place] for place in dynamic])
                leaves = leaves_of(args) if leaves_of else args
            except ValueError:
                return None
            if (is_arranged and not is_arranged(args)) or (classes and list(map(type, leaves)) != classes):
                return None
            results = entry(*leaves)
            return unflatten(results) if unflatten and results is not None else results

        return shortcut
