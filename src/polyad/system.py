"""What Python code must do differently on Windows. For compiled code, see `backends/cpu/runtime/system.py`."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable

if sys.platform != "win32":
    import resource

    NO_FOLLOW = os.O_NOFOLLOW

    def at_fork(**actions: Callable[[], object]) -> None:
        os.register_at_fork(**actions)

    def memory_limits() -> list[int]:
        """Physical memory, and whatever `ulimit` has set."""
        limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        return [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit for limit in limits if limit > 0)]

    def is_private(descriptor: int) -> bool:
        """Whether no other user could have written this open file, short of an administrator."""
        status = os.fstat(descriptor)
        return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)

else:
    import ctypes
    import msvcrt
    from ctypes import byref, c_uint32, c_void_p

    NO_FOLLOW = 0  # Making a symbolic link takes a privilege here.
    _kernel, _security = ctypes.WinDLL("kernel32"), ctypes.WinDLL("advapi32")
    # The system, the administrators, and whoever owns the file.
    _TRUSTED = "S-1-5-18", "S-1-5-32-544", "S-1-3-4"
    # To write, to append, to change the permissions or the owner, and the two generic rights that include those.
    _MAY_CHANGE = 0x2 | 0x4 | 0x40000 | 0x80000 | 0x10000000 | 0x40000000
    _A_FILE, _OWNER_AND_ACCESS, _THIS_PROCESS, _ITS_USER, _DENIES = 1, 0x5, c_void_p(-4), 1, 1

    def at_fork(**actions: Callable[[], object]) -> None:
        """Windows has no fork."""

    def memory_limits() -> list[int]:
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size.
        _kernel.GlobalMemoryStatusEx(status)
        return [status[1]]

    def _account(address: int) -> str:
        """A security identifier, as text."""
        revision, count, *authority = ctypes.string_at(address, 8)
        parts = (c_uint32 * count).from_address(address + 8)
        return "-".join(map(str, ["S", revision, int.from_bytes(authority), *parts]))

    def _writers(access: c_void_p) -> list[str]:
        """Whom a list of permissions lets change the file. Each entry is a kind, a mask of rights and an account."""
        found, entry, position = [], c_void_p(), 0
        while _security.GetAce(access, position, byref(entry)):
            kind, rights = (c_uint32 * 2).from_address(entry.value)
            if kind & 0xFF != _DENIES and rights & _MAY_CHANGE:
                found.append(_account(entry.value + 8))
            position += 1
        return found

    def is_private(descriptor: int) -> bool:
        user, owner, access, whole = (c_void_p * 32)(), c_void_p(), c_void_p(), c_void_p()
        file, wanted = c_void_p(msvcrt.get_osfhandle(descriptor)), (byref(owner), None, byref(access), None)
        if not _security.GetTokenInformation(_THIS_PROCESS, _ITS_USER, user, ctypes.sizeof(user), byref(c_uint32())):
            return False
        if _security.GetSecurityInfo(file, _A_FILE, _OWNER_AND_ACCESS, *wanted, byref(whole)):
            return False
        try:  # With no list, anyone may do anything.
            return bool(owner and access) and {_account(owner.value), *_writers(access)} <= {
                _account(user[0]),
                *_TRUSTED,
            }
        finally:
            _kernel.LocalFree(whole)
