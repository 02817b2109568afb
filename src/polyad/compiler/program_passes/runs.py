"""Finding the stretches of a sequence that repeat back to back, as the trips of a Python loop do."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

# A period is guessed from the places where this many items occur again, and only so many guesses are tried.
_PROBE, _MOST_GUESSES = 4, 64
_LONGEST_PERIOD = 20_000


class Run(NamedTuple):
    """From `start` to `stop`, each item equals the one a `period` before. There are at least two whole periods."""

    start: int
    stop: int
    period: int


def runs(items: Iterable[Hashable], least: int) -> Iterator[Run]:
    """Runs that do not overlap, in each of which at least so many items repeat. They are taken greedily."""
    codes: dict[Hashable, str] = {}
    text = "".join([codes.get(item) or codes.setdefault(item, chr(len(codes) + 1)) for item in items])
    done = position = 0
    while position + least < len(text):
        found = [_run_at(text, done, position, period) for period in _periods(text, position)]
        whole = (run for run in found if run.stop - run.start >= max(2 * run.period, run.period + least))
        if best := max(whole, key=lambda run: run.stop - run.start - run.period, default=None):
            yield best
            done = position = best.stop
        else:
            position += max(least // 2, 1)


def _periods(text: str, position: int) -> Iterator[int]:
    probe, place = text[position : position + _PROBE], position
    for _ in range(_MOST_GUESSES):
        if (place := text.find(probe, place + 1, position + _LONGEST_PERIOD)) < 0:
            return
        yield place - position


def _run_at(text: str, first: int, position: int, period: int) -> Run:
    """The longest run with this period around a position. It starts no earlier than `first`."""
    start, stop, step = position, position + period, 1
    while start > first and text[start - 1] == text[start - 1 + period]:
        start -= 1
    while step:  # The step doubles after a match and halves after a mismatch.
        if text.startswith(text[stop - period : stop - period + step], stop):
            stop, step = stop + step, 2 * step
        else:
            step //= 2
    return Run(start, stop, period)
