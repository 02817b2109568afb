"""What a trace took from outside, for `dispatch.surroundings` to know what later changes would make it stale."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Loan(NamedTuple):
    """A copy that was taken of the user's array, with weak references to that and to the `whole` that it views."""

    copy: Any
    source: weakref.ref[Any]
    whole: weakref.ref[Any]

    @property
    def lender(self) -> Any:
        """None if the array was a temporary, which NumPy had computed."""
        source = self.source()
        return self.whole() if source is None else source


@dataclass
class Ledger:
    loans: list[Loan] = field(default_factory=list)
    callbacks: list[Any] = field(default_factory=list)
    opened: set[type] = field(default_factory=set)  # The classes of objects that were taken apart.
    has_numpy_results: bool = False


class _Ledgers(threading.local):
    open: tuple[Ledger, ...] = ()


ledgers = _Ledgers()


@contextlib.contextmanager
def recording_loans() -> Iterator[Ledger]:
    outer, ledgers.open = ledgers.open, (*ledgers.open, ledger := Ledger())
    try:
        yield ledger
    finally:
        ledgers.open = outer


def record_loan(copy: Any, source: Any) -> None:
    for ledger in ledgers.open:
        if isinstance(source, np.generic):
            ledger.has_numpy_results = True
        else:
            whole = source.base if type(source.base) is np.ndarray else source
            ledger.loans.append(Loan(copy, weakref.ref(source), weakref.ref(whole)))
