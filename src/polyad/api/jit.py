"""`jit`: trace once, compile once, and get out of the way.

A call first tries the native entry of the last variant, which checks the arguments itself. Only when that
declines are they flattened and cleaned in Python, and the right variant found or traced.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

from polyad.api.arguments import as_positions, check_callable, positional_names, wraps
from polyad.api.declared import Declaration
from polyad.api.recent import Recent
from polyad.api.variant import Lowered, Variant
from polyad.backends.cpu.executable import Executable, clean
from polyad.control.call import call
from polyad.core import trees
from polyad.core.array import borrow, type_of
from polyad.core.config import config
from polyad.core.fingerprint import fingerprint
from polyad.core.program import Program
from polyad.core.runner import Runner
from polyad.core.trace import ROOT, context
from polyad.core.trees import FlatFunction, Structure
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Value, owned
from polyad.shapes.polynomial import Dim, Symbol

# Each live variant holds two memory mappings, of which a process has some 65,000.
MOST_VARIANTS = 256


class Stats(NamedTuple):
    """`traces` counts runs of the Python body, and `compiles` the variants whose code was generated, not loaded."""

    traces: int
    compiles: int


class _Call(NamedTuple):
    """A call's arguments by position or keyword, with the static ones set apart."""

    static: dict[int | str, Any]
    dynamic: dict[int | str, Any]
    leaves: list[Any]
    structure: Structure


class Jitted:
    """A function that runs compiled. See `jit`."""

    def __init__(
        self, fun: Callable[..., Any], static_argnums: Any, static_argnames: Any, shapes: Any
    ) -> None:
        check_callable("jit", fun)
        wraps(fun)(self)
        self._fun, self._names = fun, positional_names(fun)
        names = [static_argnames] if isinstance(static_argnames, str) else static_argnames or ()
        self._static: set[int | str] = {*as_positions(static_argnums), *names}
        for position, name in enumerate(self._names):
            if not self._static.isdisjoint([position, name]):
                self._static |= {position, name}
        self._declaration = None if shapes is None or shapes == "static" else Declaration(shapes)
        self._traces = self._compiles = 0
        self.clear_cache()

    def clear_cache(self) -> None:
        """Forget every trace."""
        self._variants: Recent[Variant] = Recent(MOST_VARIANTS)
        self._last: tuple[object, Callable[..., Any]] = None, self._fun

    def stats(self) -> Stats:
        return Stats(self._traces, self._compiles)

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Trace for these arguments, which may be `ShapeDtypeStruct`s, without running."""
        arguments = self._sort(args, kwargs)
        return Lowered(self._variant(arguments, self._convert(arguments, type_of))[0])

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"jit({self._fun!r})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        settings, shortcut = self._last
        if settings is config.settings and context.trace is ROOT and not kwargs and not context.interpreting:
            result = shortcut(*args)
            if result is not None:
                return result
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if context.interpreting:
            return self._fun(*args, **kwargs)
        arguments = self._sort(args, kwargs)
        values: list[Value] = self._convert(arguments, borrow)
        variant, sizes = self._variant(arguments, [value.type for value in values])
        concrete = [value for value in values if isinstance(value, Concrete)]
        if context.trace is not ROOT or len(concrete) < len(values) or not variant.reusable:
            return trees.from_values(
                variant.result, call(variant.program, [*variant.captured, *map(owned, values)], sizes)
            )
        if "entry" not in vars(variant):
            self._compiles += variant.executable.generated
        results = variant.entry(*(clean(value.data, value.weak) for value in concrete))
        if not kwargs and variant.result.num_leaves:
            self._last = config.settings, _shortcut(variant, arguments)
        return results if variant.result.is_leaf() else variant.result.unflatten(results)

    def _sort(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        static: dict[int | str, Any] = {}
        dynamic: dict[int | str, Any] = {}
        for position, argument in enumerate(args):
            (dynamic if self._static.isdisjoint([position, position - len(args)]) else static)[position] = (
                argument
            )
        for name in sorted(kwargs):
            (static if name in self._static else dynamic)[name] = kwargs[name]
        return _Call(static, dynamic, *trees.flatten(tuple(dynamic.values())))

    def _name(self, place: int | str) -> str:
        return (
            place
            if isinstance(place, str)
            else self._names[place]
            if place < len(self._names)
            else f"args[{place}]"
        )

    def _leaf_name(self, arguments: _Call, position: int) -> str:
        parts = zip(arguments.dynamic, arguments.structure.children(), strict=True)
        return [name for place, part in parts for name in trees.leaf_names(part, self._name(place))][position]

    def _convert(self, arguments: _Call, convert: Callable[[Any], Any]) -> list[Any]:
        converted = []
        for position, leaf in enumerate(arguments.leaves):
            try:
                converted.append(convert(leaf))
            except TypeError as error:
                name = self._leaf_name(arguments, position)
                raise TypeError(
                    f"jit: {name}: {error}. If it is not data, make its argument static."
                ) from None
        return converted

    def _variant(self, arguments: _Call, given: Sequence[ArrayType]) -> tuple[Variant, dict[Symbol, Dim]]:
        """The trace that serves this call, and the sizes that its symbols take."""
        for place, argument in arguments.static.items():
            try:
                hash(argument)
            except TypeError:
                raise ValueError(
                    f"jit: the static argument {self._name(place)} must be hashable, but is {argument!r}"
                ) from None
        static = tuple((place, _static_key(argument)) for place, argument in arguments.static.items())
        key = static, tuple(arguments.dynamic), arguments.structure, config.settings

        def find(types: Sequence[ArrayType], symbols: Iterable[Symbol]) -> Variant:
            trace = lambda: self._trace(arguments, types, list(symbols))
            return self._variants.get((key, tuple(types)), trace, lambda variant: variant.reusable)

        if self._declaration:
            declared, sizes = self._declaration.match(
                self._specs(arguments), given, lambda k: self._leaf_name(arguments, k)
            )
            if (variant := find(declared, sizes)).accepts(sizes):
                return variant, variant.sizes(sizes)
        return find(given, ()), {}

    def _specs(self, arguments: _Call) -> list[str | None]:
        assert self._declaration is not None
        count = len(arguments.static) + len(arguments.dynamic)
        if len(self._declaration.specs) > max(count, len(self._names)):
            raise ValueError(
                f"jit: shapes has {len(self._declaration.specs)} entries, but there are {count} arguments"
            )
        positions = {name: position for position, name in enumerate(self._names)}
        return [
            text
            for place, argument in arguments.dynamic.items()
            for text in self._declaration.texts(
                place if isinstance(place, int) else positions.get(place), argument
            )
        ]

    def _trace(self, arguments: _Call, types: Sequence[ArrayType], symbols: Sequence[Symbol]) -> Variant:
        def body(*dynamic: Any) -> Any:
            self._traces += 1
            every = arguments.static | dict(zip(arguments.dynamic, dynamic, strict=True))
            named = {place: argument for place, argument in every.items() if isinstance(place, str)}
            return self._fun(*(every[position] for position in range(len(every) - len(named))), **named)

        return Variant(FlatFunction(body, arguments.structure), types, symbols)


def _static_key(argument: Any) -> Hashable:
    """Tells apart values that are equal but do not trace alike, such as 1, 1.0 and True, or 0.0 and -0.0."""
    if type(argument) is tuple:
        return tuple(map(_static_key, argument))
    return type(argument), repr(argument) if isinstance(argument, float | complex) else argument


def _shortcut(variant: Variant, arguments: _Call) -> Callable[..., Any]:
    """A function from positional arguments to the variant's result, or to None if they are not for it."""
    entry, structure = variant.entry, arguments.structure
    unflatten = None if variant.result.is_leaf() else variant.result.unflatten
    if structure.is_one_level() and not arguments.static and not unflatten:
        return entry
    static = [(place, _static_key(argument)) for place, argument in arguments.static.items()]
    dynamic, count = list(arguments.dynamic), len(static) + len(arguments.dynamic)
    leaves_of = None if structure.is_one_level() else structure.flatten_up_to

    def shortcut(*args: Any) -> Any:
        try:
            if static:
                if len(args) != count or any(_static_key(args[place]) != key for place, key in static):  # type: ignore[call-overload]
                    return None
                args = tuple(args[place] for place in dynamic)  # type: ignore[call-overload]
            leaves = leaves_of(args) if leaves_of else args
        except ValueError:
            return None
        results = entry(*leaves)
        return unflatten(results) if unflatten and results is not None else results

    return shortcut


