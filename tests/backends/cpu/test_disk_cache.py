"""The disk cache is private, bounded and checked, and whatever is wrong with it costs only a recompile."""

import dataclasses
import errno
import itertools
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import polyad as pa
from polyad.backends.cpu.python import disk_cache, linker

_factors = itertools.count(7_000_001)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    pa.jit(lambda x: x + 1)(np.ones(3))  # The code that all programs share is now loaded.
    monkeypatch.setenv("POLYAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(folder):
    """Runs a program of this test's own, as a new process would, and says whether it had to be compiled."""
    factor = next(_factors)

    def run():
        linker._loaded.clear()
        f = pa.jit(lambda x: x * factor, shapes="static")
        assert f(np.arange(3.0)).tolist() == [0, factor, 2 * factor]
        return f.stats().compiles == 1

    return run


def test_code_is_found_again_and_only_by_its_owner(folder, compiles):
    assert [compiles(), compiles()] == [True, False]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [folder, *folder.iterdir()]} == {0}


def test_code_that_another_user_could_have_written_is_not_run(folder, compiles, monkeypatch):
    compiles()
    (entry,) = disk_cache.entries(folder)
    for mode in 0o620, 0o602:
        entry.chmod(mode)
        assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert compiles()


@pytest.mark.parametrize("changed", ["version", "cpu", "features"])
def test_the_key_has_the_version_and_the_cpu(compiles, monkeypatch, changed):
    compiles()
    host = linker.host()
    if changed == "version":
        monkeypatch.setattr(linker, "_SOURCE", "another")
    else:
        other = {
            "cpu": "x86-64" if "x86" in host.triple else "cortex-a35",
            "features": host.features.partition(",")[2],
        }[changed]
        monkeypatch.setattr(linker, "host", lambda: dataclasses.replace(host, **{changed: other}))
    assert [compiles(), compiles()] == [True, False]


DAMAGE = {
    "empty": lambda stored: b"",
    "only a checksum": lambda stored: stored[:32],
    "truncated": lambda stored: stored[:-1],
    "longer": lambda stored: stored + b"\0",
    "zeroed": lambda stored: bytes(len(stored)),
    "one bit": lambda stored: stored[:200] + bytes([stored[200] ^ 1]) + stored[201:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(folder, compiles, damage):
    compiles()
    (entry,) = disk_cache.entries(folder)
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_an_entry_under_another_name_is_not_believed(folder):
    disk_cache.write("a", b"code")
    (folder / "a.code").rename(folder / "b.code")
    assert disk_cache.read("b") is None


def test_a_file_where_the_folder_should_be_and_the_reverse(folder, compiles):
    folder.touch()
    assert [compiles(), compiles()] == [True, True]
    folder.unlink()
    compiles()
    (entry,) = disk_cache.entries(folder)
    entry.unlink()
    entry.mkdir()
    assert [compiles(), compiles()] == [True, True]
    disk_cache.trim(folder, -1)
    assert list(disk_cache.entries(folder)) == [entry]


def test_a_read_only_cache_is_still_read(folder, compiles, monkeypatch):
    compiles()

    def refuse(*_, **__):  # Permissions would not stop root.
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    with monkeypatch.context() as patched:
        for name in "open", "utime", "mkdir", "replace", "unlink":
            patched.setattr(os, name, refuse)
        assert not compiles()
        patched.setattr(linker, "_SOURCE", "another")
        assert [compiles(), compiles()] == [True, True]


def test_a_full_disk_is_left_with_no_part_of_an_entry(folder, compiles):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        found = [compiles(), compiles()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == [True, True] and not disk_cache.entries(folder)
    assert [compiles(), compiles()] == [True, False]


def test_writers_readers_and_trimmers_at_once(folder, monkeypatch):
    """No lock is involved, so threads meet as processes would."""
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 1 << 18)
    versions = [bytes([k]) * (10_000 * (k + 1)) for k in range(4)]

    def work(code):
        found = []
        for key in "abcdefgh" * 10:
            disk_cache.write(key, code)
            found.append(disk_cache.read(key))
        return found

    with ThreadPoolExecutor(4) as threads:
        found = set(itertools.chain(*threads.map(work, versions)))
    assert set() < found - {None} <= set(versions)
    assert {path.stem for path in disk_cache.entries(folder)} <= set("abcdefgh")


def test_the_cache_stays_within_its_bound_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 1 << 18)
    disk_cache.write("used", b"code")
    for age, size in enumerate([100, 5000, 40_000, 100] * 25):
        disk_cache.write(f"k{age}", bytes(size))
        os.utime(folder / f"k{age}.code", (age, age))
        assert disk_cache.read("used") == b"code"
        assert sum(status.st_size for status in disk_cache.entries(folder).values()) <= 1 << 18
    assert disk_cache.read("k0") is None and disk_cache.read("k98") == bytes(40_000)


def test_the_cache_can_be_turned_off(folder, compiles, monkeypatch):
    monkeypatch.setenv("POLYAD_CACHE_DIR", "")
    monkeypatch.chdir(folder.parent)
    assert [compiles(), compiles()] == [True, True] and not list(Path().iterdir())


def test_a_user_with_no_home_has_no_cache(folder, compiles, monkeypatch):
    import pwd

    for name in "POLYAD_CACHE_DIR", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(folder.parent)
    assert [compiles(), compiles()] == [True, True] and not list(Path().iterdir())
