"""How many threads polyad may keep busy."""

from __future__ import annotations

import os


def thread_count() -> int:
    chosen = os.environ.get("POLYAD_NUM_THREADS")
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise ValueError(f"POLYAD_NUM_THREADS must be a positive integer, not {chosen!r}")
    return int(chosen)
