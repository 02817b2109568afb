"""Guard pages and canaries round the buffers of compiled code, so that a stray access kills the process.

Each block has pages of its own, between two that may not be touched. It lies hard against the one or the other, and
the rest is filled with a canary. That is also NaN, so reading what was never written shows.
"""

import ctypes
import functools
import mmap
from unittest import mock

import numpy as np

from polyad.backends.cpu.llvm.operands import I32, I64, PTR, U8
from polyad.backends.cpu.python import libraries, linker
from polyad.backends.cpu.runtime import memory

PAGE, CANARY = mmap.PAGESIZE, 0xFF
_MOST_BYTES = 1 << 32
# A block's address leads to its capacity, which lies in a page of its own before the lower guard.
_LOWER, _FENCES = 2 * PAGE, 3 * PAGE


def _rounded(size):
    return (size + PAGE) & -PAGE


def _first_page(function, block):
    return (block.to(I64) - _LOWER & -PAGE).to(PTR)


def _define_obtain(module, at_end):
    function = module.function("obtain", PTR, [I64])
    (size,) = function.parameters
    number = lambda value, type=I32: function.operand(value, type)
    with function.when(size > _MOST_BYTES):
        function.give(0)
    room, usable = _rounded(size), number(mmap.PROT_READ | mmap.PROT_WRITE)
    flags = number(mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    first = function.call("mmap", PTR, number(0, PTR), room + _FENCES, number(0), flags, number(-1), number(0, I64))
    with function.when(first.to(I64).eq(-1)):
        function.give(0)
    function.call("mprotect", I32, first, number(PAGE, I64), usable)
    function.call("mprotect", I32, first.offset(_LOWER), room, usable)
    function.call("memset", PTR, first.offset(_LOWER), number(CANARY), room)
    function.store(first, size)
    # It starts within the first page, so that its address leads here.
    function.give(first.offset(_LOWER + (room - size) % PAGE * at_end))


def _capacity(function, block):
    return function.load(I64, _first_page(function, block))


def _free(function, block):
    first, size = _first_page(function, block), _capacity(function, block)
    start = block.to(I64) - first.to(I64)
    for low, high in (_LOWER, start), (start + size, _rounded(size) + _LOWER):
        with function.loop(low, high) as position:
            changed = function.load(U8, first.offset(position)).ne(CANARY)
            with function.when(changed):
                function.run("abort")
    function.call("munmap", I32, first, _rounded(size) + _FENCES)


def install(at_end):
    """For the rest of this process, which must not have compiled anything yet."""
    assert not libraries._memory.cache_info().currsize
    obtain = functools.partial(_define_obtain, at_end=at_end)
    mock.patch.multiple(memory, _define_obtain=obtain, _capacity=_capacity, _free=_free, _LEAST_KEPT=2**62).start()
    linker._SOURCE += f" fenced {at_end}"  # This allocator must not be taken for the real one in the cache.
    Fences.at_end = at_end


class Fences:
    at_end = None


def fenced(array):
    """A read-only copy between guard pages, if `install` was called."""
    if Fences.at_end is None:
        return array
    room = -(-array.nbytes // PAGE) * PAGE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    start = PAGE + (room - array.nbytes) * Fences.at_end
    pages[:] = CANARY
    copy = pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    protect = lambda offset, size, rights: ctypes.CDLL(None).mprotect(
        ctypes.c_void_p(pages.ctypes.data + offset), ctypes.c_size_t(size), rights
    )
    assert not protect(0, len(pages), 0) and not protect(PAGE, room, mmap.PROT_READ)
    return copy
