"""How many threads polyad may keep busy."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from pathlib import Path, PurePosixPath


def quota(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> float:
    """How many cores' time Linux grants this process: the least that its control groups, or those above them, allow."""
    found = [math.inf]
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if "cpu" in controllers.split(",") else ["cpu.max"]
        for folder in (path := PurePosixPath(group.lstrip("/"))), *path.parents:
            with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
                time, period = (
                    int(x) for name in files for x in (root / controllers / folder / name).read_text().split()
                )
                found += [time / period] * (time > 0)
    return min(found)


@functools.cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, quota()))


def thread_count() -> int:
    chosen = os.environ.get("POLYAD_NUM_THREADS")
    if not chosen:
        return usable_cores()
    if not chosen.isdecimal() or int(chosen) < 1:
        raise ValueError(f"POLYAD_NUM_THREADS must be a positive integer, not {chosen!r}")
    return int(chosen)


@functools.cache
def hold_blas_to_the_quota() -> None:
    """BLAS counts the machine's cores. Its threads spin, so with too many the whole process would be throttled."""
    if quota() < math.inf:
        import threadpoolctl

        for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(min(library.num_threads, usable_cores()))
