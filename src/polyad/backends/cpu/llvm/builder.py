"""A small builder of LLVM text, with structured control flow.

LLVM's optimiser costs several times more than its code generator, so we do without it and keep its two
most useful effects here. A pure instruction is emitted once per scope (value numbering), and it is placed
outside every loop that it does not depend on (hoisting). Nothing is hoisted out of a branch, and a loop that
may be empty sits inside one, so hoisting never runs code that would not have run.

Mutable variables are stack slots, which the one LLVM pass that we do run turns into registers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from polyad.backends.cpu.llvm.operands import BOOL, I32, I64, PTR, U8, Like, Operand, Type

# Tuning for no CPU in particular spares a second scheduling pass, which an out-of-order core does not need.
_ATTRIBUTES = '"min-legal-vector-width"="512" "tune-cpu"="generic"'


def constant_text(name: str, raw: bytes) -> str:
    escaped = "\\" * bool(raw) + raw.hex("\\")
    return f'@{name} = constant [{len(raw)} x i8] c"{escaped}", align 16'


class Module:
    """Functions and globals. `imports` holds the names that the linker must supply."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.globals: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def on_added(self, function: Function) -> None:
        """For a `Compilation` to replace."""

    def function(self, name: str, result: Type | None, parameters: Sequence[Type]) -> Function:
        self.functions[name] = Function(self, name, result, parameters)
        return self.functions[name]

    def add(self, function: Function) -> str:
        """The name for a finished function that nothing calls yet. If the module has an equal one, it is that one's."""
        name = self._names.setdefault(str(function), f"{function.name}{len(self.functions)}")
        if name not in self.functions:
            function.name, self.functions[name] = name, function
            self.on_added(function)
        return name

    def constant(self, raw: bytes) -> str:
        """Define a read-only global, and give its name."""
        name = self._names.setdefault(raw.hex(), f"constant.{len(self.globals)}")
        self.globals[name] = constant_text(name, raw)
        return name

    def reserve(self, name: str, size: int) -> None:
        """Define a zeroed global of `size` bytes."""
        self.globals[name] = f"@{name} = global [{size} x i8] zeroinitializer, align 64"

    @property
    def imports(self) -> list[str]:
        return [n for n in self.declarations if n not in self.functions and not n.startswith("llvm.")]

    def __str__(self) -> str:
        return self.text(list(self.functions.values()), has_globals=True)

    def text(self, functions: Sequence[Function], has_globals: bool) -> str:
        """Some of the functions as a module of their own, to be linked with the others."""
        defined = {function.name for function in functions}
        declared = self.declarations | {name: f"declare {function.head}" for name, function in self.functions.items()}
        lines = (
            list(self.globals.values()) if has_globals else [f"@{name} = external global i8" for name in self.globals]
        )
        return "\n".join(
            [*lines, *(text for name, text in declared.items() if name not in defined), *map(str, functions), ""]
        )


@dataclass(slots=True)
class _Scope:
    is_loop: bool
    lines: list[str] = field(default_factory=list)
    numbered: dict[str, Operand] = field(default_factory=dict)


class Variable:
    """A mutable value."""

    def __init__(self, function: Function, type: Type, address: Operand | None = None) -> None:
        self.function, self.type = function, type
        self.address = function.stack(type) if address is None else address

    def get(self) -> Operand:
        return self.function.load(self.type, self.address)

    def get_from_memory(self) -> Operand:
        """Also keeps the variable out of registers, everywhere."""
        return self.function.effect(self.type, f"load volatile {self.type}, {self.address}")

    def set(self, value: Like) -> None:
        self.function.store(self.address, self.function.operand(value, self.type).splat(self.type.lanes))


