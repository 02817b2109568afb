"""What is provable about polynomials. "No" means only that no proof was found.

To prove `a*x + b >= 0`, replace the highest-ranking atom `x` by a lower bound if `a` is non-negative, or by
an upper bound if it is non-positive, and go on until a number is left. Bounds may be symbolic, so this sees
that `i*m + j < n*m` for `i < n` and `j < m`, which intervals cannot.
"""

from __future__ import annotations

import functools

from polyad.shapes.polynomial import Dim, Polynomial, split_multiples

# Each atom can double the search, so give up on expressions far larger than any real size or index.
_MOST_STEPS = 200


def nonnegative(dim: Dim) -> bool:
    return _proved(dim) if isinstance(dim, Polynomial) else dim >= 0


def in_range(dim: Dim, stop: Dim) -> bool:
    return nonnegative(dim) and nonnegative(stop - 1 - dim)


@functools.lru_cache(1 << 13)
def _proved(goal: Polynomial) -> bool:
    steps = 0

    def prove(dim: Dim) -> bool:
        nonlocal steps
        if not isinstance(dim, Polynomial):
            return dim >= 0
        if (steps := steps + 1) > _MOST_STEPS:
            return False
        atom = max(dim.atoms, key=lambda atom: (atom.rank, atom.key))
        slope, rest = split_multiples(dim, atom)
        bounds = atom.lower_bounds() if prove(slope) else atom.upper_bounds() if prove(-slope) else []
        # An integer above -1 is non-negative, which gains `denominator - 1`.
        if any(prove(slope * bound + (rest + 1) * denominator - 1) for bound, denominator in bounds):
            return True
        cases = atom.cases()
        return bool(cases) and all(prove(slope * case + rest) for case in cases)

    return prove(goal)
