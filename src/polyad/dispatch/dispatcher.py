"""Finding the variant that serves a call of one jitted function, and the code for that."""

from __future__ import annotations

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, cast

from polyad import trees
from polyad.backends.devices import Device
from polyad.backends.protocol import MOST_SMALL, Executable
from polyad.backends.registry import backend_named
from polyad.core.ledger import recording_loans
from polyad.core.origins import inherit, origin_of, stands_for_numpy
from polyad.core.program import Program
from polyad.core.size import showing
from polyad.core.staging import StagingTrace
from polyad.core.trace import ROOT, context
from polyad.core.types import ArrayType
from polyad.core.values import Borrowed, Concrete
from polyad.diagnostics.lines import at_line
from polyad.diagnostics.source import user_line
from polyad.dispatch.arguments import function_name
from polyad.dispatch.compile_time import announced, by_lines, summary
from polyad.dispatch.declared import Declaration
from polyad.dispatch.families import Family, Tracing
from polyad.dispatch.recent import Recent
from polyad.dispatch.shared_code import MOST_VARIANTS, SharedCode
from polyad.dispatch.signatures import Arguments, Signature
from polyad.dispatch.small_sizes import Accounts, small_among
from polyad.dispatch.surroundings import Surroundings, Watcher
from polyad.dispatch.variants import Compiled, Variant
from polyad.settings import config
from polyad.shapes.guards import LARGE, SizeScope, pin, scope_of
from polyad.shapes.polynomial import Dim, Symbol, symbols_of
from polyad.threads import without_collections
from polyad.trees import FlatFunction
from polyad.trees.arrangement import nodes
from polyad.trees.reach import pin_sizes

Found = tuple[Variant, dict[Symbol, Dim]]
NO_SHORTCUT = None, (), callable, None


def _forget(caches: Sequence[Recent[Any]], state: Surroundings) -> None:
    for cache in caches:
        cache.discard(lambda key: key[0][1] is state)


def _bound(
    variant: Variant, executable: Executable, first: Sequence[Concrete], device: Device, accounts: Accounts | None
) -> Compiled:
    fixed = [x for x in (*first, *variant.captured) if isinstance(x, Concrete)]
    # One that is read in place goes to the device with each call.
    constants = [x if type(x) is Borrowed else backend_named(device.backend).place(x, device) for x in fixed]
    entry = executable.entry(constants, variant.result.is_leaf(), accounts.patience if accounts else None)
    return Compiled(executable, constants, entry, accounts, {})


