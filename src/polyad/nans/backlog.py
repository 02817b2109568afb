"""Marking, put off until a report needs it. Most NaNs are discarded first, and the work that they owe dies with them.

What is still owed is done in the order in which it arose, so events are numbered as if nothing had been put off.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence

from polyad.core.values import Concrete
from polyad.nans.marks import has_nan

# Each link holds its operands, so a NaN that stays in a program's state must not make a chain without end.
_LONGEST_CHAIN = 64

Work = Callable[[list[Concrete]], Sequence[Concrete]]


class _Debt:
    """`work` takes the operands, with their marks, to the results with theirs."""

    def __init__(self, work: Work, operands: Sequence[Concrete]) -> None:
        self.owed: tuple[Work, Sequence[Concrete]] | None = work, operands
        self.results: Sequence[Concrete] = ()
        self.chain: int = 1 + max((x.debt.chain for x in operands if type(x) is Suspect), default=0)

    def paid(self) -> Sequence[Concrete]:
        if owed := self.owed:
            work, operands = owed
            self.results = work([x.debt.paid()[x.position] if type(x) is Suspect else x for x in operands])
            self.owed, self.chain = None, 0
        return self.results


class Suspect(Concrete):
    """Numbers with a NaN among them, whose marks may not have been worked out."""

    __slots__ = ("__weakref__", "debt", "position")

    def __init__(self, value: Concrete, debt: _Debt, position: int) -> None:
        super().__init__(value.data, value.weak)
        self.debt, self.position = debt, position


class _Backlog(threading.local):
    def __init__(self) -> None:
        self.debts = weakref.WeakValueDictionary[int, _Debt]()


_backlog, _numbers = _Backlog(), itertools.count()


def _catch_up() -> None:
    for number in sorted(_backlog.debts):
        if debt := _backlog.debts.get(number):
            debt.paid()
            del _backlog.debts[number]


def put_off(work: Work, operands: Sequence[Concrete], results: Sequence[Concrete]) -> list[Concrete]:
    debt = _backlog.debts[next(_numbers)] = _Debt(work, operands)
    if debt.chain > _LONGEST_CHAIN:
        _catch_up()
    return [Suspect(x, debt, position) if has_nan(x) else x for position, x in enumerate(results)]


def with_marks(value: Suspect) -> Concrete:
    _catch_up()
    return value.debt.paid()[value.position]
