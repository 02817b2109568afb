"""Small factorisations, written out entry by entry.

An entry is an array over the batch, so there are no loops and no branches: the code fuses with what is around
it, and each lane of a vector works on a matrix of its own. The algorithms are LAPACK's, pivots included.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from polyad.core import dtypes
from polyad.core.types import ArrayType
from polyad.core.values import Value
from polyad.linalg.matrices import as_matrix, like, rows
from polyad.primitives.arithmetic import absolute, is_finite, sqrt
from polyad.primitives.complex import conjugate, imag, real, real_part
from polyad.primitives.elementwise import eq, select
from polyad.primitives.formulas import is_complex, number
from polyad.primitives.slicing import Slice, concatenate, stack
from polyad.primitives.support import without
from polyad.primitives.views import full, ints, reshape

Entries = list[list[Value]]


def _entries(a: Value) -> Entries:
    batch, (m, n) = a.shape[:-2], ints(a.shape[-2:])

    def entry(i: int, j: int) -> Value:
        return reshape(Slice((*[0] * len(batch), i, j), (*batch, 1, 1), (1,) * a.ndim)(a), batch)

    return [[entry(i, j) for j in range(n)] for i in range(m)]


def _matrix(entries: Entries) -> Value:
    batch = entries[0][0].shape
    return reshape(stack([x for row in entries for x in row], len(batch)), (*batch, len(entries), len(entries[0])))


def cholesky(a: Value) -> Value:
    x, positive = _entries(a), []
    for j, row in enumerate(x):
        for i in range(j, len(x)):
            x[i][j] = functools.reduce(operator.sub, (x[i][k] * conjugate(row[k]) for k in range(j)), x[i][j])
        positive.append(real_part(row[j]) > 0)
        row[j] = like(sqrt(real_part(row[j])), a)
        for i in range(j + 1, len(x)):
            x[i][j], row[i] = x[i][j] / row[j], full(row[j].type, 0)
    failure = number(complex(math.nan, math.nan) if is_complex(a) else math.nan, a)
    return select(as_matrix(functools.reduce(operator.and_, positive)), _matrix(x), failure)


def substitute(a: Value, b: Value, lower: bool, unit: bool) -> Value:
    """Solve with one triangle of `a`."""
    entries, solved = _entries(a), dict[int, Value]()
    for i in range(len(entries))[:: 1 if lower else -1]:
        rest = functools.reduce(operator.sub, (as_matrix(entries[i][j]) * x for j, x in solved.items()), rows(b, 1, i))
        solved[i] = rest if unit else rest / as_matrix(entries[i][i])
    return concatenate([solved[i] for i in sorted(solved)], b.ndim - 2)


def pivot_size(x: Value) -> Value:
    return absolute(real(x)) + absolute(imag(x)) if is_complex(x) else absolute(x)


def _pivot(column: Sequence[Value], positions: Sequence[Value]) -> Value:
    """The position of the first entry that is largest."""
    sizes = list(map(pivot_size, column))
    largest, found = sizes[0], positions[0]
    for size, position in zip(sizes[1:], positions[1:], strict=True):
        better = size > largest
        largest, found = select(better, size, largest), select(better, position, found)
    return found


def lu(a: Value) -> list[Value]:
    """Each row carries its first position as a last entry, so swapping rows also builds the permutation."""
    m, n = ints(a.shape[-2:])
    positions = [full(ArrayType(a.shape[:-2], dtypes.INT32), i) for i in range(m)]
    x, pivots = [[*row, position] for row, position in zip(_entries(a), positions, strict=True)], []
    for j in range(min(m, n)):
        pivots.append(_pivot([row[j] for row in x[j:]], positions[j:]))
        displaced = x[j]
        for i in range(j + 1, m):
            swap = functools.partial(select, eq(pivots[j], i))
            x[j], x[i] = list(map(swap, x[i], x[j])), list(map(swap, displaced, x[i]))
        divisor = select(eq(x[j][j], 0), 1, x[j][j])
        for row in x[j + 1 :]:
            row[j] = row[j] / divisor
            row[j + 1 : n] = [row[k] - row[j] * x[j][k] for k in range(j + 1, n)]
    return [_matrix([row[:n] for row in x]), stack(pivots, a.ndim - 2), stack([row[n] for row in x], a.ndim - 2)]


def _product(*factors: Value) -> Value:
    """If two of three factors leave the range of floats and the third brings them back, it must come between them."""
    if len(factors) < 3:
        return functools.reduce(operator.mul, factors)
    x, y, z = factors
    pair, limits = x * y, np.finfo(x.dtype)
    return select((pivot_size(pair) >= float(limits.tiny)) & is_finite(pivot_size(pair)), pair * z, x * z * y)


def adjugate(lu: Value) -> Value:
    """`det(U) inv(U) inv(L)`, without dividing, for 2 to 4 rows.

    An entry of the first two has a term for each rising path from its row to its column: the entries of U along that
    path, times the pivots that are not on it.
    """
    x = _entries(lu)
    n = len(x)

    def term(path: Sequence[int]) -> Value:
        value = _product(*(x[i][j] for i, j in itertools.pairwise(path)), *(x[k][k] for k in range(n) if k not in path))
        return value if len(path) % 2 else -value

    def entry(i: int, j: int) -> Value:
        stops = (between for count in range(j - i) for between in itertools.combinations(range(i + 1, j), count))
        return functools.reduce(operator.add, (term((i, *between, j)) for between in stops)) if i < j else term((i,))

    result = []
    for i in range(n):
        row = dict[int, Value]()
        for j in reversed(range(n)):
            later = functools.reduce(operator.add, (y * x[k][j] for k, y in row.items())) if row else None
            row[j] = entry(i, j) if later is None else entry(i, j) - later if j >= i else -later
        result.append([row[j] for j in range(n)])
    return _matrix(result)


def cofactors(a: Value) -> Value:
    """By expanding minors. This is a polynomial, so it has every derivative everywhere."""
    x = _entries(a)

    @functools.cache
    def minor(down: tuple[int, ...], across: tuple[int, ...]) -> Value:
        if len(down) <= 1:
            return x[down[0]][across[0]] if down else full(x[0][0].type, 1)
        terms = [x[down[0]][j] * minor(down[1:], across[:k] + across[k + 1 :]) for k, j in enumerate(across)]
        return functools.reduce(lambda later, term: term - later, reversed(terms))

    others = [(i, without(range(len(x)), [i])) for i in range(len(x))]
    return _matrix([[-minor(p, q) if (i + j) % 2 else minor(p, q) for j, q in others] for i, p in others])
