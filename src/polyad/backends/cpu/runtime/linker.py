"""From a module to addresses in this process.

Machine code is keyed by the module's text, so equal programs share it, in memory and on disk. Code that
many programs call (vector maths, the allocator, the thread pool) is compiled once, apart from them, and
found by name through the providers registered here.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import itertools
import weakref
from collections.abc import Callable
from typing import Any

from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.machine import host, llvm, lock
from polyad.backends.cpu.runtime import disk_cache
from polyad.version import VERSION

_providers: dict[str, Callable[[str], int]] = {}
_loaded: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_serial = itertools.count()
# The code of dead libraries, for the next load to unmap. A finalizer can run anywhere, so it must take no lock.
_discarded: list[tuple[Any, Any]] = []

# A session keeps 10 KB of each library that it ever linked, and takes 0.6 ms to make. It goes with its last library.
_LIBRARIES_PER_SESSION = 16


def provides(prefix: str) -> Callable[[Callable[[str], int]], Callable[[str], int]]:
    """Register the function that gives the address of each imported name `prefix.rest`, from `rest`."""

    def register(provider: Callable[[str], int]) -> Callable[[str], int]:
        _providers[prefix] = provider
        return provider

    return register


class Library:
    """Loaded code, which stays mapped while this object lives."""

    def __init__(self, module: Module, code: bytes) -> None:
        builder = llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in module.imports:
            prefix, _, rest = name.partition(".")
            if rest:
                builder.import_symbol(name, _providers[prefix](rest))
        for name in [*module.functions, *module.globals]:
            builder.export_symbol(name)
        number = next(_serial)
        self._session = _session(number // _LIBRARIES_PER_SESSION)
        self._tracker = builder.link(self._session, f"polyad{number}")
        # Not at exit, when other threads may still be running the code.
        weakref.finalize(self, _discarded.append, (self._tracker, self._session)).atexit = False

    def __getitem__(self, name: str) -> int:
        return int(self._tracker[name])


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


def load(module: Module) -> tuple[Library, bool]:
    """The module's code, and whether it had to be generated."""
    text = str(module)
    key = hashlib.sha256(f"{VERSION} {host()} {llvm().llvm_version_info}\n{text}".encode()).hexdigest()
    with lock:
        _unload_discarded()
        if (library := _loaded.get(key)) is not None:
            return library, False
        code = disk_cache.read(key)
        generated = code is None
        if code is None:
            code = host().object_code(text)
            disk_cache.write(key, code)
        library = _loaded[key] = Library(module, code)
        return library, generated


def load_forever(module: Module) -> Library:
    library, _ = load(module)
    # Arrays and worker threads need this code until the process ends, so it must outlast the interpreter.
    keep_forever(library)
    return library
