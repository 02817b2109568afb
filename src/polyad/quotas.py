"""How much of the machine this process may use."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from polyad.system import memory_limits

GROUPS, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _limits(controller: str, old: Sequence[str], new: str, groups: Path, root: Path) -> Iterator[list[int]]:
    """The numbers in some files of this process's control groups and those above them, in Linux's old or new layout."""
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        files = old if controller in controllers.split(",") else [new]
        for folder in (path := PurePosixPath(group.lstrip("/"))), *path.parents:
            with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
                yield [int(x) for name in files for x in (root / controllers / folder / name).read_text().split()]


def cpu_quota(groups: Path = GROUPS, root: Path = ROOT) -> float:
    """How many cores' time Linux grants."""
    limits = _limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cpu.max", groups, root)
    return min((time / period for time, period in limits if time > 0), default=math.inf)


@functools.cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def thread_count() -> int:
    chosen = os.environ.get("POLYAD_NUM_THREADS")
    if not chosen:
        return usable_cores()
    if not chosen.isdecimal() or int(chosen) < 1:
        raise ValueError(f"POLYAD_NUM_THREADS must be a positive integer, not {chosen!r}")
    return int(chosen)


@functools.cache
def usable_memory(groups: Path = GROUPS, root: Path = ROOT) -> int:
    """In bytes: the least of physical memory, the control groups' limits and `ulimit`."""
    found = [limit for (limit,) in _limits("memory", ["memory.limit_in_bytes"], "memory.max", groups, root)]
    return min(*found, *memory_limits(), 1 << 62)


@functools.cache
def hold_blas_to_the_quota() -> None:
    """BLAS counts the machine's cores. Its threads spin, so with too many the whole process would be throttled."""
    if cpu_quota() < math.inf:
        import threadpoolctl

        for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(min(library.num_threads, usable_cores()))