class Function:
    def __init__(self, module: Module, name: str, result: Type | None, parameters: Sequence[Type]) -> None:
        self.module, self.name, self.result = module, name, result
        self.parameters = [Operand(self, type, f"%p{i}") for i, type in enumerate(parameters)]
        self._entry: list[str] = []
        self._scopes = [_Scope(is_loop=False)]
        self._count = 0
        self.optimize = True  # If not, LLVM generates its code quickly rather than well.

    @property
    def head(self) -> str:
        return f"{self.result or 'void'} @{self.name}({', '.join(map(str, self.parameters))})"

    @property
    def lines(self) -> int:
        return len(self._scopes[0].lines)

    def __str__(self) -> str:
        end = "unreachable" if self.result else "ret void"
        body = "\n  ".join([*self._entry, *self._scopes[0].lines, end])
        # Without optimising, LLVM 22 aborts on some blends, which any mask or vector of integers may become.
        # The constant lanes of a shuffle are no such vector.
        is_quick = not self.optimize and not re.search(r" x i\d+>(?! <i32 | zeroinitializer)", body)
        return f"define {self.head} nounwind {'optnone noinline ' * is_quick}{_ATTRIBUTES} {{\n  {body}\n}}"

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    # Operands.

    def operand(self, value: Like, type: Type) -> Operand:
        """`value` itself, or a constant of `type` if it is a Python number."""
        return value if isinstance(value, Operand) else Operand.constant(self, type, value)

    def alike(self, *values: Like) -> list[Operand]:
        """The values at one type: numbers become constants and scalars are splatted."""
        first, last = values[0], values[-1]
        if len(values) == 2 and isinstance(first, Operand) and isinstance(last, Operand) and first.type == last.type:
            return [first, last]
        types = [value.type for value in values if isinstance(value, Operand)]
        type = max(types)
        assert min(types)[:2] == type[:2], types
        return [self.operand(value, type).splat(type.lanes) for value in values]

    def literal(self, type: Type, values: Sequence[int | float]) -> Operand:
        """A constant with one given value in each lane."""
        lanes = [self.operand(value, type) for value in values]
        if len(lanes) == 1:
            return lanes[0]
        return Operand(self, type.times(len(lanes)), f"<{', '.join(map(str, lanes))}>")

    def address(self, name: str) -> Operand:
        """The address of a global or function of this module."""
        return Operand(self, PTR, f"@{name}")

    # Instructions.

    def pure(self, type: Type, text: str, *operands: Operand) -> Operand:
        """An instruction that depends on its operands alone."""
        scopes = self._scopes
        needed = max([operand.depth for operand in operands], default=0)
        for scope in scopes[needed:]:
            if (found := scope.numbered.get(text)) is not None:
                return found if found.type == type else Operand(self, type, found.text, found.depth)
        depth = len(scopes) - 1
        while depth > needed and scopes[depth].is_loop:
            depth -= 1
        result = scopes[depth].numbered[text] = Operand(self, type, self.fresh("%v"), depth)
        scopes[depth].lines.append(f"{result.text} = {text}")
        return result

    def effect(self, type: Type, text: str) -> Operand:
        """An instruction that must run here."""
        result = Operand(self, type, self.fresh("%v"), len(self._scopes) - 1)
        self.do(f"{result.text} = {text}")
        return result

    def do(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def _callee(self, callee: str | Operand, result: Type | None, arguments: Sequence[Operand]) -> str:
        if isinstance(callee, str) and callee not in self.module.declarations:
            types = ", ".join(str(argument.type) for argument in arguments)
            self.module.declarations[callee] = f"declare {result or 'void'} @{callee}({types})"
        target = f"@{callee}" if isinstance(callee, str) else callee.text
        return f"call {result or 'void'} {target}({', '.join(map(str, arguments))})"

    def call(self, callee: str | Operand, result: Type, *arguments: Operand, pure: bool = False) -> Operand:
        text = self._callee(callee, result, arguments)
        return self.pure(result, text, *arguments) if pure else self.effect(result, text)

    def run(self, callee: str | Operand, *arguments: Operand, rarely: bool = False) -> None:
        """Call a function that returns nothing. If `rarely`, no other path pays for saving registers around it."""
        self.do(self._callee(callee, None, arguments) + " cold" * rarely)

    # Memory.

    def stack(self, type: Type, count: int = 1, align: int = 0) -> Operand:
        slot = Operand(self, PTR, self.fresh("%s"))
        space = type if count == 1 else f"[{count} x {type}]"
        self._entry.append(f"{slot.text} = alloca {space}" + (f", align {align}" if align else ""))
        return slot

    @contextmanager
    def briefly(self, count: int) -> Iterator[Operand]:
        """Words that are on the stack only for now."""
        top = self.call("llvm.stacksave.p0", PTR)
        yield self.effect(PTR, f"alloca i64, i64 {count + 1}")
        self.run("llvm.stackrestore.p0", top)

    def variable(self, type: Type, initial: Like | None = None) -> Variable:
        variable = Variable(self, type)
        if initial is not None:
            variable.set(initial)
        return variable

    def null_variable(self, type: Type = PTR) -> Variable:
        """One that is zero from the start of the function, wherever it is first asked for."""
        variable = Variable(self, type)
        self._entry.append(f"store {type} zeroinitializer, {variable.address}")
        return variable

    def pack(self, operands: Sequence[Operand], words: Operand | None = None) -> Operand:
        """Words, by default on the stack, for another function to `unpack`."""
        words = self.stack(I64, max(1, len(operands))) if words is None else words
        for position, operand in enumerate(operands):
            self.store(words.offset(position, I64), operand)
        return words

    def unpack(self, words: Operand, like: Sequence[Operand]) -> list[Operand]:
        return [self.load(operand.type, words.offset(position, I64)) for position, operand in enumerate(like)]

    def load(self, type: Type, address: Operand, *, unchanging: Operand | None = None) -> Operand:
        """Read memory. With `unchanging`, nothing writes there while that token's scope is open."""
        text = f"load {type}, {address}, align {type.alignment}"
        if unchanging is None:
            return self.effect(type, text)
        return self.pure(type, f"{text} ; {unchanging.text}", address, unchanging)

    def token(self) -> Operand:
        """Stands for the state of memory from here on; see `load`."""
        return Operand(self, BOOL, self.fresh("state"), len(self._scopes) - 1)

    def masked_load(self, type: Type, address: Operand, mask: Operand, unchanging: Operand) -> Operand:
        mask = _mask_for(type, mask)
        text = self._callee(f"llvm.masked.load.{type.suffix}.p0", type, [address, mask, self.operand(0, type)])
        return self.pure(type, f"{text} ; {unchanging.text}", address, mask, unchanging)

    def store(self, address: Operand, value: Operand, mask: Operand | None = None) -> None:
        if mask is None:
            self.do(f"store {value}, {address}, align {value.type.alignment}")
        else:
            self.run(f"llvm.masked.store.{value.type.suffix}.p0", value, address, _mask_for(value.type, mask))

    def gather(self, type: Type, addresses: Operand, unchanging: Operand) -> Operand:
        arguments = [addresses, self.operand(1, BOOL.times(type.lanes)), self.operand(0, type)]
        text = self._callee(f"llvm.masked.gather.{type.suffix}.{addresses.type.suffix}", type, arguments)
        return self.pure(type, f"{text} ; {unchanging.text}", addresses, unchanging)

    def scatter(self, addresses: Operand, value: Operand) -> None:
        """Where addresses repeat, the last lane wins."""
        every = self.operand(1, BOOL.times(value.type.lanes))
        self.run(f"llvm.masked.scatter.{value.type.suffix}.{addresses.type.suffix}", value, addresses, every)

    def copy(self, target: Operand, source: Operand, size: Operand) -> None:
        self.run("llvm.memcpy.p0.p0.i64", target, source, size, self.operand(0, BOOL))

    def prefetch(self, address: Operand) -> None:
        """Any address will do."""
        self.run("llvm.prefetch.p0", address, *(self.operand(setting, I32) for setting in (0, 3, 1)))

    def atomic(self, operation: str, address: Operand, value: Like) -> Operand:
        """Update a 64-bit word (add, sub, xchg, max) and give its old value."""
        return self.effect(I64, f"atomicrmw {operation} {address}, {self.operand(value, I64)} seq_cst")

    def atomic_load(self, address: Operand) -> Operand:
        return self.effect(I64, f"load atomic i64, {address} seq_cst, align 8")

    def compare_and_swap(self, address: Operand, old: Like, new: Like) -> Operand:
        """Whether the word held `old` and now holds `new`."""
        values = f"{self.operand(old, I64)}, {self.operand(new, I64)}"
        pair = self.effect(U8, f"cmpxchg {address}, {values} seq_cst seq_cst")
        return self.effect(BOOL, f"extractvalue {{i64, i1}} {pair.text}, 1")

    # Control flow.

    @contextmanager
    def _scope(self, is_loop: bool) -> Iterator[None]:
        self._scopes.append(_Scope(is_loop))
        yield
        lines = self._scopes.pop().lines
        self._scopes[-1].lines += lines

    def label(self, name: str) -> None:
        """Fall through into a block that `jump` can reach."""
        self.do(f"br label %{name}")
        self.do(f"{name}:")

    def jump(self, label: str, condition: Operand | None = None) -> None:
        rest = self.fresh("next")
        self.do(f"br label %{label}" if condition is None else f"br {condition}, label %{label}, label %{rest}")
        self.do(f"{rest}:")

    def give(self, value: Like | None = None) -> None:
        """Return from the function."""
        self.do("ret void" if value is None or not self.result else f"ret {self.operand(value, self.result)}")
        self.do(f"{self.fresh('dead')}:")

    @contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        if condition.known:
            yield
            return
        then, end = self.fresh("then"), self.fresh("end")
        with self._scope(is_loop=False):
            self.do(f"br {condition}, label %{then}, label %{end}")
            self.do(f"{then}:")
            yield
            self.label(end)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """Repeat the body until it jumps to the label that this gives."""
        top, end = self.fresh("loop"), self.fresh("end")
        with self._scope(is_loop=True):
            self.label(top)
            yield end
            self.do(f"br label %{top}")
            self.do(f"{end}:")

    @contextmanager
    def loop(self, start: Like, stop: Like, step: int = 1) -> Iterator[Operand]:
        start = self.operand(start, I64)
        with self.when(start < stop):
            counter = self.variable(I64, start)
            with self.forever() as end:
                index = counter.get()
                yield index
                following = self.effect(I64, f"add nsw {index}, {step}")
                counter.set(following)
                self.jump(end, following >= stop)


def _mask_for(type: Type, mask: Operand) -> Operand:
    return mask.shuffle([lane // 2 for lane in range(2 * type.lanes)]) if type.kind == "c" else mask


def function_of(x: Operand) -> Function:
    assert isinstance(x.function, Function)
    return x.function
