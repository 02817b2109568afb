"""The way in from Python: one native `METH_FASTCALL` function, compiled once, that serves every program.

It is bound to a tuple (signature, constants, the function that raises, whatever must stay alive). It checks
each argument against the signature, releases the GIL, runs the program and wraps the results as `Array`s. If an
argument is anything but a clean array or number of the expected type, it does nothing and returns None.

Another thread may rebind an `Array` at any time, so the entry holds a reference to each `ndarray` that it reads.

The signature is int64 words: the fields of `_Header`, then for each input its dtype, weakness, rank and sizes
(-1 where symbolic), then for each output its dtype, weakness and rank.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_void_p
from typing import Any, NamedTuple

import numpy as np

from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.llvm.builder import Function, Module
from polyad.backends.cpu.llvm.operands import BOOL, F64, I32, I64, PTR, U8, Operand
from polyad.backends.cpu.python import host, libraries, linker
from polyad.backends.cpu.python import objects as layout
from polyad.backends.cpu.runtime import status
from polyad.backends.protocol import MOST_SMALL
from polyad.core import dtypes
from polyad.core.types import ArrayType
from polyad.core.values import NDArray

_METH_FASTCALL = 0x80
# What a Python number must be to stand for an input.
_NO_NUMBER, _FLOAT, _INT, _BOOL = range(4)
_NUMBERS = {
    ArrayType((), dtypes.FLOAT64, True): _FLOAT,
    ArrayType((), dtypes.INT64, True): _INT,
    ArrayType((), dtypes.BOOL, False): _BOOL,
}


class _Header(NamedTuple):
    program: Any
    host_function: Any
    constants: Any
    inputs: Any
    outputs: Any
    sizes: Any  # Room for the symbolic sizes of the inputs, and for all the sizes of the outputs.
    bare: Any  # Whether to return the one output itself, and not a tuple.
    patience: Any  # The address of the count of calls with small sizes that it may still take, or 0.


class _Writer:
    """Writes the entry function."""

    def __init__(self, module: Module) -> None:
        self.function = function = module.function("enter", PTR, [PTR, PTR, I64])
        self.bound, self.arguments, self.count = function.parameters
        table = function.address("known")
        self.known = {name: function.load(PTR, table.offset(k, I64)) for k, name in enumerate(layout.Known._fields)}
        self.cursor = function.variable(PTR, function.call("PyBytes_AsString", PTR, self.item(self.bound, 0)))
        self.header = header = _Header(*(self.word() for _ in _Header._fields))
        self.arrays, self.data, self.numbers = (self.words(header.inputs) for _ in range(3))
        self.results, self.sizes = self.words(header.outputs), self.words(header.sizes)
        self.next_size, self.has_small_size = function.variable(PTR, self.sizes), function.variable(BOOL, 0)
        self.held = function.variable(I64, 0)  # How many of `arrays` are filled in, each with a reference or null.

    def words(self, count: Operand) -> Operand:
        return self.function.effect(PTR, f"alloca i64, {count + 1}")

    def item(self, container: Operand, position: Operand | int) -> Operand:
        return self.function.call("PyTuple_GetItem", PTR, container, self.function.operand(position, I64))

    def word(self) -> Operand:
        place = self.cursor.get()
        self.cursor.set(place.offset(8))
        return self.function.load(I64, place)

    def field(self, thing: Operand, offset: Operand | int) -> Operand:
        return self.function.load(PTR, thing.offset(offset.to(I64) if isinstance(offset, Operand) else offset))

    def attribute(self, thing: Operand, name: str) -> Operand:
        """A new reference to what a slot holds. Without a GIL, it could be freed between a load and an increment."""
        function = self.function
        if layout.HAS_GIL:
            function.run("Py_IncRef", found := self.field(thing, self.known[f"{name}_offset"]))
            return found
        found = function.call("PyObject_GetAttr", PTR, thing, self.known[f"{name}_name"])
        with function.when(found.eq(0)):
            function.run("PyErr_Clear")
        return found

    def let_go(self) -> None:
        with self.function.loop(0, self.held.get()) as position:
            self.function.run("Py_DecRef", self.function.load(PTR, self.arrays.offset(position, PTR)))
        self.held.set(0)

    def is_a(self, thing: Operand, *names: str) -> Operand:
        cls = self.field(thing, layout.TYPE)
        return functools.reduce(operator.or_, (cls.eq(self.known[name]) for name in names))

    def require(self, condition: Operand) -> None:
        self.function.jump("mismatch", ~condition)

    def write(self) -> None:
        function, header = self.function, self.header
        self.require((self.count + header.constants).eq(header.inputs))
        with function.loop(0, header.inputs) as position:
            self.read_input(position)
        with function.when(self.has_small_size.get() & header.patience.ne(0)):
            self.require((left := function.load(I64, count := header.patience.to(PTR))) > 0)
            function.store(count, left - 1)
        report = self.run()
        outcome = function.load(I64, report)
        self.require(outcome.ne(status.MISMATCH))
        with function.when(outcome.eq(status.INTERRUPTED)):
            function.give(0)
        with function.when(outcome.ne(status.OK)):
            words = function.call("PyBytes_FromStringAndSize", PTR, report, function.operand(8 * status.WORDS, I64))
            raised = function.call("PyObject_CallOneArg", PTR, self.item(self.bound, 2), words)
            function.run("Py_DecRef", words)
            function.give(raised)
        with function.when(header.bare.ne(0)):
            function.give(self.wrap(function.operand(0, I64)))
        results = function.call("PyTuple_New", PTR, header.outputs)
        with function.loop(0, header.outputs) as position:
            function.call("PyTuple_SetItem", I32, results, position, self.wrap(position))
        function.give(results)
        function.label("mismatch")
        self.let_go()
        function.run("Py_IncRef", self.known["none"])
        function.give(self.known["none"])

    def read_input(self, position: Operand) -> None:
        function, constants = self.function, self.header.constants
        dtype, weak, number, rank = self.word().to(PTR), self.word().to(PTR), self.word(), self.word()
        given = function.variable(PTR)
        with function.when(position < constants):
            given.set(self.item(self.item(self.bound, 1), position))
        with function.when(position >= constants):
            given.set(function.load(PTR, self.arguments.offset(position - constants, PTR)))
        thing, place = given.get(), self.numbers.offset(position, I64)
        function.store(self.arrays.offset(position, PTR), function.operand(0, PTR))
        self.held.set(position + 1)
        function.store(self.data.offset(position, PTR), place)

        with function.when(number.eq(_FLOAT) & self.is_a(thing, "python_float")):
            function.store(place, function.call("PyFloat_AsDouble", F64, thing))
            function.jump("read")
        with function.when(number.eq(_INT) & self.is_a(thing, "python_int")):
            overflow = function.variable(I32)
            function.store(place, function.call("PyLong_AsLongLongAndOverflow", I64, thing, overflow.address))
            self.require(overflow.get().eq(0))
            function.jump("read")
        with function.when(number.eq(_BOOL) & (thing.eq(self.known["true"]) | thing.eq(self.known["false"]))):
            function.store(place, thing.eq(self.known["true"]).to(U8))
            function.jump("read")

        is_weak, is_handle = function.variable(PTR, self.known["false"]), self.is_a(thing, "array")
        with function.when(~is_handle):
            function.run("Py_IncRef", thing)
        with function.when(is_handle):
            self.require((value := self.attribute(thing, "value")).ne(0))
            given.set(0)
            with function.when(self.is_a(value, "computed", "concrete", "literal")):
                given.set(self.attribute(value, "data"))
                is_weak.set(self.field(value, self.known["weak_offset"]))
            function.run("Py_DecRef", value)
        function.store(self.arrays.offset(position, PTR), array := given.get())
        self.require(array.ne(0) & is_weak.get().eq(weak))
        self.read_array(position, array, dtype, rank)
        function.label("read")

    def read_array(self, position: Operand, array: Operand, dtype: Operand, rank: Operand) -> None:
        function = self.function
        self.require(self.is_a(array, "ndarray"))
        flags, ndim = (function.load(I32, array.offset(offset)) for offset in (layout.FLAGS, layout.NDIM))
        self.require((flags & layout.CONTIGUOUS_AND_ALIGNED).eq(layout.CONTIGUOUS_AND_ALIGNED) & ndim.to(I64).eq(rank))
        actual = self.field(array, layout.DTYPE)
        with function.when(actual.ne(dtype)):  # An unpickled array has a dtype object of its own.
            kind, expected = (function.load(U8, d.offset(layout.KIND)) for d in (actual, dtype))
            native = function.load(U8, actual.offset(layout.BYTE_ORDER)).ne(ord(">"))
            same_size = self.field(actual, layout.ITEM_SIZE).eq(self.field(dtype, layout.ITEM_SIZE))
            self.require(kind.eq(expected) & kind.ne(ord("V")) & native & same_size)
        with function.loop(0, rank) as axis:
            size, wanted = function.load(I64, self.field(array, layout.SHAPE).offset(axis, I64)), self.word()
            self.require((wanted < 0) | size.eq(wanted))
            self.has_small_size.set(self.has_small_size.get() | ((wanted < 0) & (size <= MOST_SMALL)))
            function.store(self.next_size.get(), size)
            self.next_size.set(self.next_size.get().offset((wanted < 0).to(I64), I64))
        function.store(self.data.offset(position, PTR), self.field(array, layout.DATA))

    def run(self) -> Operand:
        function, report = self.function, self.function.stack(I64, status.WORDS)
        function.store(report, function.operand(status.OK, I64))
        function.store(report.offset(status.POLL, I64), function.address("poll"))
        function.store(report.offset(status.CALL_HOST, I64), function.address("call_host"))
        function.store(report.offset(status.CONTEXT, I64), self.header.host_function)
        thread = function.call("PyEval_SaveThread", PTR)
        function.run(self.header.program.to(PTR), report, self.data, self.sizes, self.results, self.next_size.get())
        function.run("PyEval_RestoreThread", thread)
        self.let_go()
        return report

    def wrap(self, position: Operand) -> Operand:
        """A read-only `Array` that owns one result's block."""
        function, known, null = self.function, self.known, self.function.operand(0, PTR)
        dtype, weak, rank = self.word().to(PTR), self.word().to(PTR), self.word()
        block, shape = function.load(PTR, self.results.offset(position, PTR)), self.next_size.get()
        self.next_size.set(shape.offset(rank, I64))

        def new(callee: str | Operand, *arguments: Operand) -> Operand:
            made = function.call(callee, PTR, *arguments)
            with function.when(made.eq(0)):
                function.give(0)
            return made

        owner = new("PyCapsule_New", block, null, function.address("release_owner"))
        function.run("Py_IncRef", dtype)
        flags = function.operand(0, I32)
        array = new(known["new_from_descr"], known["ndarray"], dtype, rank.to(I32), shape, null, block, flags, null)
        function.call(known["set_base_object"], I32, array, owner)
        no_items = function.operand(0, I64)
        value, handle = (new("PyType_GenericAlloc", known[name], no_items) for name in ("computed", "array"))
        function.run("Py_IncRef", weak)
        for thing, name, field in (value, "data", array), (value, "weak", weak), (handle, "value", value):
            function.store(thing.offset(known[f"{name}_offset"].to(I64)), field)
        return handle


