"""Matrices with a pattern. Those that are made from vectors take a stack of them too."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.size import as_dim, as_size
from polyad.core.types import same_size
from polyad.diagnostics.tracebacks import boundary
from polyad.lax.operands import promoted
from polyad.numpy.arguments import check_choice, require_at_least
from polyad.primitives.slicing import Embed, concatenate
from polyad.shapes.atoms import floordiv, maximum, minimum
from polyad.shapes.errors import ShapeError


def _grid(rows: Any, columns: Any) -> tuple[Array, Array]:
    return pnp.arange(rows)[:, None], pnp.arange(columns)


def _joined(*parts: Array) -> Array:
    batch = pnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return pnp.concatenate([pnp.broadcast_to(part, (*batch, part.shape[-1])) for part in parts], -1)


def _picked(entries: Array, positions: Array) -> Array:
    """Zero where a position is out of range."""
    return pnp.take(entries, pnp.where(positions < 0, entries.shape[-1], positions), -1, mode="fill", fill_value=0)


@boundary
def block_diag(*arrs: Any) -> Array:
    """The arrays along a diagonal, with zeros elsewhere. A vector counts as a row."""
    blocks = promoted(*map(pnp.atleast_2d, arrs or [pnp.zeros(0)]))
    if any(block.ndim > 2 for block in blocks):
        raise ShapeError(f"block_diag takes at most two axes, but got {', '.join(str(x.type) for x in blocks)}")
    widths = [block.shape[1] for block in blocks]
    bands = [Embed((0, sum(widths[:k])), (x.shape[0], sum(widths)), (1, 1))(x) for k, x in enumerate(blocks)]
    return Array(concatenate(bands, 0))


@boundary
def toeplitz(c: Any, r: Any = None) -> Array:
    """Constant diagonals, with first column `c` and first row `r`, by default its conjugate. `r[0]` is not read."""
    column = pnp.atleast_1d(c)
    row = pnp.conj(column) if r is None else pnp.atleast_1d(r)
    i, j = _grid(column.shape[-1], row.shape[-1])
    return _picked(_joined(column, row), pnp.where(i >= j, i - j, j - i + column.shape[-1]))


@boundary
def hankel(c: Any, r: Any = None) -> Array:
    """Constant antidiagonals, with first column `c` and last row `r`, by default zeros. `r[0]` is not read."""
    column = pnp.atleast_1d(c)
    row = pnp.zeros_like(column) if r is None else pnp.atleast_1d(r)
    i, j = _grid(column.shape[-1], row.shape[-1])
    return _picked(_joined(column, row[..., 1:]), i + j)


@boundary
def circulant(c: Any) -> Array:
    """Each column is the one before it rolled down, and the first is `c`."""
    column = pnp.atleast_1d(c)
    i, j = _grid(column.shape[-1], column.shape[-1])
    return _picked(column, pnp.where(i >= j, i - j, i - j + column.shape[-1]))


@boundary
def convolution_matrix(a: Any, n: Any, mode: str = "full") -> Array:
    """The matrix that takes a vector of `n` entries to its convolution with `a`."""
    check_choice("convolution_matrix", "mode", mode, ("full", "same", "valid"))
    kernel = pnp.atleast_1d(a)
    sizes = as_value(kernel).shape[-1], as_dim(n)
    short, long = minimum(*sizes), maximum(*sizes)
    for size in sizes:
        require_at_least(size, 1, "convolution_matrix needs a kernel and a signal that are not empty")
    cut = {"full": 0, "same": short - 1, "valid": 2 * short - 2}[mode]
    i, j = _grid(as_size(long + short - 1 - cut), n)
    return _picked(kernel, i - j + as_size(floordiv(cut, 2)))


def _first_row_and_below(row: Array, below: Array) -> Array:
    i, j = _grid(row.shape[-1], row.shape[-1])
    return pnp.where(i < 1, row[..., None, :], pnp.where(i == j + 1, below[..., None, :], 0))


@boundary
def companion(a: Any) -> Array:
    """The matrix whose eigenvalues are the roots of a polynomial. The highest coefficient comes first."""
    coefficients = pnp.atleast_1d(a)
    require_at_least(as_value(coefficients).shape[-1], 2, "companion needs at least two coefficients")
    row = -coefficients[..., 1:] / coefficients[..., :1]
    return _first_row_and_below(row, pnp.ones_like(row))


@boundary
def leslie(f: Any, s: Any) -> Array:
    """Fecundities `f` in the first row, and rates of survival `s` below the diagonal."""
    row, below = pnp.atleast_1d(f), pnp.atleast_1d(s)
    if not same_size(as_value(row).shape[-1], as_value(below).shape[-1] + 1):
        raise ShapeError(f"leslie takes n fecundities and n - 1 rates, but got shapes {row.shape} and {below.shape}")
    return _first_row_and_below(row, _joined(below, pnp.zeros_like(row[..., :1])))


@boundary
def fiedler(a: Any) -> Array:
    """The distance between each two entries."""
    x = pnp.atleast_1d(a)
    return pnp.abs(x[..., None] - x[..., None, :])


@boundary
def hilbert(n: Any) -> Array:
    """The matrix of `1 / (i + j + 1)`."""
    i, j = _grid(n, n)
    return 1 / (i + j + 1)


@boundary
def helmert(n: Any, full: bool = False) -> Array:
    """Orthonormal contrasts: each row sets an entry against those before it. With `full`, a constant row is first."""
    i, j = _grid(n, n)
    rows = pnp.where((j < i) | (i < 1), 1, pnp.where(i == j, -i, 0)) / pnp.sqrt(pnp.where(i < 1, n, i * (i + 1)))
    return rows if full else rows[1:]


@boundary
def dft(n: Any, scale: str | None = None, *, dtype: Any = None) -> Array:
    """The matrix of the discrete Fourier transform, divided by "sqrtn" or "n" if that is the `scale`."""
    check_choice("dft", "scale", scale, (None, "sqrtn", "n"))
    precision = dtypes.default("c") if dtype is None else dtypes.canonical(dtype)
    if precision.kind != "c":
        raise ValueError(f"the matrix of dft is complex, so its dtype cannot be {precision}")
    (i, j), size = _grid(n, n), pnp.asarray(n, float)
    entries = pnp.exp(-2j * math.pi * (i * j % n / size))
    return pnp.astype(entries / {None: 1, "n": size, "sqrtn": pnp.sqrt(size)}[scale], precision)


@boundary
def hadamard(n: int, dtype: Any = int) -> Array:
    """Orthogonal rows of 1 and -1, by Sylvester's construction. `n` is a constant power of two."""
    if (size := operator.index(n)) < 1 or size & size - 1:
        raise ValueError(f"the size of a Hadamard matrix is a power of two, not {size}")
    i, j = _grid(size, size)
    return pnp.astype(pnp.where(pnp.bitwise_count(i & j) % 2, -1, 1), dtype)


@boundary
def pascal(n: int, kind: str | None = None) -> Array:
    """Binomial coefficients, as floats. The kinds are "symmetric", "lower" and "upper". `n` is a constant."""
    check_choice("pascal", "kind", kind, (None, "symmetric", "lower", "upper"))
    symmetric, sides = kind in (None, "symmetric"), range(operator.index(n))
    table = np.array([math.comb(i + j * symmetric, j) for i in sides for j in sides], float).reshape(n, n)
    return pnp.asarray(table.T if kind == "upper" else table)
