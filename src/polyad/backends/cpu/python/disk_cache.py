"""Object code kept between processes. The cache is disposable: any trouble with it costs a recompile.

An entry is a checksum and the code. It appears by a rename, so readers see all of it or nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from polyad import system

MOST_BYTES = 256 << 20
_DIGEST_BYTES = 32
# What the smallest file takes on disk.
_BLOCK_BYTES = 4096


def directory() -> Path | None:
    """Where the cache is, or None if it is turned off."""
    chosen = os.environ.get("POLYAD_CACHE_DIR")
    if chosen is not None:
        return Path(chosen) if chosen else None
    import platformdirs

    with contextlib.suppress(OSError, RuntimeError):  # The user may have no home.
        if (folder := platformdirs.user_cache_path("polyad")).is_absolute():
            return folder
    return None


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    if (folder := directory()) is None:
        return None
    try:
        with open(path := folder / f"{key}.code", "rb") as file:
            # Anyone can compute a checksum, so code runs only from a file that no other user could have written.
            stored = file.read() if system.is_private(file.fileno()) else b""
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # What is in use is trimmed last.
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    if (folder := directory()) is None:
        return
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stored = _checksum(key, code) + code
        # It has an entry's suffix, so that it is trimmed in time even if this process is killed.
        descriptor, draft = tempfile.mkstemp(dir=folder, suffix=".code")
        try:
            with open(descriptor, "wb") as file:
                file.write(stored)
            os.replace(draft, folder / f"{key}.code")
        finally:
            Path(draft).unlink(missing_ok=True)
        _count(folder, _blocks(len(stored)))


def _blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES)


def _count(folder: Path, blocks: int) -> None:
    """Listing a full cache is slow, so trimming leaves room, and a tally shows when that is used up.

    The tally has a byte for each block written. Appending to it needs no lock between processes.
    """
    room = MOST_BYTES // 16
    descriptor = os.open(folder / "tally", os.O_WRONLY | os.O_APPEND | os.O_CREAT | system.NO_FOLLOW, 0o600)
    with open(descriptor, "ab", buffering=0) as tally:
        tally.write(bytes(blocks))
        if tally.tell() * _BLOCK_BYTES > room:
            tally.truncate(0)
            trim(folder, MOST_BYTES - room)


def entries(folder: Path) -> dict[Path, os.stat_result]:
    found = {}
    for path in folder.glob("*.code"):
        with contextlib.suppress(OSError):  # Another process may be trimming.
            found[path] = path.stat()
    return found


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the entries that were used longest ago, until the rest fit."""
    for path, status in sorted(entries(folder).items(), key=lambda entry: -entry[1].st_mtime_ns):
        most_bytes -= _blocks(status.st_size) * _BLOCK_BYTES
        if most_bytes < 0:
            with contextlib.suppress(OSError):
                path.unlink()