def _define_release_owner(function: Function) -> None:
    block = function.call("PyCapsule_GetPointer", PTR, function.parameters[0], function.operand(0, PTR))
    function.run("memory.release", block)


class _MethodDef(ctypes.Structure):
    _fields_ = ("name", c_char_p), ("method", c_void_p), ("flags", c_int), ("doc", c_char_p)


def _definition() -> Module:
    module = Module()
    module.reserve("known", 8 * len(layout.Known._fields))
    _define_release_owner(module.function("release_owner", None, [PTR]))
    _Writer(module).write()
    host.define_poll(module, machine.host())
    host.define_call(module)
    return module


@functools.cache
def _binder() -> Callable[[tuple[Any, ...]], Any]:
    # The layouts of objects are those of this Python and this NumPy.
    library = libraries.load_forever(f"entry {sys.version} {np.__version__}", _definition)
    known, library = layout.known(), libraries.with_state(library, host.state)
    (ctypes.c_int64 * len(known)).from_address(library["known"])[:] = list(known)
    definition = _MethodDef(b"compiled", library["enter"], _METH_FASTCALL, None)
    linker.keep_forever(definition)
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.py_object, c_void_p)
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda bound: new_function(ctypes.addressof(definition), bound, None)


def make_entry(
    program: int,
    host_function: int,
    inputs: Sequence[ArrayType],
    outputs: Sequence[ArrayType],
    constants: tuple[Any, ...],
    bare: bool,
    patience: NDArray | None,
    raise_error: Callable[[bytes], Any],
) -> Callable[..., Any]:
    """A Python function for the native `program`. `raise_error` must keep that code alive."""
    sizes = sum(type.ndim for type in (*inputs, *outputs))
    count = 0 if patience is None else patience.ctypes.data
    words = list(_Header(program, host_function, len(constants), len(inputs), len(outputs), sizes, bare, count))
    for type in inputs:
        words += [id(dtypes.SUPPORTED[type.dtype]), id(type.weak), _NUMBERS.get(type, _NO_NUMBER), type.ndim]
        words += [size if isinstance(size, int) else -1 for size in type.shape]
    for type in outputs:
        words += [id(dtypes.SUPPORTED[type.dtype]), id(type.weak), type.ndim]
    return _binder()((np.array(words, np.int64).tobytes(), constants, raise_error, patience))  # type: ignore[no-any-return]
