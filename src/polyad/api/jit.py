"""`jit`: trace once, compile once, and get out of the way.

A call first tries the native entry of the last variant, which checks the arguments itself. Only when that
declines are they flattened and cleaned in Python, and the right variant found or traced.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast, overload

from polyad import trees
from polyad.absence.programs import attempt
from polyad.api.devices import BACKENDS, devices, shared_xla_code, xla
from polyad.api.pickling import FunctionLike
from polyad.backends.cpu.python.executable import Executable, clean
from polyad.backends.devices import CPU, Device, device_of
from polyad.control.call import call
from polyad.core.array import borrow, type_of
from polyad.core.ledger import recording_loans
from polyad.core.origins import inherit, origin_of, stands_for_numpy
from polyad.core.program import Program
from polyad.core.size import showing
from polyad.core.staging import StagingTrace, one_of
from polyad.core.trace import ROOT, context
from polyad.core.types import ArrayType
from polyad.core.values import Borrowed, Concrete, NDArray, Tangent, Value, contents, owned
from polyad.diagnostics.lines import at_line
from polyad.diagnostics.source import user_line
from polyad.diagnostics.tracebacks import boundary, hide_our_frames
from polyad.dispatch.arguments import check_callable, wraps
from polyad.dispatch.declared import Declaration
from polyad.dispatch.families import Family, Tracing
from polyad.dispatch.recent import Recent
from polyad.dispatch.shared_code import MOST_VARIANTS, Code, SharedCode
from polyad.dispatch.signatures import Arguments, Signature
from polyad.dispatch.surroundings import Surroundings, Watcher
from polyad.dispatch.variants import Lowered, Variant
from polyad.primitives.markers import MetNan
from polyad.settings import config
from polyad.shapes.guards import SizeScope, pin, scope_of
from polyad.shapes.polynomial import Dim, Symbol, symbols_of
from polyad.trees import FlatFunction
from polyad.trees.arrangement import nodes
from polyad.trees.reach import pin_sizes

# A function is warned about when pinned axes have made it compile this often.
_COMPILES_BEFORE_WARNING = 8

Found = tuple[Variant, dict[Symbol, Dim]]

# Each is told whenever a function needs code that it does not have yet.
after_compiling: list[Callable[[Jitted], None]] = []


def _placed(constant: Value, device: Device) -> Value:
    """One that is read in place goes to the device with each call."""
    return device.put(constant) if isinstance(constant, Concrete) and type(constant) is not Borrowed else constant


def _forget(caches: Sequence[Recent[Any]], state: Surroundings) -> None:
    for cache in caches:
        cache.discard(lambda key: key[0][1] is state)


class Stats(NamedTuple):
    """`traces` counts runs of the Python body, and `compiles` the variants whose code was generated, not loaded."""

    traces: int
    compiles: int


class Jitted(FunctionLike):
    """A function that runs compiled. See `jit`."""

    def __init__(
        self,
        fun: Callable[..., Any],
        static_argnums: Any,
        static_argnames: Any,
        shapes: Any,
        backend: str | None = None,
    ) -> None:
        check_callable("jit", fun)
        if backend not in (None, *BACKENDS):
            raise ValueError(f"jit: backend is one of {', '.join(map(repr, BACKENDS))}, not {backend!r}")
        self._backend = backend
        wraps(fun)(self)
        self._fun, self._signature = fun, Signature(fun, static_argnums, static_argnames)
        self._automatic, self._static = shapes is None, isinstance(shapes, str) and shapes == "static"
        self._declaration = None if self._automatic or self._static else Declaration(shapes)
        self._traces = self._compiles = self._pinned_compiles = 0
        self.clear_cache()

    def clear_cache(self) -> None:
        """Forget every trace."""
        self._found: Recent[Found] = Recent(MOST_VARIANTS)
        self._families: Recent[Family] = Recent(MOST_VARIANTS)
        self._declared: Recent[tuple[Variant, dict[Symbol, Symbol]]] = Recent(MOST_VARIANTS)
        # Tracing may itself change a static object, as by counting calls. That is no reason to trace again.
        self._before_tracing: Recent[tuple[Hashable, Hashable]] = Recent(MOST_VARIANTS)
        # Which leaves were NumPy's in the first trace that depended on that. Only other calls have it in their keys.
        self._kinds: tuple[bool, ...] | None = None
        self._watcher = Watcher(
            MOST_VARIANTS, functools.partial(_forget, [self._found, self._families, self._declared])
        )
        self._shared, self._shared_xla = SharedCode(), shared_xla_code()
        self._descriptions: dict[Variant, list[str]] = weakref.WeakKeyDictionary()  # type: ignore[assignment]
        self._last: tuple[object, tuple[str, ...], Callable[..., Any]] = None, (), self._fun

    def stats(self) -> Stats:
        return Stats(self._traces, self._compiles)

    def explain(self) -> str:
        """Each variant with its shapes, and the line behind each guard and each pinned axis."""
        lines = []
        for number, (variant, names) in enumerate(list(self._descriptions.items()), 1):
            lines.append(
                f"variant {number}: " + ", ".join(f"{n}: {t}" for n, t in zip(names, variant.types, strict=True))
            )
            lines += [
                f"  if {guard}, from {line}" for guard, line in (variant.scope.guards if variant.scope else {}).items()
            ]
            lines += [f"  {note}" for note in variant.notes]
        return "\n".join(lines) or "not traced yet"

    @boundary
    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """Trace for these arguments, which may be `ShapeDtypeStruct`s, without running."""
        arguments = Arguments(self._signature, args, kwargs)
        variant, sizes = self._find(arguments, arguments.converted(type_of))
        return Lowered(variant, variant.free(sizes))

    def __repr__(self) -> str:
        return f"jit({self._fun!r})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        settings, keywords, shortcut = self._last
        try:  # This is `boundary`, without the cost of its call.
            if settings is config.settings and context.trace is ROOT and not context.interpreting:
                try:
                    if kwargs or keywords:
                        result = shortcut(*args, *kwargs.values()) if tuple(kwargs) == keywords else None
                    else:
                        result = shortcut(*args)
                    if result is not None:
                        return result
                except MetNan:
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
        if context.trace is not ROOT or len(concrete) < len(values) or not variant.reusable:
            operands, free = list(map(owned, [*variant.captured, *values])), variant.free(sizes)
            device = self._device(operands) if self._backend and not context.trace.compiling else None
            return trees.from_values(one_of("jit", variant.results), call(variant.program, operands, free, device))
        if (device := self._device([*variant.captured, *values])) is not CPU:
            on_device = functools.partial(self._run_on, device, variant, values)
            return trees.from_values(variant.result, attempt(variant.program, on_device))
        arrays = [clean(value.data, value.weak) for value in concrete]
        for value, array in zip(concrete, arrays, strict=True):
            if type(value) is Concrete:  # A view, such as `ones` gives, is copied just once.
                value.data = contents(array._value)

        def run(program: Program) -> tuple[Callable[..., Any], Any]:
            entry = variant.entries[program] = variant.entries.get(program) or self._compile(variant, program)
            return entry, entry(*arrays)

        entry, results = attempt(variant.program, run)
        assert results is not None, "compiled code declined the arguments that it was traced for"
        if variant.result.num_leaves:
            shortcut = arguments.shortcut(entry, variant.result, variant.surroundings, self._kinds is not None)
            self._last = config.settings, arguments.keywords, shortcut
        return results if variant.result.is_leaf() else variant.result.unflatten(results)

    def _device(self, values: Sequence[Value]) -> Device:
        found = device_of(values) if self._backend != "cpu" else CPU
        wanted = devices(self._backend) if self._backend else [found]
        return found if found in wanted else wanted[0]

    def _run_on(self, device: Device, variant: Variant, values: Sequence[Value], program: Program) -> list[Value]:
        if (program, device) not in variant.placed:
            executable, arguments, _ = (
                self._shared_xla.find(program)
                if self._automatic
                else Code(xla("executable").Executable(program), [], True)
            )
            fixed = [*(owned(borrow(x)) for x in arguments), *variant.captured]
            variant.placed[program, device] = executable, [_placed(x, device) for x in fixed]
        executable, constants = variant.placed[program, device]
        before = executable.generated
        try:
            return executable.run(device, [*constants, *values])  # type: ignore[no-any-return]
        finally:
            self._compiles += executable.generated - before

    def _compile(self, variant: Variant, program: Program) -> Callable[..., Any]:
        if self._automatic:
            executable, arguments, new = self._shared.find(program, variant.guards)
        else:
            executable, arguments, new = Code(Executable(program, variant.guards), [], True)
        self._compiles += new and executable.generated
        for listener in after_compiling if new else ():
            listener(self)
        if new and variant.notes:
            self._pinned_compiles += 1
            if self._pinned_compiles == _COMPILES_BEFORE_WARNING:
                advice = "Use lax.scan or array operations in place of Python's loops, or see explain()."
                message = f"{self!r} keeps compiling for new sizes: {variant.notes[0]}. {advice}"
                warnings.warn_explicit(message, UserWarning, *user_line()[:2])
        compiled: Executable = executable
        return compiled.entry([*arguments, *map(contents, variant.captured)], bare=variant.result.is_leaf())

    def _depends_on(self, kinds: tuple[bool, ...]) -> None:
        self._kinds = self._kinds or kinds

    def _other_kinds(self, arguments: Arguments) -> tuple[bool, ...] | None:
        kinds = self._kinds and tuple(map(stands_for_numpy, arguments.leaves))
        return None if kinds == self._kinds else kinds

    def _find(self, arguments: Arguments, given: Sequence[ArrayType]) -> Found:
        """The trace that serves this call, and the sizes that its symbols take."""
        settings = config.settings, tuple(axis.key for axis in context.axes)
        given_key = arguments.key(), settings
        call_key = self._before_tracing.get(given_key, lambda: given_key)
        key = call_key, (surroundings := self._watcher.current(call_key)), self._other_kinds(arguments)

        def body(*dynamic: Any) -> Any:
            self._traces += 1
            kinds = tuple(origin_of(leaf).is_numpy for leaf in arguments.leaves)
            inherit(trees.flatten(dynamic, tied=True)[0], arguments.leaves, functools.partial(self._depends_on, kinds))
            cast(StagingTrace, context.trace).input_name = arguments.leaf_name
            with at_line(None):  # The trace will serve other callers than this one.
                result = arguments.call(self._fun, dynamic)
            self._before_tracing.get((arguments.key(), settings), lambda: call_key)
            pin_sizes([kept for _, kept in nodes(result, trees.ARRAYS)], every=not context.trace.parent.compiling)
            return result

        def trace(types: Sequence[ArrayType], scope: SizeScope | None) -> Variant:
            return Variant(FlatFunction(body, arguments.structure), types, scope)

        def choose() -> Found:
            found = self._declaration and self._find_declared(self._declaration, key, arguments, given, trace)
            sizes = [size for type in given for size in type.shape]
            if self._static:
                for size in sizes:
                    if (scope := scope_of(size)) and scope.observed:
                        pin(size)
            # Inside another function that is being compiled, that one's sizes serve.
            if self._automatic and not context.trace.compiling and not symbols_of(*sizes):
                family = self._families.get((key, tuple((t.ndim, *t[1:]) for t in given)), lambda: Family(given))
                found = family.find(given, trace, arguments.leaf_name)
            return found or (trace(given, None), {})

        def find() -> Found:
            with recording_loans() as loans:
                variant, sizes = choose()
            if variant not in self._descriptions:
                self._descriptions[variant] = list(map(arguments.leaf_name, range(len(given))))
                if variant.reusable:
                    variant.surroundings, (static, classes) = surroundings, arguments.behaviour()
                    surroundings.note([self._fun, *static], classes, loans, variant.captured)
                    self._last = None, (), self._fun  # It may not have had anything to watch.
            return variant, sizes

        if showing.disguised:  # The caller is being tested, so this must really run, and leave no mark.
            return trace(given, None), {}
        return self._found.get((key, tuple(given)), find, lambda found: found[0].reusable)

    def _find_declared(
        self, declaration: Declaration, key: Hashable, arguments: Arguments, given: Sequence[ArrayType], trace: Tracing
    ) -> Found | None:
        count = len(arguments.static) + len(arguments.dynamic)
        if len(declaration.specs) > max(count, len(self._signature.names)):
            raise ValueError(f"jit: shapes has {len(declaration.specs)} entries, but there are {count} arguments")
        places = arguments.dynamic.items()
        specs = [spec for place, x in places for spec in declaration.for_leaves(self._signature.position(place), x)]
        declared, solved = declaration.match(specs, given, arguments.leaf_name)

        def symbolic() -> tuple[Variant, dict[Symbol, Symbol]]:
            scope = SizeScope(user_line)
            own = {symbol: scope.declare(symbol.name) for symbol in solved}
            return trace([type.with_sizes(own) for type in declared], scope), own

        variant, own = self._declared.get((key, tuple(declared)), symbolic, lambda made: made[0].reusable)
        sizes = {own[symbol]: size for symbol, size in solved.items()}
        return (variant, sizes) if variant.accepts(sizes) else None


def traced_for(jitted: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, list[NDArray]]:
    """The trace that serves a call, and the numbers for its program."""
    arguments = Arguments(jitted._signature, args, kwargs)
    values = arguments.converted(borrow)
    variant, _ = jitted._find(arguments, [value.type for value in values])
    if not all(isinstance(value, Concrete) for value in (*variant.captured, *values)):
        raise TypeError(f"{jitted!r} must be run on real arrays here, so do this outside jit, grad and vmap")
    return variant, list(map(contents, (*variant.captured, *values)))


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
    """
    if fun is None:
        return lambda fun: Jitted(fun, static_argnums, static_argnames, shapes, backend)
    return Jitted(fun, static_argnums, static_argnames, shapes, backend)


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """Inside, jitted functions, loops and branches run as plain Python, so that they can be stepped through."""
    outer, context.interpreting = context.interpreting, disable
    try:
        yield
    finally:
        context.interpreting = outer
