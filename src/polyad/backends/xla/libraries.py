"""The factorisations that jaxlib has custom calls for: LAPACK's on the CPU, and cuSOLVER's on an NVIDIA card.

Each function takes stacks of matrices without padding, and the primitive for its options. It gives that primitive's
results and then, if the routine can fail, `info`: a number for each matrix, which is zero where all went well.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from polyad.backends.xla.builder import Builder, Op, Type, integers
from polyad.core import dtypes
from polyad.core.dtypes import INT32
from polyad.ir.expressions import DType
from polyad.linalg.elimination import Cholesky, Lu
from polyad.linalg.householder import Hessenberg, HouseholderProduct, Reflectors, Schur, Tridiagonal
from polyad.linalg.solves import TriangularSolve, TridiagonalSolve
from polyad.linalg.spectral import Eig, Eigh, Svd

# Jacobi's method serves up to the second side, and with a side up to the first only in full. JAX has the same limits.
_MOST_IN_FULL, _MOST_JACOBI = 32, 1024
_LEAST_BANDED = 3
_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}


def _letter(letter: str) -> str:
    return f"{ord(letter)} : ui8"


class Library:
    """What the platforms share. `a` is the first operand, and results have its batch."""

    def __init__(self, b: Builder, a: Op) -> None:
        self.b, self.a, self.batch, (self.m, self.n) = b, a, a.shape[:-2], a.shape[-2:]
        self.k, self.is_complex = min(self.m, self.n), a.dtype.kind == "c"
        self.part, self.info = dtypes.real_part(a.dtype), Type(self.batch, INT32)

    def each(self, *shape: int, dtype: DType | None = None) -> Type:
        return Type((*self.batch, *shape), self.a.dtype if dtype is None else dtype)

    def target(self, routine: str) -> str:
        raise NotImplementedError

    def call(
        self, routine: str, operands: Sequence[Op], types: Sequence[Type], reused: Mapping[int, int], **options: object
    ) -> list[Op]:
        """Matrices are stored by columns. `reused` has the operand whose place each of some results takes."""
        return self.b.custom_call(self.target(routine), operands, types, options, reused, len(self.batch) + 2)

    def in_place(self, routine: str, *others: Type, **options: object) -> list[Op]:
        return self.call(routine, [self.a], [self.a.type, *others], {0: 0}, **options)

    def triangle(self, lower: bool) -> dict[str, object]:
        """The option that says which one to read."""
        raise NotImplementedError

    def counted_from_zero(self, x: Op) -> Op:
        return self.b.op("subtract", x, self.b.like(x, 1))

    def cholesky(self, _: Cholesky) -> list[Op]:
        b, (factor, info) = self.b, self.in_place("potrf", self.info, **self.triangle(True))
        factor = b.select(b.compare("GE", *b.grid(factor.shape)), factor, 0)
        spoilt = b.reduce("or", b.compare("NE", factor, factor), (-2, -1))
        return [factor, b.select(spoilt, 1, info)]

    def triangular_solve(self, primitive: TriangularSolve, x: Op) -> list[Op]:
        flags = {"left_side": True, "lower": primitive.lower_triangle, "unit_diagonal": primitive.unit}
        kind = f"#stablehlo<transpose {'TRANSPOSE' if primitive.transposed else 'NO_TRANSPOSE'}>"
        return self.b.emit("triangular_solve", [self.a, x], [x.type], (), transpose_a=kind, **flags)

    def lu(self, _: Lu) -> list[Op]:
        """A singular matrix is no failure. After a NaN, the library's pivots may be anything."""
        lu, pivots, _info = self.in_place("getrf", self.each(self.k, dtype=INT32), self.info)
        bounds = self.b.like(pivots, 0), self.b.like(pivots, self.m - 1)
        return [lu, self.b.op("clamp", bounds[0], self.counted_from_zero(pivots), bounds[1])]

    def order(self, pivots: Op) -> Op:
        """The order of the rows after these swaps."""
        b, axis, shape = self.b, len(self.batch), (*self.batch, self.m)
        rows = b.convert(b.iota(shape, axis), INT32)

        def swap(turn: Op, order: Op) -> list[Op]:
            i = b.convert(turn, INT32)
            sizes, starts = (*self.batch, 1), [*[b.like(i, 0)] * axis, i]
            pivot = b.op("dynamic_slice", pivots, *starts, shape=sizes, slice_sizes=integers(sizes))
            here = b.compare("EQ", rows, b.broadcast(i, shape, ()))
            there = b.compare("EQ", rows, b.broadcast(pivot, shape, range(axis + 1)))
            first, second = (b.reduce("add", b.select(place, order, 0), [axis]) for place in (here, there))
            first, second = (b.broadcast(row, shape, range(axis)) for row in (first, second))
            return [b.select(here, second, b.select(there, first, order))]

        return b.repeat(self.k, swap, [rows])[0]

    def reflectors(self, primitive: Reflectors, **options: object) -> list[Op]:
        b, order = self.b, self.each(self.n, dtype=INT32)
        if not primitive.pivoting:
            return [*self.in_place("geqrf", self.each(self.k)), b.convert(b.iota(order.shape, len(self.batch)), INT32)]
        operands, types = [self.a, b.constant(0, INT32, order.shape)], [self.a.type, order, self.each(self.k)]
        packed, columns, scalars = self.call("geqp3", operands, types, {0: 0, 1: 1}, **options)
        return [packed, scalars, self.counted_from_zero(columns)]

    def householder_product(self, _: HouseholderProduct, scalars: Op) -> list[Op]:
        return self.call("orgqr", [self.a, scalars], [self.a.type], {0: 0})

    def tridiagonal(self, primitive: Tridiagonal) -> list[Op]:
        bands = self.each(self.n, dtype=self.part), self.each(self.n - 1, dtype=self.part), self.each(self.n - 1)
        return self.in_place("sytrd", *bands, self.info, **self.triangle(primitive.lower_triangle))

    def _eigh(self, primitive: Eigh, **options: object) -> list[Op]:
        types = self.each(self.n, dtype=self.part), self.info
        v, w, info = self.in_place("syevd", *types, **options, **self.triangle(True))
        return [w, *[v] * primitive.vectors, info]

    def _eig(self, primitive: Eig, routine: str, **options: object) -> list[Op]:
        sides = [self.each(self.n, self.n, dtype=np.promote_types(self.a.dtype, np.complex64))] * 2
        types = [*[self.each(self.n)] * (2 - self.is_complex), *sides, self.info]
        *parts, left, right, info = self.call(routine, [self.a], types, {}, **options)
        w = parts[0] if self.is_complex else self.b.op("complex", *parts, dtype=left.dtype)
        return [w, *[left] * primitive.left, *[right] * primitive.right, info]

    def _svd(self, routine: str, u: Type, v: Type, **options: object) -> list[Op]:
        return self.in_place(routine, self.each(self.k, dtype=self.part), u, v, self.info, **options)[1:]

    def bands(self, primitive: TridiagonalSolve) -> list[Op]:
        """Those below, on and above the diagonal, by the row that each entry is in. The corners are zero."""
        b, corner, shape = self.b, (0,) * len(self.batch), (*self.batch, 1, self.n)
        below, middle, above = (b.window(self.a, (*corner, k, 0), shape) for k in range(3))
        below, above = (above, below) if primitive.transposed else (below, above)
        above = b.resized(b.resized(above, (*self.batch, 1, self.n - 1)), shape)
        return [b.reshape(x, (*self.batch, self.n)) for x in (b.window(below, (*corner, 0, -1), shape), middle, above)]


