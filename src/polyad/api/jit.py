"""`jit`: trace once, compile once, and get out of the way.

A call first tries the native entry of the last variant, which checks the arguments itself. Only when that
declines are they flattened and cleaned in Python, and the right variant found or traced.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FunctionType, NoneType
from typing import Any, NamedTuple, cast, overload

from polyad import trees
from polyad.api.devices import backend_names, devices
from polyad.api.lowered import Lowered
from polyad.api.pickling import FunctionLike
from polyad.backends.devices import Device, device_of
from polyad.control.call import call
from polyad.core.array import Array, borrow, type_of
from polyad.core.program import Program
from polyad.core.staging import one_of
from polyad.core.trace import ROOT, context
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, Tangent, Value, owned
from polyad.diagnostics.source import user_line
from polyad.diagnostics.tracebacks import boundary, hide_our_frames
from polyad.dispatch.arguments import check_callable, function_name, wraps
from polyad.dispatch.attempts import GAVE_UP, Form, attempt, first_form
from polyad.dispatch.dispatcher import NO_SHORTCUT, Dispatcher, Found
from polyad.dispatch.signatures import Arguments, Signature
from polyad.dispatch.surroundings import Surroundings
from polyad.dispatch.variants import Variant
from polyad.settings import config
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Symbol
from polyad.threads import cached_property

# A function is warned about when pinned axes have made it compile this often.
_COMPILES_BEFORE_WARNING = 8
_MOST_EARLIER = 3
_PLAIN = frozenset([NoneType, int, str, tuple, list])


class Stats(NamedTuple):
    """`traces` counts runs of the Python body, and `compiles` the variants whose code was generated, not loaded."""

    traces: int
    compiles: int


class Jitted(FunctionLike):
    """A function that runs compiled. See `jit`."""

    def __init__(
        self,
        fun: Callable[..., Any],
        static_argnums: Any = None,
        static_argnames: Any = None,
        shapes: Any = None,
        backend: str | None = None,
    ) -> None:
        check_callable("jit", fun)
        if backend not in (None, *backend_names()):
            raise ValueError(f"jit: backend is one of {', '.join(map(repr, backend_names()))}, not {backend!r}")
        self._backend = backend
        wraps(fun)(self)
        self._fun, self._pinned_compiles = fun, 0
        self._signature, self._shapes = Signature(fun, static_argnums, static_argnames), shapes
        self._latest = [self._new_dispatcher()]  # The copies that `jitted` makes share this list.

    def _new_dispatcher(self) -> Dispatcher:
        return Dispatcher(self._signature, self._shapes)

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        """From the first use on. Earlier traces serve if tracing anew could give nothing else, or always in JAX."""
        if not (config.follows_jax or self._latest[0].is_untouched()):
            self._latest[0] = self._new_dispatcher()
        self._latest[0].users += 1
        return self._latest[0]

    def _find(self, arguments: Arguments, types: Sequence[ArrayType]) -> Found:
        """A trace under changed values must not reach the others that share this function's traces."""
        if self._dispatcher.users > 1 and not config.follows_jax and not self._dispatcher.is_untouched():
            self._dispatcher = self._new_dispatcher()
        return self._dispatcher.find(self._fun, arguments, types)

    def clear_cache(self) -> None:
        """Forget every trace."""
        self._dispatcher.clear()

    def stats(self) -> Stats:
        return Stats(self._dispatcher.traces, self._dispatcher.compiles)

    def explain(self) -> str:
        """Each variant with its shapes, and the line behind each guard and each pinned axis.

        Then comes the time that it took to trace and compile, and the lines that most of that went to. If its last call
        recomputed loops to stay within `gradient_memory`, those are named.
        """
        return self._dispatcher.explain()

    @boundary
    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Trace for these arguments, which may be `ShapeDtypeStruct`s, without running."""
        arguments = Arguments(self._signature, args, kwargs)
        variant, sizes = self._find(arguments, arguments.converted(type_of))
        compile, export = (
            functools.partial(self._compiled, arguments, variant, sizes),
            functools.partial(self._export, arguments, variant),
        )
        return Lowered(variant, variant.free(sizes), compile, export)

    def _export(self, arguments: Arguments, variant: Variant, *options: Any) -> None:
        from polyad.api.exports import export  # Few programs need it.

        declared, types = self._dispatcher.declared_at_large(arguments, arguments.converted(type_of))
        variant = self._find(arguments, types)[0] if declared else variant
        if not variant.reusable:
            raise TypeError(f"{self!r} closes over traced arrays, so export it outside jit, grad and vmap")
        if not declared and variant.program.symbols:
            shown = ", ".join(f"{name}: {type}" for name, type in zip(arguments.leaf_names, variant.types, strict=True))
            raise ShapeError(
                f"export: the sizes of {function_name(self._fun)}({shown}) have varied, but are not declared (at "
                f'{user_line()}). Give jit shapes= such as "(n, 3)" to name them, or shapes="static" to fix them.'
            )
        export(variant, arguments, declared, *options)

    def _compiled(self, example: Arguments, variant: Variant, at: Mapping[Symbol, Dim]) -> Callable[..., Any]:
        if not variant.reusable:
            raise TypeError(f"{self!r} closes over traced arrays, so compile it outside jit, grad and vmap")
        device = self._device([*variant.captured, *(x._value for x in example.leaves if type(x) is Array)])
        no_static = Signature(self._fun, None, None)
        self._prepare(variant, first_form(variant.program, device, at).program, device)
        names, structure = [place for place in example.dynamic if isinstance(place, str)], example.structure
        shortcuts: list[tuple[object, Callable[..., Any]]] = []  # With the settings of its time.

        def call(*args: Any, **kwargs: Any) -> Any:
            if sorted(kwargs) != sorted(names):
                raise TypeError(f"the function was compiled for the keywords {names}, but got {list(kwargs)}")
            args = (*args, *map(kwargs.get, names))
            for settings, shortcut in shortcuts if context.trace is ROOT else ():
                with contextlib.suppress(*GAVE_UP):
                    if settings is config.settings and (result := shortcut(*args)) is not None:
                        return result
            arguments = Arguments(no_static, args, {})
            values = arguments.converted(borrow)
            given = [value.type for value in values]
            if arguments.structure != structure or (sizes := variant.sizes_for(given)) is None:
                raise TypeError(
                    f"the function was compiled for {structure} of {list(variant.types)}, "
                    f"but got {arguments.structure} of {given}"
                )
            concrete = [value for value in values if isinstance(value, Concrete)]
            if context.trace is not ROOT or len(concrete) < len(values):
                raise TypeError("a compiled function cannot be transformed; use the jitted one")
            entry, results = self._run(variant, sizes, device, concrete)
            if entry and variant.result.num_leaves:
                shortcuts[:] = [
                    (config.settings, arguments.shortcut(entry, variant.result, Surroundings(), by_kind=False))
                ]
            return trees.from_values(variant.result, results)

        return call

    def __repr__(self) -> str:
        return f"jit({self._fun!r})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        (settings, keywords, shortcut, program), trace = self._dispatcher.last, context.trace
        try:  # This is `boundary`, without the cost of its call.
            if (
                settings is config.settings
                and (trace is ROOT or trace.runs_directly(program))
                and not context.interpreting
            ):
                try:
                    if kwargs or keywords:
                        result = shortcut(*args, *kwargs.values()) if tuple(kwargs) == keywords else None
                    else:
                        result = shortcut(*args)
                    if result is not None and (trace is ROOT or trace.accepts(program, result)):
                        return result
                except GAVE_UP:
                    pass
            run = functools.partial(self._call, args, kwargs)  # A lambda would need cells, which slow the path above.
            return context.trace.checked_call("result", run, self._fun, args, kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if context.interpreting:
            return self._fun(*args, **kwargs)
        arguments = Arguments(self._signature, args, kwargs)
        values: list[Value] = arguments.converted(borrow)
        variant, sizes = self._find(arguments, [value.type for value in values])
        concrete = [value for value in values if isinstance(value, Concrete) and type(value) is not Tangent]

        def in_the_trace() -> Any:
            operands, free = list(map(owned, [*variant.captured, *values])), variant.free(sizes)
            device = self._device(operands) if self._backend and not context.trace.compiling else None
            return trees.from_values(one_of("jit", variant.results), call(variant.program, operands, free, device))

        if not context.trace.runs_directly(variant.program) or len(concrete) < len(values) or not variant.reusable:
            return in_the_trace()
        device = self._device([*variant.captured, *values])
        entry, results = self._run(variant, variant.free(sizes), device, concrete)
        if entry and variant.result.num_leaves:
            shortcut = arguments.shortcut(
                entry, variant.result, variant.surroundings, self._dispatcher.depends_on_kinds
            )
            self._dispatcher.last = config.settings, arguments.keywords, shortcut, variant.program
        elif variant.recomputed:  # So that the next call which fits says so.
            self._dispatcher.last = NO_SHORTCUT
        result = trees.from_values(variant.result, results)
        return result if context.trace.accepts(variant.program, result) else in_the_trace()

    def _device(self, values: Sequence[Value]) -> Device:
        if self._backend is None:
            return device_of(values)
        wanted = devices(self._backend)
        return found if len(wanted) > 1 and (found := device_of(values)) in wanted else wanted[0]

    def _run(
        self, variant: Variant, sizes: Mapping[Symbol, Dim], device: Device, values: Sequence[Concrete]
    ) -> tuple[Callable[..., Any] | None, Sequence[Concrete]]:
        """The results, and any entry that later calls can start with."""

        def run(form: Form) -> tuple[Callable[..., Any] | None, Sequence[Concrete]]:
            self._prepare(variant, form.program, device)
            executable, constants, entry, *_ = self._dispatcher.best_code(
                self._fun, variant, form.program, device, sizes
            )
            before, variant.recomputed = executable.generated, form.recomputed
            try:
                return entry if form.serves_all else None, executable.run(device, [*constants, *values])
            finally:
                self._dispatcher.compiles += executable.generated - before

        return attempt(variant.program, device, cast(list[Concrete], [*variant.captured, *values]), run)

    def _prepare(self, variant: Variant, program: Program, device: Device) -> None:
        if (program, device) not in variant.compiled and self._dispatcher.compile(self._fun, variant, program, device):
            self._on_new_code(variant)

    def _on_new_code(self, variant: Variant) -> None:
        self._pinned_compiles += bool(variant.notes)
        if variant.notes and self._pinned_compiles == _COMPILES_BEFORE_WARNING:
            advice = "Use lax.scan or array operations in place of Python's loops, or see explain()."
            message = f"{self!r} keeps compiling for new sizes: {variant.notes[0]}. {advice}"
            warnings.warn_explicit(message, UserWarning, *user_line()[:2])


class _Earlier(list[tuple[weakref.ref[Any], tuple[Any, ...], dict[str, Any]]]):
    """What `jit` has made of a function. It is among its attributes and does not hold it, so the two die at once."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ()