class Dispatcher:
    """It is handed its function with each call, and so does not keep that alive."""

    def __init__(self, signature: Signature, shapes: Any) -> None:
        self.signature = signature
        self._automatic, self._static = shapes is None, isinstance(shapes, str) and shapes == "static"
        self._declaration = None if self._automatic or self._static else Declaration(shapes)
        self.traces = self.compiles = self.users = 0
        self.clear()

    def clear(self) -> None:
        """Forget every trace."""
        self._found: Recent[Found] = Recent(MOST_VARIANTS)
        self._families: Recent[Family] = Recent(MOST_VARIANTS)
        self._declared: Recent[tuple[Variant, dict[Symbol, Symbol]]] = Recent(MOST_VARIANTS)
        # Tracing may itself change a static object, as by counting calls. That is no reason to trace again.
        self._before_tracing: Recent[tuple[Hashable, Hashable]] = Recent(MOST_VARIANTS)
        # Which leaves were NumPy's in the first trace that depended on that. Only other calls have it in their keys.
        self._kinds: tuple[bool, ...] | None = None
        caches: list[Recent[Any]] = [self._found, self._families, self._declared]
        self._watcher = Watcher(MOST_VARIANTS, functools.partial(_forget, caches))
        self.shared, self._specialised = SharedCode(), 0
        self._descriptions: weakref.WeakKeyDictionary[Variant, list[str]] = weakref.WeakKeyDictionary()
        # The settings and keywords of the last call, and the quick way to its code.
        self.last: tuple[object, tuple[str, ...], Callable[..., Any], Any] = NO_SHORTCUT

    def is_untouched(self) -> bool:
        """Whether all that its traces could read is as it was."""
        return all(variant.is_untouched() for reference in self._descriptions.keyrefs() if (variant := reference()))

    def explain(self) -> str:
        lines = []
        for number, (variant, names) in enumerate(list(self._descriptions.items()), 1):
            arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, variant.types, strict=True))
            guards = variant.scope.guards if variant.scope else {}
            lines += [f"variant {number}: {arguments}", *(f"  if {guard}, from {at}" for guard, at in guards.items())]
            lines += [
                f"  {note}" for note in variant.notes + by_lines(variant.program, variant.tracing, variant.compiling)
            ]
            limit = f"to stay within gradient_memory, which is {config.gradient_memory:,} bytes"
            lines += [f"  its last call recomputed the loop at {line}, {limit}" for line in variant.recomputed]
        return "\n".join(lines) or "not traced yet"

    def compile(self, fun: Callable[..., Any], variant: Variant, program: Program, device: Device) -> bool:
        """Fill in `variant.compiled`, and say if that took new code."""
        backend = backend_named(device.backend)
        with self._compiling(fun, variant, program):
            if self._automatic:
                executable, arguments, is_new = self.shared.find(backend, program, variant.guards)
            else:
                executable, arguments, is_new = backend.compile(program, variant.guards), [], True
        self.compiles += is_new and executable.generated
        small = [size for witness in arguments if witness.ndim and (size := pin(witness.shape[0])) <= MOST_SMALL]
        accounts = Accounts(program, small) if self._automatic and (small or variant.scope) else None
        variant.compiled[program, device] = _bound(variant, executable, arguments, device, accounts)
        return is_new

    @contextlib.contextmanager
    def _compiling(self, fun: Callable[..., Any], variant: Variant, program: Program) -> Iterator[None]:
        start = time.perf_counter()
        with announced(lambda: f"compiling {function_name(fun)}, which has {summary(program)}"):
            yield
        variant.compiling += time.perf_counter() - start

    def best_code(
        self, fun: Callable[..., Any], variant: Variant, program: Program, device: Device, sizes: Mapping[Symbol, Dim]
    ) -> Compiled:
        """The compiled variant, or code for just these small sizes if they are hot."""
        general = variant.compiled[program, device]
        if not general.accounts or not general.entry:
            return general
        key = tuple((small := small_among(sizes)).items())
        if key in general.special:
            return general.special[key]
        if not general.accounts.is_hot(sizes, self._specialised):
            return general
        guards = [guard.at(small) for guard in variant.guards]
        with self._compiling(fun, variant, program):
            executable = backend_named(device.backend).compile(program.with_sizes(small), guards)
        self.compiles, self._specialised = self.compiles + executable.generated, self._specialised + 1
        return general.special.setdefault(key, _bound(variant, executable, [], device, None))

    @property
    def depends_on_kinds(self) -> bool:
        """Whether an `Array` and a NumPy array may need different traces."""
        return self._kinds is not None

    def _depends_on(self, kinds: tuple[bool, ...]) -> None:
        self._kinds = self._kinds or kinds

    def _other_kinds(self, arguments: Arguments) -> tuple[bool, ...] | None:
        kinds = self._kinds and tuple(map(stands_for_numpy, arguments.leaves))
        return None if kinds == self._kinds else kinds

    def find(self, fun: Callable[..., Any], arguments: Arguments, given: Sequence[ArrayType]) -> Found:
        """The trace that serves this call, and the sizes that its symbols take."""
        settings = config.settings, tuple(axis.key for axis in context.axes)
        given_key = arguments.key(), settings
        call_key = self._before_tracing.get(given_key, lambda: given_key)
        key = call_key, (surroundings := self._watcher.current(call_key)), self._other_kinds(arguments)

        def body(*dynamic: Any) -> Any:
            self.traces += 1
            kinds = tuple(origin_of(leaf).is_numpy for leaf in arguments.leaves)
            inherit(trees.flatten(dynamic, tied=True)[0], arguments.leaves, functools.partial(self._depends_on, kinds))
            cast(StagingTrace, context.trace).input_name = arguments.leaf_name
            with at_line(None):  # The trace will serve other callers than this one.
                result = arguments.call(fun, dynamic)
            self._before_tracing.get((arguments.key(), settings), lambda: call_key)
            pin_sizes([kept for _, kept in nodes(result, trees.ARRAYS)], every=not context.trace.parent.compiling)
            return result

        def trace(types: Sequence[ArrayType], scope: SizeScope | None) -> Variant:
            return Variant(FlatFunction(body, arguments.structure), types, scope)

        def choose(plain: bool) -> Found:
            found = self._declaration and self._find_declared(self._declaration, key, arguments, given, trace)
            sizes = [size for type in given for size in type.shape]
            if self._static:
                for size in sizes:
                    if (scope := scope_of(size)) and scope.observed:
                        pin(size)
            # Inside another function that is being compiled, that one's sizes serve.
            if self._automatic and not (context.trace.compiling or plain or symbols_of(*sizes)):
                family = self._families.get((key, tuple((t.ndim, *t[1:]) for t in given)), lambda: Family(given))
                found = family.find(given, trace, arguments.leaf_name)
            return found or (trace(given, None), {})

        def find_anew(plain: bool = False) -> Found:
            start = time.perf_counter()
            with recording_loans() as loans, without_collections(), announced(lambda: f"tracing {function_name(fun)}"):
                variant, sizes = choose(plain)
            if variant not in self._descriptions:
                variant.tracing = time.perf_counter() - start
                self._descriptions[variant] = arguments.leaf_names
                if variant.reusable:
                    variant.surroundings, (static, classes) = surroundings, arguments.behaviour()
                    variant.is_untouched = surroundings.note([fun, *static], classes, loans, variant.captured)
                    self.last = NO_SHORTCUT  # It may not have had anything to watch.
            return variant, sizes

        if showing.disguised:  # The caller is being tested, so this must really run, and leave no mark.
            return trace(given, None), {}
        is_kept = lambda found: found[0].reusable
        found = self._found.get((key, tuple(given)), find_anew, is_kept)
        if context.trace is not ROOT and found[0].scope and found[0].scope.has_unscouted_rules:
            return self._found.get((key, tuple(given), "plain"), lambda: find_anew(plain=True), is_kept)
        return found

    def _match(
        self, declaration: Declaration, arguments: Arguments, given: Sequence[ArrayType]
    ) -> tuple[list[ArrayType], dict[Symbol, Dim]]:
        count = len(arguments.static) + len(arguments.dynamic)
        if len(declaration.specs) > max(count, len(self.signature.names)):
            raise ValueError(f"jit: shapes has {len(declaration.specs)} entries, but there are {count} arguments")
        places = arguments.dynamic.items()
        specs = [spec for place, x in places for spec in declaration.for_leaves(self.signature.position(place), x)]
        return declaration.match(specs, given, arguments.leaf_name)

    def declared_at_large(self, arguments: Arguments, given: Sequence[ArrayType]) -> tuple[list[str], list[ArrayType]]:
        """The names of the declared sizes, and types that lead to the one trace for them. Small sizes may not."""
        declared, solved = self._match(self._declaration, arguments, given) if self._declaration else ([], {})
        names = (
            [name for name, size in self._declaration.symbols.items() if size in solved] if self._declaration else []
        )
        return names, [type.with_sizes(dict.fromkeys(solved, LARGE)) for type in declared]

    def _find_declared(
        self, declaration: Declaration, key: Hashable, arguments: Arguments, given: Sequence[ArrayType], trace: Tracing
    ) -> Found | None:
        declared, solved = self._match(declaration, arguments, given)

        def symbolic() -> tuple[Variant, dict[Symbol, Symbol]]:
            scope = SizeScope(user_line)
            own = {symbol: scope.declare(symbol.name) for symbol in solved}
            return trace([type.with_sizes(own) for type in declared], scope), own

        variant, own = self._declared.get((key, tuple(declared)), symbolic, lambda made: made[0].reusable)
        sizes = {own[symbol]: size for symbol, size in solved.items()}
        return (variant, sizes) if variant.accepts(sizes) else None