class Lapack(Library):
    def target(self, routine: str) -> str:
        if self.is_complex:
            routine = {"orgqr": "ungqr", "syevd": "heevd", "sytrd": "hetrd"}.get(routine, routine)
        return f"lapack_{_LETTERS[self.a.dtype.char]}{routine}_ffi"

    def triangle(self, lower: bool) -> dict[str, object]:
        return {"uplo": _letter("L" if lower else "U")}

    def triangular_solve(self, primitive: TriangularSolve, x: Op) -> list[Op]:
        letters = {"diag": "U" if primitive.unit else "N", "side": "L", "trans_x": "NT"[primitive.transposed]}
        options = {name: _letter(letter) for name, letter in letters.items()} | self.triangle(primitive.lower_triangle)
        return self.call("trsm", [self.a, x], [x.type], {0: 1}, **options)

    def tridiagonal_solve(self, primitive: TridiagonalSolve, x: Op) -> list[Op]:
        operands = [*self.bands(primitive), x]
        return self.call("gtsv", operands, [*(y.type for y in operands), self.info], {k: k for k in range(4)})[3:]

    def eigh(self, primitive: Eigh) -> list[Op]:
        return self._eigh(primitive, mode=_letter("NV"[primitive.vectors]))

    def eig(self, primitive: Eig) -> list[Op]:
        left, right = (_letter("NV"[wanted]) for wanted in (primitive.left, primitive.right))
        return self._eig(primitive, "geev", compute_left=left, compute_right=right)

    def svd(self, primitive: Svd) -> list[Op]:
        is_thin = primitive.vectors and not primitive.full
        mode = _letter("S" if is_thin else "NA"[primitive.vectors])
        sides = self.each(self.m, self.k if is_thin else self.m), self.each(self.k if is_thin else self.n, self.n)
        s, u, vh, info = self._svd("gesdd", *sides, mode=mode)
        return [s, *[u, vh] * primitive.vectors, info]

    def hessenberg(self, _: Hessenberg) -> list[Op]:
        return self.in_place("gehrd", self.each(self.n - 1), self.info, high=f"{self.n} : i32", low="1 : i32")

    def schur(self, _: Schur) -> list[Op]:
        types = self.a.type, *[self.each(self.n)] * (2 - self.is_complex), self.info, self.info
        t, z, *_values, info = self.in_place("gees", *types, mode=_letter("V"), sort=_letter("N"))
        return [t, z, info]


