"""From a module to addresses in this process.

Machine code is keyed by the module's text, so equal programs share it, in memory and on disk. An imported name
with a dot in it is one of ours, and any other is looked for in the process.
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
from polyad.backends.cpu.llvm.machine import host, llvm, lock, object_code
from polyad.backends.cpu.python import disk_cache
from polyad.version import VERSION

_loaded: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_serial = itertools.count()
# The code of dead libraries, for the next load to unmap. A finalizer can run anywhere, so it must take no lock.
_discarded: list[tuple[Any, Any]] = []

# A session keeps 10 KB of each library that it ever linked, and takes 0.6 ms to make. It goes with its last library.
_LIBRARIES_PER_SESSION = 16


class Library:
    """Loaded code, which stays mapped while this object lives."""

    def __init__(self, module: Module, code: bytes, address: Callable[[str], int]) -> None:
        builder = llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in module.imports:
            if "." in name:
                builder.import_symbol(name, address(name))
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


def load(module: Module, address: Callable[[str], int]) -> tuple[Library, bool]:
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
            code = object_code(text, host())
            disk_cache.write(key, code)
        library = _loaded[key] = Library(module, code, address)
        return library, generated
