"""Object code kept between processes. The cache is disposable: any trouble with it costs a recompile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

MOST_BYTES = 256 << 20
_DIGEST_BYTES = 32


def directory() -> Path | None:
    """Where the cache is, or None if it is turned off."""
    chosen = os.environ.get("POLYAD_CACHE_DIR")
    if chosen is None:
        import platformdirs

        return platformdirs.user_cache_path("polyad")
    return Path(chosen) if chosen else None


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    if (folder := directory()) is None:
        return None
    try:
        stored = (folder / f"{key}.code").read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    if (folder := directory()) is None:
        return
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".code", delete=False) as file:
            file.write(_checksum(key, code) + code)
        os.replace(file.name, folder / f"{key}.code")
        if key.startswith("0"):  # One write in sixteen pays for listing the folder.
            trim(folder, MOST_BYTES)


def entries(folder: Path) -> list[Path]:
    return list(folder.glob("*.code"))


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the oldest entries until the rest fit."""
    found = [(path.stat(), path) for path in entries(folder)]
    for status, path in sorted(found, key=lambda entry: -entry[0].st_mtime):
        most_bytes -= status.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