def traced_for(jitted: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, list[Concrete]]:
    """The trace that serves a call, and the values for its program."""
    arguments = Arguments(jitted._signature, args, kwargs)
    values = arguments.converted(borrow)
    variant, _ = jitted._find(arguments, [value.type for value in values])
    concrete = [value for value in (*variant.captured, *values) if isinstance(value, Concrete)]
    if len(concrete) < len(variant.captured) + len(values):
        raise TypeError(f"{jitted!r} must be run on real arrays here, so do this outside jit, grad and vmap")
    return variant, concrete


def jitted(kind: type[Jitted], fun: Callable[..., Any], *options: Any) -> Jitted:
    """`kind(fun, *options)`, which is copied if the function has been jitted so before."""
    if type(fun) not in (FunctionType, functools.partial) and not isinstance(fun, FunctionLike):
        return kind(fun, *options)
    if not _PLAIN.issuperset(map(type, options)):
        return kind(fun, *options)
    earlier = fun.__dict__.get("_jitted") or ()
    key = kind, config.follows_jax, options
    for function, its_key, attributes in earlier:
        if its_key == key and function() is fun:  # `wraps` copies attributes.
            made: Jitted = object.__new__(kind)
            made.__dict__ = dict(attributes, _fun=fun, __wrapped__=fun, _again=functools.partial(kind, fun, *options))
            return made
    made = kind(fun, *options)
    attributes = vars(made) | {"_fun": None, "__wrapped__": None, "_again": None}
    own = [known for known in earlier if known[0]() is fun][:_MOST_EARLIER]
    fun.__dict__["_jitted"] = _Earlier([(weakref.ref(fun), copy.deepcopy(key), attributes), *own])
    return made


