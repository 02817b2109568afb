"""The drivers of LAPACK's routines. Each takes the operands, results and parameters of the primitive of its name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from polyad.backends.cpu.emit.frame import Frame
from polyad.backends.cpu.emit.lapack_calls import Driver, Example, Matrix, Work
from polyad.backends.cpu.llvm.operands import BOOL, I32, I64, PTR, Like, Operand
from polyad.backends.cpu.runtime import elimination, small_svd
from polyad.ir.loops import Buffer
from polyad.shapes.polynomial import product


def _either(e: Example, is_small: Operand, name: str, arguments: Sequence[Like], theirs: Callable[[], None]) -> None:
    """The run time's routine on a small real matrix, and LAPACK's on any other."""
    is_small |= e.does_without
    if not e.is_complex:
        with e.function.when(is_small):
            e.function.run(f"elimination.{name}.{e.element.suffix}", *(e.function.operand(x, I64) for x in arguments))
    if not e.does_without:
        with e.function.when(~is_small | e.is_complex):
            theirs()


def _cholesky(e: Example, a: Matrix, factor: Matrix) -> None:
    """Read by columns, the lower triangle is the upper one of the conjugate, so nothing is transposed."""
    n = a.rows
    e.fill(factor, lambda i, j: (j <= i).select(a[i, j], e.function.operand(0, a.element)))
    _either(e, n <= elimination.LONGEST_PLAIN, "cholesky", (factor.start, n), lambda: e.lapack("potrf", "U", n, factor))
    last = factor[n - 1, n - 1].parts()[0] if e.is_complex else factor[n - 1, n - 1]
    e.fail_if(last.ne(last))


def _triangular_solve(e: Example, a: Matrix, b: Matrix, x: Matrix, transposed: bool, lower: bool, unit: bool) -> None:
    """Read by columns, the equation is `X.T A.T = B.T`."""
    e.copy(x, b)
    half, diagonal = "U" if lower else "L", "U" if unit else "N"
    is_small = (a.rows <= elimination.LONGEST_PLAIN) & (b.columns <= elimination.LONGEST_SIDE)
    strides = (1, a.columns) if transposed else (a.columns, 1)

    def by_blas() -> None:
        with e.function.when(b.columns.eq(1)):
            e.blas("trsv", half, "N" if transposed else "T", diagonal, a.rows, a, x.start, 1)
        with e.function.when(b.columns.ne(1)):
            e.blas("trsm", "R", half, "T" if transposed else "N", diagonal, b.columns, b.rows, 1.0, a, x)

    arguments = a.start, *strides, a.rows, x.start, x.columns, lower != transposed, unit
    _either(e, is_small, "substitute", arguments, by_blas)


def _tridiagonal_solve(e: Example, a: Matrix, b: Matrix, x: Matrix, transposed: bool) -> None:
    bands, work = e.copy(replace(a, start=e.scratch(3 * a.columns, a.element)), a), e.by_columns(b)
    starts = [bands.start.offset(k * a.columns, a.element) for k in range(3)]
    e.lapack("gtsv", b.rows, b.columns, *starts[:: -1 if transposed else 1], work)
    e.copy(x, work)


def _lu(e: Example, a: Matrix, lu: Matrix, pivots: Matrix, order: Matrix) -> None:
    def by_lapack() -> None:
        work = e.by_columns(a)
        with e.positions(pivots) as words:
            e.lapack("getrf", a.rows, a.columns, work, words, may_fail=False)
        e.copy(lu, work)

    e.copy(lu, a)
    is_small = a.rows.max(a.columns) <= elimination.LONGEST_SIDE
    _either(e, is_small, "lu", (lu.start, a.rows, a.columns, pivots.start), by_lapack)
    e.fill(pivots, lambda _, j: (pivots[0, j] - 1).max(0).min((a.rows - 1).to(I32)))
    e.fill(order, lambda _, j: j.to(I32))
    with e.function.loop(0, pivots.columns) as i:
        j = pivots[0, i].to(I64)
        order[0, i], order[0, j] = order[0, j], order[0, i]


def _real_work(e: Example, count: Operand) -> list[Operand]:
    """The further workspace that complex routines take."""
    return [e.scratch(count, e.element.part)] if e.is_complex else []


def _reflectors(e: Example, a: Matrix, packed: Matrix, scalars: Matrix, order: Matrix, pivoting: bool) -> None:
    with e.if_finite(a):
        work = e.by_columns(a)
        if pivoting:
            workspaces = e.work, *_real_work(e, 2 * a.columns)
            with e.positions(order) as words:
                e.lapack("geqp3", a.rows, a.columns, work, words, scalars.start, *workspaces)
        else:
            e.lapack("geqrf", a.rows, a.columns, work, scalars.start, e.work)
        e.fill(order, lambda _, j: order[0, j] - 1 if pivoting else j.to(I32))
        e.copy(packed, work)


def _householder_product(e: Example, a: Matrix, scalars: Matrix, q: Matrix) -> None:
    work = e.by_columns(a)
    e.lapack("ungqr" if e.is_complex else "orgqr", a.rows, a.columns, scalars.columns, work, scalars.start, e.work)
    e.copy(q, work)


def _hessenberg(e: Example, a: Matrix, packed: Matrix, scalars: Matrix) -> None:
    work = e.by_columns(a)
    e.lapack("gehrd", a.rows, 1, a.rows, work, scalars.start, e.work)
    e.copy(packed, work)


def _tridiagonal(e: Example, a: Matrix, packed: Matrix, main: Matrix, off: Matrix, tau: Matrix, lower: bool) -> None:
    work, name = e.by_columns(a), "hetrd" if e.is_complex else "sytrd"
    e.lapack(name, "L" if lower else "U", a.rows, work, main.start, off.start, tau.start, e.work)
    e.copy(packed, work)


def _schur(e: Example, a: Matrix, t: Matrix, z: Matrix) -> None:
    with e.if_finite(a):
        n, nothing = a.rows, e.function.operand(0, PTR)
        work, vectors = e.by_columns(a), e.matrix(n, n)
        values = [e.scratch(n, a.element) for _ in range(1 if e.is_complex else 2)]
        e.lapack("gees", "V", "N", nothing, n, work, 0, *values, vectors, e.work, *_real_work(e, n), e.scratch(n, I64))
        e.copy(t, work)
        e.copy(z, vectors)


def _eigh(e: Example, a: Matrix, w: Matrix, *rest: Any) -> None:
    *vectors, _ = rest
    with e.if_finite(a):
        if vectors:
            e.require_countable(2 * (a.rows + 2) * (a.rows + 2))
        work, name = e.by_columns(a), "heevd" if e.is_complex else "syevd"
        workspaces = [e.work, *[Work(w.element)] * e.is_complex, Work(I64)]
        e.lapack(name, "V" if vectors else "N", "L", a.rows, work, w.start, *workspaces)
        for v in vectors:
            e.copy(v, work)


def _paired(packed: Matrix, heights: Matrix, i: Operand, j: Operand) -> Operand:
    """An entry of an eigenvector of a real matrix. A conjugate pair keeps its two parts in its two columns."""
    height = heights[0, j]
    first = (j - (height < 0).to(I64)).max(0)
    part = packed[i, (first + 1).min(packed.columns - 1)]
    return packed[i, first].join((height > 0).select(part, (height < 0).select(-part, 0)))


def _eig(e: Example, a: Matrix, w: Matrix, *rest: Any) -> None:
    *results, left, right = rest
    with e.if_finite(a):
        n, one = a.rows, e.function.operand(1, I64)
        sides = [e.matrix(n, n) if wanted else e.matrix(one, one) for wanted in (left, right)]
        parts = [w] if e.is_complex else [e.matrix(one, n) for _ in range(2)]
        jobs = ("V" if wanted else "N" for wanted in (left, right))
        e.lapack("geev", *jobs, n, e.by_columns(a), *(x.start for x in parts), *sides, e.work, *_real_work(e, 2 * n))
        if not e.is_complex:
            e.fill(w, lambda _, j: parts[0][0, j].join(parts[1][0, j]))
        for result, side in zip(results, sides[not left :], strict=False):
            e.fill(result, lambda i, j, side=side: side[i, j] if e.is_complex else _paired(side, parts[1], i, j))  # type: ignore[misc]


def _svd(e: Example, a: Matrix, s: Matrix, *rest: Any) -> None:
    *results, vectors, full, only_failures = rest
    with e.function.when(s[0, 0].ne(s[0, 0]) | ~e.function.operand(only_failures, BOOL)), e.if_finite(a):
        k, one = s.columns, e.function.operand(1, I64)
        sides = [e.matrix(x.rows, x.columns) for x in results] or [e.matrix(one, one)] * 2
        room = k * (5 * k + 7).max(2 * (a.rows + a.columns) + 1) if vectors else 7 * k
        e.require_countable(room if e.is_complex or not vectors else k * (4 * k + 7) + a.rows + a.columns)
        job = "N" if not vectors else "A" if full else "S"
        workspaces = e.work, *_real_work(e, room), e.scratch(8 * k, I64)
        e.lapack("gesdd", job, a.rows, a.columns, e.by_columns(a), s.start, *sides, *workspaces)
        for result, side in zip(results, sides, strict=False):
            e.copy(result, side)


def _singular_values(frame: Frame, a: Buffer, s: Buffer, *rest: Any) -> None:
    *sides, (vectors, full, any_signs) = rest
    may_be_small = all(not isinstance(side, int) or side <= small_svd.LONGEST_SIDE for side in a.shape[-2:])
    if tried := may_be_small and a.dtype.kind == "f" and (any_signs or not vectors):
        arrays = [*map(frame.pointer, (a, s, *sides)), *[frame.function.operand(0, PTR)] * 2][:4]
        sizes = map(frame.size, (product(a.shape[:-2]), *a.shape[-2:]))
        frame.function.run(f"svd.f{8 * a.dtype.itemsize}", *arrays, *sizes)
    Driver(_svd)(frame, a, s, *sides, (vectors, full, tried))


_UNARY: Any = _cholesky, _eig, _eigh, _hessenberg, _lu, _reflectors, _schur, _tridiagonal
_BINARY: Any = _householder_product, _triangular_solve, _tridiagonal_solve
ROUTINES: dict[str, Any] = {"svd": _singular_values}
_OWN = dict.fromkeys([_cholesky, _lu, _triangular_solve], elimination.LONGEST_SIDE)
ROUTINES |= {f.__name__.removeprefix("_"): Driver(f, 1 + (f in _BINARY), _OWN.get(f, 0)) for f in _UNARY + _BINARY}