@overload
def jit(
    fun: Callable[..., Any], /, *, static_argnums: Any = ..., static_argnames: Any = ..., shapes: Any = ...
) -> Jitted: ...
@overload
def jit(
    *, static_argnums: Any = ..., static_argnames: Any = ..., shapes: Any = ...
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    shapes: Any = None,
) -> Any:
    """Compile `fun` to native code.

    Static arguments are hashable Python values, and each new one gets a trace of its own. `shapes` has a spec
    such as "(n, 3)", or a tree of them, for each argument; one trace and one compile then serve every `n`.
    Sizes that are not declared, or all with `shapes="static"`, are compiled in.
    """
    if fun is None:
        return lambda fun: Jitted(fun, static_argnums, static_argnames, shapes)
    return Jitted(fun, static_argnums, static_argnames, shapes)


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """Inside, jitted functions, loops and branches run as plain Python, so that they can be stepped through."""
    outer, context.interpreting = context.interpreting, disable
    try:
        yield
    finally:
        context.interpreting = outer


def block_until_ready(x: Any) -> Any:
    """`x` itself. Results are complete when a call returns."""
    return x


_executables: Recent[Executable] = Recent(MOST_VARIANTS)


def _run(program: Program, arrays: Sequence[NDArray]) -> list[NDArray]:
    """Loops outside `jit` are traced anew each time, so their code is found by their structure."""
    executable = program.derived(
        "executable", lambda: _executables.get(fingerprint(program), lambda: Executable(program))
    )
    return executable.run(arrays)


Runner.run = _run