@overload
def jit(
    fun: Callable[..., Any],
    /,
    *,
    static_argnums: Any = ...,
    static_argnames: Any = ...,
    shapes: Any = ...,
    backend: str | None = ...,
) -> Jitted: ...
@overload
def jit(
    *, static_argnums: Any = ..., static_argnames: Any = ..., shapes: Any = ..., backend: str | None = ...
) -> Callable[[Callable[..., Any]], Jitted]: ...
@boundary
def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    shapes: Any = None,
    backend: str | None = None,
) -> Any:
    """Compile `fun` to native code.

    Static arguments are hashable Python values, and each new one gets a trace of its own. By default, axes
    that are seen to vary become symbolic, so that a new size reuses the code. `shapes` may instead declare a spec
    such as "(n, 3)", or a tree of them, for each argument, or be "static" for one trace per shape.

    The function runs where its arguments are, unless `backend` is "cpu", "gpu", or "xla" for XLA's best device.

    Jitting a function again reuses its traces, unless something that it reads has changed.
    """
    if fun is None:
        return lambda fun: jitted(Jitted, fun, static_argnums, static_argnames, shapes, backend)
    return jitted(Jitted, fun, static_argnums, static_argnames, shapes, backend)


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """Inside, jitted functions, loops and branches run as plain Python, so that they can be stepped through."""
    outer, context.interpreting = context.interpreting, disable
    try:
        yield
    finally:
        context.interpreting = outer
