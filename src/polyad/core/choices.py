"""Dicts whose order is known only at run time, as when the branches of a `cond` write their keys in different orders.

Python must be given some order. So the function is traced again with the others, and has to compute the same.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from polyad.diagnostics.lines import current_line

T = TypeVar("T")
Orders: TypeAlias = tuple[Any, ...]  # The keys of each dict in a tree.


class Choices:
    """The places where one function meets such a dict, and which order each gives in this run of it."""

    def __init__(self) -> None:
        self.places: list[str] = []
        self._ranks: dict[Orders, int] = {}  # So that a place can pass on the choice of the one before it.
        self._count = self._most = self._option = self._mask = self._bits = 0

    def choose(self, who: str, options: Mapping[Orders, T]) -> T:
        ranked = sorted(options, key=lambda order: self._ranks.setdefault(order, len(self._ranks)))
        option = min(self._option, len(options) - 1) if self._count & self._mask == self._bits else 0
        self._count, self._most = self._count + 1, max(self._most, len(options))
        self.places.append(f"{who} at {current_line()} gives them as {' or '.join(str(list(o)) for o in ranked)}")
        return options[ranked[option]]

    def other_runs(self) -> Iterator[None]:
        """All places change together, and then by each bit of their number, so that any two also change apart."""
        masks = [1 << bit for bit in range((self._count - 1).bit_length())]
        groups = [(0, 0), *((mask, bits) for mask in masks for bits in (0, mask))]
        for option, (mask, bits) in itertools.product(range(1, self._most), groups):
            self._count, self._option, self._mask, self._bits = 0, option, mask, bits
            yield

    def error(self) -> TypeError:
        return TypeError(
            "the function depends on the order of a dict's keys, which is known only at run time: "
            f"{'; '.join(list(dict.fromkeys(self.places))[:3])}. Write them in one order."
        )
