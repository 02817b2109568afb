"""Flat lists of operands and results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def chop(items: Sequence[Any], *counts: int) -> list[list[Any]]:
    """Consecutive pieces of the given lengths, and then the rest."""
    pieces, start = [], 0
    for count in counts:
        pieces.append(list(items[start : start + count]))
        start += count
    return [*pieces, list(items[start:])]


def opposite(flags: Sequence[bool]) -> list[bool]:
    return [not flag for flag in flags]
