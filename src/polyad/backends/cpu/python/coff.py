"""Linking object code into this process on Windows.

llvmlite has only LLVM's older linker there, which maps each section by itself, and ends the process if two land out of
order or 2 GiB apart. The objects that LLVM writes need little, so we lay them out in one piece of memory: a jump to
each import, code, constants, and variables. The format is Microsoft's "PE Format".
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
from collections.abc import Mapping, Sequence
from ctypes import c_size_t, c_void_p
from typing import Any, NamedTuple

_X86_64 = 0x8664
_LEFT_OUT, _EMPTY, _MANY_RELOCATIONS, _EXECUTABLE, _WRITABLE = 0x2000800, 0x80, 0x1000000, 0x20000000, 0x80000000
_EXTERNAL = 2
_ABSOLUTE, _FROM_THE_BASE, _RELATIVE = 1, 3, range(4, 10)
_READ_ONLY, _READ_AND_WRITE, _READ_AND_EXECUTE = 0x02, 0x04, 0x20
_PAGE, _RESERVE_AND_COMMIT, _RELEASE = 4096, 0x3000, 0x8000
# jmp [rip], which takes the address that follows it, and changes no register.
_JUMP = struct.Struct("<6sQ2x")
# MinGW has a name of its own for the routine that touches each page of a large stack frame.
_ALIASES = {"___chkstk_ms": "__chkstk"}

_Place = tuple[int, int]  # The numbers of an object and of a section in it.


class _Symbol(NamedTuple):
    name: str
    section: int  # Counted from 1, and 0 if it is defined elsewhere.
    offset: int
    is_external: bool


class _Section(NamedTuple):
    flags: int
    contents: bytes
    relocations: list[tuple[int, _Symbol, int]]  # Where, to what, and of which kind.


def _read(code: bytes) -> tuple[list[_Section], list[_Symbol]]:
    machine, sections, _, table, count, _, _ = struct.unpack_from("<HHIIIHH", code)
    if machine != _X86_64:
        raise NotImplementedError("on Windows, polyad compiles only for x86-64. Use a Python for x64.")
    strings, symbols, position = code[table + 18 * count :], dict[int, _Symbol](), 0
    while position < count:
        name, offset, section, _, storage, extras = struct.unpack_from("<8sIhHBB", code, table + 18 * position)
        if not any(name[:4]):
            name = strings[(start := int.from_bytes(name[4:], "little")) : strings.index(0, start)]
        symbols[position] = _Symbol(name.rstrip(b"\0").decode(), section, offset, storage == _EXTERNAL)
        position += 1 + extras

    def section_at(header: int) -> _Section:
        size, start, first, length, flags = struct.unpack_from("<16xIII4xH2xI", code, header)
        if flags & _MANY_RELOCATIONS:  # The first is then their number.
            first, length = first + 10, struct.unpack_from("<I", code, first)[0] - 1
        rows = struct.iter_unpack("<IIH", code[first : first + 10 * length])
        contents = bytes(size) if flags & _EMPTY else code[start : start + size]
        return _Section(flags, contents, [(place, symbols[number], kind) for place, number, kind in rows])

    return [section_at(20 + 40 * k) for k in range(sections)], list(symbols.values())


@functools.cache
def _library(name: str) -> Any:
    return ctypes.CDLL(name)


@functools.cache
def _in_the_process(name: str) -> int:
    """A function of Python, of the C library or of the system."""
    for library in ctypes.pythonapi, *map(_library, ("ucrtbase", "kernel32", "ntdll")):
        with contextlib.suppress(AttributeError):
            return ctypes.cast(library[_ALIASES.get(name, name)], c_void_p).value or 0
    raise RuntimeError(f"compiled code needs {name}, which this Windows lacks")


def _call(name: str, *words: int) -> int:
    """A function of the system. On x86-64 any integer or pointer may be passed as a word."""
    return int(ctypes.CFUNCTYPE(c_size_t, *[c_size_t] * len(words))(_in_the_process(name))(*words))


def _lay_out(sections: Mapping[_Place, _Section], size: int) -> tuple[dict[_Place, int], list[int]]:
    """Where each starts, after `size` bytes of code. Then the pages at which code, constants and variables end."""
    starts, ends = {}, []
    for kind in _EXECUTABLE, 0, _WRITABLE:
        for place, section in sections.items():
            if section.flags & (_EXECUTABLE | _WRITABLE) == kind:
                starts[place] = size = size + -size % (1 << max((section.flags >> 20 & 15) - 1, 4))
                size += len(section.contents)
        ends.append(size := size + -size % _PAGE)
    return starts, ends


def _relocate(memory: bytearray, base: int, at: int, to: int, kind: int) -> None:
    """A relative address counts from the end of its instruction, which is `kind` bytes further on."""
    assert kind in (_ABSOLUTE, _FROM_THE_BASE, *_RELATIVE), f"a relocation of kind {kind}"
    word, origin = ("<q", -base) if kind == _ABSOLUTE else ("<i", at + kind if kind in _RELATIVE else 0)
    struct.pack_into(word, memory, at, struct.unpack_from(word, memory, at)[0] + to - origin)


class Image:
    """Objects that are ready to run, until this is closed. `imports` has the functions that are not the process's."""

    def __init__(self, objects: Sequence[bytes], imports: Mapping[str, int]) -> None:
        sections, defined = dict[_Place, _Section](), dict[str, tuple[_Place, int]]()
        for file, (own, symbols) in enumerate(map(_read, objects)):
            sections |= {(file, k): section for k, section in enumerate(own, 1) if not section.flags & _LEFT_OUT}
            defined |= {x.name: ((file, x.section), x.offset) for x in symbols if x.is_external and x.section > 0}
        used = {x.name for section in sections.values() for _, x, _ in section.relocations if not x.section}
        jumps = {name: imports.get(name) or _in_the_process(name) for name in used - defined.keys()}
        starts, (code_end, constants_end, size) = _lay_out(sections, _JUMP.size * len(jumps))
        self._offsets = {name: starts[place] + offset for name, (place, offset) in defined.items()}
        self._base = base = _call("VirtualAlloc", 0, size, _RESERVE_AND_COMMIT, _READ_AND_WRITE)
        if not base:
            raise MemoryError(f"cannot allocate {size} bytes for compiled code")

        memory = bytearray(size)
        for k, (name, address) in enumerate(jumps.items()):
            self._offsets[name] = k * _JUMP.size
            _JUMP.pack_into(memory, k * _JUMP.size, b"\xff\x25", address)
        for (file, number), section in sections.items():
            start = starts[file, number]
            memory[start : start + len(section.contents)] = section.contents
            for at, x, kind in section.relocations:
                to = starts[file, x.section] + x.offset if x.section else self._offsets[x.name]
                _relocate(memory, base, start + at, to, kind)
        ctypes.memmove(base, bytes(memory), size)

        before = ctypes.c_uint32()
        for start, end, rights in (0, code_end, _READ_AND_EXECUTE), (code_end, constants_end, _READ_ONLY):
            if start < end and not _call("VirtualProtect", base + start, end - start, rights, ctypes.addressof(before)):
                raise RuntimeError("Windows does not let this process run the code that it has compiled")
        _call("FlushInstructionCache", _call("GetCurrentProcess"), base, code_end)

    def __getitem__(self, name: str) -> int:
        return self._base + self._offsets[name]

    def close(self) -> None:
        _call("VirtualFree", self._base, 0, _RELEASE)
