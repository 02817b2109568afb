"""From a module to addresses in this process.

Machine code is kept under a key, in memory and on disk, and its module is made only if neither has it. An imported name
with a dot in it is one of ours, one that ends in an underscore is LAPACK's, and any other is looked for in the process.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import pickle
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from polyad import version
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.compilation import Compilation
from polyad.backends.cpu.llvm.machine import host, llvm, lock
from polyad.backends.cpu.python import coff, disk_cache
from polyad.quotas import thread_count

_loaded: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_serial = itertools.count()
# The code of dead libraries, for the next load to unmap. A finalizer can run anywhere, so it must take no lock.
_discarded: list[tuple[Any, Any]] = []

# A session keeps 10 KB of each library that it ever linked, and takes 0.6 ms to make. It goes with its last library.
_LIBRARIES_PER_SESSION = 16


def _files(folder: str) -> Iterator[tuple[str, int, int]]:
    """On Windows a listing has the sizes and dates, and asking for each is slow."""
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():  # It may be in a zip file.
        if entry.name.endswith(".py"):
            yield entry.path, (status := entry.stat()).st_size, status.st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _files(entry.path)


def _source_stamp() -> str:
    """It changes when any of polyad's files does, which the version alone would miss."""
    files = sorted(_files(os.path.dirname(version.__file__)))
    return hashlib.sha256(repr((version.VERSION, files)).encode()).hexdigest()


# Taken now, since the files may change while this process goes on running what it imported.
_SOURCE = _source_stamp()


class Code(NamedTuple):
    """A compiled module, with whatever `notes` its user needs to keep beside it."""

    objects: list[bytes]
    imports: list[str]
    exports: list[str]
    notes: Any = None


@contextlib.contextmanager
def compiling(module: Module) -> Iterator[Callable[..., Code]]:
    """Inside, the module's functions are compiled as they are added. This gives a function of the notes, to finish."""

    def finish(notes: Any = None) -> Code:
        return Code(compilation.finish(), module.imports, [*module.functions, *module.globals], notes)

    with lock, contextlib.closing(Compilation(module, host(), thread_count())) as compilation:
        yield finish


def compiled(module: Module) -> Code:
    with compiling(module) as finish:
        return finish()


class Library:
    """Loaded code, which stays mapped while this object lives."""

    def __init__(self, code: Code, address: Callable[[str], int]) -> None:
        ours = {name: address(name) for name in code.imports if "." in name or name.endswith("_")}
        (self._tracker, self._session), self.notes = _link(code, ours), code.notes
        # Not at exit, when other threads may still be running the code.
        weakref.finalize(self, _discarded.append, (self._tracker, self._session)).atexit = False

    def __getitem__(self, name: str) -> int:
        return int(self._tracker[name])


def _link(code: Code, ours: dict[str, int]) -> tuple[Any, Any]:
    """What gives the address of each export, and what that needs kept alive."""
    if "windows" in host().triple:
        return coff.Image(code.objects, ours), None
    builder = functools.reduce(llvm().JITLibraryBuilder.add_object_img, code.objects, llvm().JITLibraryBuilder())
    builder.add_current_process()
    for name, address in ours.items():
        builder.import_symbol(name, address)
    for name in code.exports:
        builder.export_symbol(name)
    session = _session((number := next(_serial)) // _LIBRARIES_PER_SESSION)
    return builder.link(session, f"polyad{number}"), session


@functools.lru_cache(1)
def _session(number: int) -> Any:
    # JITLink puts a module in one piece of memory. The older linker aborts if its sections land 2 GiB apart.
    return llvm().create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def _unload_discarded() -> None:
    while _discarded:
        tracker, _its_session = _discarded.pop()
        tracker.close()


def keep_forever(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


# Prototypes of our own, since those on `ctypes.pythonapi` are shared with other libraries.
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_pointer(capsule: object) -> int:
    return int(_capsule_pointer(capsule, capsule_name(capsule)))


def load(name: str, generate: Callable[[], Code], address: Callable[[str], int]) -> tuple[Library, bool]:
    """The code that the name stands for, and whether it had to be generated."""
    key = hashlib.sha256(f"{_SOURCE} {host()} {llvm().llvm_version_info}\n{name}".encode()).hexdigest()
    if (library := _loaded.get(key)) is not None:
        return library, False
    if stored := disk_cache.read(key):
        code = Code(*pickle.loads(stored))  # It is trusted exactly as far as the machine code in it.
    else:
        disk_cache.write(key, pickle.dumps(tuple(code := generate())))
    with lock:
        _unload_discarded()
        return _loaded.get(key) or _loaded.setdefault(key, Library(code, address)), not stored
