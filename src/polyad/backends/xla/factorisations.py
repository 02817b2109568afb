"""Factorisations and solves of padded matrices.

The padding becomes a second block on the diagonal, which is chosen so that the library leaves it alone:

| Routines | Block | Why the corner of the result is right |
| --- | --- | --- |
| Cholesky, solves | The identity | It is its own factor and its own inverse. |
| LU, QR, Hessenberg, tridiagonal | Zero | A zero is never a better pivot, and reflectors have zeros there too. |
| `eig`, `schur` | Zero | LAPACK begins by setting aside zero rows at the end. |
| `eigh` | A multiple of the identity | Its eigenvalue is above the others, and so comes last. |
| `svd` | Zero | Its values come last. The vectors of the matrix's own zeros may stray, and QR brings them back. |
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyad.backends.xla.algorithms import lowered
from polyad.backends.xla.builder import Builder, Op, Type
from polyad.backends.xla.fields import Fields
from polyad.backends.xla.libraries import LIBRARIES, Library
from polyad.control.derived import types_of
from polyad.core import dtypes
from polyad.core.values import Value
from polyad.ir.tensors import Routine, Tensor, perform
from polyad.linalg.base import Lapack, is_small
from polyad.linalg.elimination import Cholesky, Lu
from polyad.linalg.householder import HouseholderProduct, Qr, Reflectors
from polyad.linalg.matrices import adjoint, as_row, diagonal, padded
from polyad.linalg.solves import TriangularSolve, TridiagonalSolve
from polyad.linalg.spectral import Eigh, Svd
from polyad.primitives.arithmetic import sign
from polyad.primitives.elementwise import eq, select

# A matrix this near to overflow is scaled down by as much, to leave room for an eigenvalue above its own.
_HEADROOM = 2.0**32


def lower(primitive: Lapack, *operands: Tensor) -> list[Tensor]:
    sides = operands[0].shape[-2:]
    if is_small(sides, primitive.unrolled):
        return primitive.lower(*operands)
    if isinstance(primitive, Svd) and primitive.vectors and not all(isinstance(side, int) for side in sides):
        s, *vectors = _routine(replace(primitive, full=False), operands)
        mended = lambda u, vh: [_orthonormal(u, primitive.full), adjoint(_orthonormal(adjoint(vh), primitive.full))]
        return [s, *lowered(mended, vectors)]
    return _routine(primitive, operands)


def _routine(primitive: Lapack, operands: Sequence[Tensor]) -> list[Tensor]:
    results = [Tensor(type.shape, type.dtype) for type in primitive.infer(*types_of(operands))]
    return perform(Routine(list(operands), results, primitive.name, (primitive,)))


def _orthonormal(x: Value, full: bool) -> Value:
    """It keeps the leading columns that are orthonormal already."""
    q, r, _ = Qr(full).bind(x)
    phases = sign(diagonal(padded(r, *[q.shape[-1]] * 2)))
    return q * as_row(select(eq(phases, 0), 1, phases))


def has_library(platform: str, step: Routine) -> bool:
    return hasattr(LIBRARIES.get(platform), step.name)


def _identity(b: Builder, type: Type) -> Op:
    return b.convert(b.compare("EQ", *b.grid(type.shape)), type.dtype)


def _stand_in(b: Builder, type: Type, rank: int, empty: bool) -> Op:
    """A result where there is nothing to compute, or that failed. Matrices have this rank."""
    if type.dtype.kind == "i":
        return b.convert(b.iota(type.shape, len(type.shape) - 1), type.dtype)
    if empty:
        return _identity(b, type) if len(type.shape) == rank else b.constant(0, type.dtype, type.shape)
    return b.constant(complex(np.nan, np.nan) if type.dtype.kind == "c" else np.nan, type.dtype, type.shape)


def _for_each(b: Builder, x: Op, like: Op) -> Op:
    """What there is one of for each matrix, in the shape of an array with that batch."""
    return b.broadcast(x, like.shape, range(len(x.shape)))


def _sizes(b: Builder, a: Op) -> Op:
    if a.dtype.kind != "c":
        return b.op("abs", a)
    return b.op("add", *(b.op("abs", b.op(part, a, dtype=dtypes.real_part(a.dtype))) for part in ("real", "imag")))


def _eigh(library: type[Library], b: Builder, primitive: Eigh, a: Op, real: Op) -> list[Op]:
    """No eigenvalue is above the largest sum of the sizes in a row."""
    largest = b.reduce("maximum", _sizes(b, a), (-2, -1))
    is_huge = b.compare("GT", largest, b.like(largest, np.finfo(a.dtype).max / _HEADROOM))
    scale = b.select(is_huge, b.like(largest, 1 / _HEADROOM), 1)
    a = b.op("multiply", a, _for_each(b, b.convert(scale, a.dtype), a))
    bound = b.reduce("maximum", b.reduce("add", _sizes(b, a), [-1]), [-1])
    above = b.select(b.compare("EQ", bound, b.like(bound, 0)), 1, b.op("add", bound, bound))
    block = b.op("multiply", _identity(b, a.type), _for_each(b, b.convert(above, a.dtype), a))
    w, *rest = getattr(library(b, b.select(real, a, block)), primitive.name)(primitive)
    return [b.op("divide", w, _for_each(b, scale, w)), *rest]


def _operands(fields: Fields, step: Routine) -> list[Op]:
    """With their blocks in the padding. Sizes that are equal may have different capacities, which become one."""
    b, (primitive,), tensors = fields.b, step.options, step.operands
    a, *others = (fields.cleared(fields.arrays[x], x.shape) for x in tensors)
    *batch, m, n = a.shape
    if isinstance(primitive, TridiagonalSolve):
        rows = b.iota(a.shape, len(batch))
        inner = fields.inside(a.shape, (*tensors[0].shape[:-1], tensors[0].shape[-1] - 1))
        middle = b.select(fields.inside(a.shape, tensors[0].shape), a, 1)
        a, m = b.select(b.compare("EQ", rows, b.like(rows, 1)), middle, b.select(inner, a, 0)), n
    elif isinstance(primitive, HouseholderProduct):
        a = b.resized(a, (*batch, m, n := min(m, n)))
        return [a, b.resized(others[0], (*batch, min(n, others[0].shape[-1])))]
    elif not isinstance(primitive, Lu | Reflectors | Svd):
        a = b.resized(a, (*batch, m := min(m, n), m))
    if isinstance(primitive, Cholesky | TriangularSolve):
        a = b.select(fields.inside(a.shape, tensors[0].shape), a, _identity(b, a.type))
    return [a, *(b.resized(x, (*batch, m, x.shape[-1])) for x in others)]


def _real_pivots(fields: Fields, step: Routine, pivots: Op) -> tuple[Op, list[Op]]:
    """And with padding, whether it stayed apart. A row that is not finite may change places with one there."""
    b, shape, steps = fields.b, step.operands[0].shape, step.results[1].shape
    if all(isinstance(side, int) for side in shape[-2:]):
        return pivots, []
    unmoved = _stand_in(b, pivots.type, len(shape), empty=True)
    rows = _for_each(b, b.convert(fields.index(shape[-2]).op, pivots.dtype), pivots)
    real = b.select(b.op("and", fields.inside(pivots.shape, steps), b.compare("LT", pivots, rows)), pivots, unmoved)
    is_apart = b.op("or", b.compare("EQ", real, pivots), b.compare("GE", unmoved, rows))
    return real, [b.reduce("and", is_apart, [-1])]


def run(fields: Fields, step: Routine, platform: str) -> list[Op]:
    b, (primitive,), shape, library = fields.b, step.options, step.operands[0].shape, LIBRARIES[platform]
    types = [Type(fields.padded(x.shape), x.dtype) for x in step.results]
    if any(0 in fields.arrays[x].shape for x in step.operands):
        return [_stand_in(b, type, len(shape), empty=True) for type in types]
    (a, *others), verdicts = _operands(fields, step), []
    if primitive.finite_only:
        verdicts.append(b.reduce("and", b.op("is_finite", _sizes(b, a), dtype=dtypes.BOOL), (-2, -1)))
        a = b.select(_for_each(b, verdicts[0], a), a, 0)
    if isinstance(primitive, Eigh) and not isinstance(shape[-1], int):
        results = _eigh(library, b, primitive, a, fields.inside(a.shape, shape))
    else:
        results = getattr(library(b, a), step.name)(primitive, *others)
    if isinstance(primitive, Lu):
        pivots, verdicts = _real_pivots(fields, step, results[1])
        results = [results[0], pivots, library(b, a).order(pivots)]
    verdicts += [b.compare("EQ", info, b.like(info, 0)) for info in results[len(types) :]]
    results = [b.resized(x, type.shape) for x, type in zip(results, types, strict=False)]
    for is_sound in verdicts:
        results = [b.select(_for_each(b, is_sound, x), x, _stand_in(b, x.type, len(shape), False)) for x in results]
    return results