class Cuda(Library):
    """The hybrid routines copy to the host and back. MAGMA is off, since the rules for padding are LAPACK's."""

    def target(self, routine: str) -> str:
        others = {name: f"cuhybrid_{name}" for name in ("geqp3", "eig_real", "eig_comp")}
        others |= {"gtsv2": "cusparse_gtsv2_ffi", "order": "cu_lu_pivots_to_permutation"}
        return others.get(routine, f"cusolver_{routine}_ffi")

    def triangle(self, lower: bool) -> dict[str, object]:
        return {"lower": lower}

    def order(self, pivots: Op) -> Op:
        return self.call("order", [pivots], [self.each(self.m, dtype=INT32)], {})[0]

    def reflectors(self, primitive: Reflectors, **options: object) -> list[Op]:
        return super().reflectors(primitive, magma='"off"')

    def tridiagonal_solve(self, primitive: TridiagonalSolve, x: Op) -> list[Op]:
        """It takes no fewer than three rows, and leaves infinities where LAPACK would report a singular matrix."""
        b, length = self.b, max(self.n, _LEAST_BANDED)
        below, middle, above = (b.resized(band, (*self.batch, length)) for band in self.bands(primitive))
        rows, wider = b.iota(middle.shape, len(self.batch)), b.resized(x, (*self.batch, length, x.shape[-1]))
        middle = b.select(b.compare("LT", rows, b.like(rows, self.n)), middle, 1)
        return self.call("gtsv2", [below, middle, above, wider], [wider.type], {0: 3})

    def eigh(self, primitive: Eigh) -> list[Op]:
        return self._eigh(primitive, algorithm="0 : ui8")

    def eig(self, primitive: Eig) -> list[Op]:
        routine = "eig_comp" if self.is_complex else "eig_real"
        return self._eig(primitive, routine, left=primitive.left, magma='"off"', right=primitive.right)

    def svd(self, primitive: Svd) -> list[Op]:
        """Jacobi's method gives V, and the other, which takes no wide matrix, gives its adjoint."""
        b, vectors, full = self.b, primitive.vectors, primitive.full or not primitive.vectors
        if max(self.m, self.n) <= _MOST_JACOBI:
            full |= self.k <= _MOST_IN_FULL
            sides = (self.each(side, side if full else self.k) for side in (self.m, self.n))
            s, u, v, info = self._svd("gesvdj", *sides, compute_uv=vectors, full_matrices=full)
            return [s, *[u, b.transposed(b.op("chlo.conj", v) if self.is_complex else v)] * vectors, info]
        if self.m < self.n:
            s, *found, info = type(self)(b, b.transposed(self.a)).svd(primitive)
            return [s, *map(b.transposed, found[::-1]), info]
        types = self.each(self.m, self.m if full else self.n), self.each(self.n, self.n)
        types = types if vectors else (Type((), self.a.dtype),) * 2
        s, u, vh, info = self._svd("gesvd", *types, compute_uv=vectors, full_matrices=full, transposed=False)
        return [s, *[u, vh] * vectors, info]


# Whatever one of these lacks, and everything on another platform, is a call of SciPy on the host.
LIBRARIES: dict[str, type[Library]] = {"cpu": Lapack, "cuda": Cuda}
