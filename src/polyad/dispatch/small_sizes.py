"""Regaining fixed code for small sizes that are hot.

A short axis is several times slower once it is symbolic, since nothing is unrolled or kept in registers. So the work
that general code does at each set of small sizes is added up, and when compiling would soon repay itself, those sizes
get code of their own. The work is counted and not timed, so every run of a program does the same.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from polyad.backends.protocol import MOST_SMALL
from polyad.compiler.costs import modest
from polyad.compiler.program_passes.work import work_of
from polyad.core.program import Program
from polyad.dispatch.recent import Recent
from polyad.shapes.polynomial import Dim, Symbol, estimate, substitute

# All in simple instructions. What a call costs by itself, and how much work passes between two looks at the sizes.
_CALL, _BETWEEN_LOOKS = 3000, 5_000_000
# The work that earns a function its first fixed code, for each equation. Each further one takes four times as much.
WORK_PER_EQUATION = 20_000
_MOST_ACCOUNTS = 256


def small_among(sizes: Mapping[Symbol, Dim]) -> dict[Symbol, Dim]:
    return {symbol: size for symbol, size in sizes.items() if isinstance(size, int) and size <= MOST_SMALL}


class Accounts:
    """The work of one piece of general code. Its entry counts `patience` down, and at zero sends small sizes to Python.

    `fixed` are the small sizes that are ints in the program, and symbolic only in the template that it shares.
    """

    def __init__(self, program: Program, fixed: Sequence[int]) -> None:
        self.patience, self._program, self._fixed = np.zeros(1, np.int64), program, fixed
        self._granted, self._totals = 0, Recent[list[float]](_MOST_ACCOUNTS)

    def is_hot(self, sizes: Mapping[Symbol, Dim], earlier: int) -> bool:
        """Count a call, and those that the entry has taken since the last, which probably were like it."""
        if not (small := [*small_among(sizes).values(), *self._fixed]):
            return False
        work = modest(substitute(work_of(self._program), sizes))
        calls, account = 1 + self._granted - int(self.patience[0]), self._totals.get(tuple(small), lambda: [0, 0])
        # Longer axes lose less.
        account[:] = account[0] + 1, account[1] + calls * work * min(4 / max(min(map(estimate, small)), 1), 1) ** 2
        price = WORK_PER_EQUATION * (30 + self._program.weight) * 4**earlier
        is_hot = work > _CALL and account[0] > 1 and account[1] >= price
        self.patience[0] = self._granted = 0 if is_hot else int(_BETWEEN_LOOKS / (work + _CALL))
        return is_hot
