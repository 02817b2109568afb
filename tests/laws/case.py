"""A row of the table: a function, the NumPy code that it must match, and what to call both with."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sampling import BFLOAT16, canonical, draw, flat, kind, largest, leaves, shape_at, widened

# A case's main dtype is the first of these that it takes.
DTYPES = [
    *map(np.dtype, ["float64", "complex128", "int64", "bool", "float32", "complex64", "float16", BFLOAT16]),
    *map(np.dtype, ["uint64", "int32", "uint32", "int16", "uint16", "int8", "uint8"]),
]


def of_kinds(kinds):
    return tuple(dtype for dtype in DTYPES if kind(dtype) in kinds)


ANY, NUMBER, ORDERED, REAL, INEXACT = map(of_kinds, ["biufc", "iufc", "biuf", "iuf", "fc"])
FLOAT, COMPLEX, INTEGER, BITS = map(of_kinds, ["f", "c", "iu", "biu"])

_OPERAND = re.compile(r"(?P<fixed>fixed )?(?P<dtype>\w+)\[(?P<dims>[^]]*)\](?: in (?P<bounds>.*))?")


class Operand(NamedTuple):
    dtype: np.dtype
    dims: str
    bounds: str = ""
    fixed: bool = False

    @classmethod
    def parse(cls, text, dtype):
        fixed, name, dims, bounds = _OPERAND.fullmatch(text.strip()).groups("")
        return cls(dtype if name == "T" else canonical(name), dims, bounds, bool(fixed))

    @property
    def differentiable(self):
        return kind(self.dtype) in "fc" and not self.fixed

    def draw(self, rng, sizes):
        return draw(rng, shape_at(self.dims, sizes), self.dtype, *shape_at(self.bounds, sizes))


@dataclass(frozen=True)
class Case:
    """`operands` reads like "T[m, n + 1] in 1, 2; int32[k] in 0, n + 1; fixed T[]".

    T is each of `dtypes` in turn, "in" gives the range of the values, and a "fixed" operand is never
    differentiated. The sizes m, n and k may all be 0.

    `reference` gets floats in double precision and its results are rounded, unless it is `native`. `smooth`
    stands in for it where the derivative is a convention. `slack` multiplies the allowance for rounding,
    which is relative to a result's own size, or to the operands' too if the case `cancels` terms as large as those.
    """

    name: str
    function: Callable
    reference: Callable
    operands: str = "T[n]"
    dtypes: tuple[np.dtype, ...] = ANY
    native: bool = False
    smooth: Callable | None = None
    slack: float = 1
    cancels: bool = False


class Subject:
    """A case in one dtype. Its functions give flat lists of arrays."""

    def __init__(self, case, dtype):
        self.case, self.dtype, self.slack = case, dtype, case.slack
        self.operands = [Operand.parse(text, dtype) for text in case.operands.split(";")]

    def function(self, *arrays):
        return flat(self.case.function(*arrays))

    def reference(self, *arrays):
        return self._in_numpy(self.case.reference, arrays)

    def smooth(self, *arrays):
        return self._in_numpy(self.case.smooth or self.case.reference, arrays)

    def terms(self, arrays):
        """The size of what cancels in the results for these operands."""
        return largest(arrays) if self.case.cancels else 0.0

    def _in_numpy(self, function, arrays):
        dtype = self.dtype
        if self.case.native or kind(dtype) not in "fc":
            return [y.astype(canonical(y.dtype)) for y in leaves(function(*arrays))]
        results = leaves(function(*(widened(x) if x.dtype == dtype else x for x in arrays)))
        rounded = {"f": np.zeros((), dtype).real.dtype, "c": np.promote_types(dtype, np.complex64)}
        return [y.astype(rounded.get(kind(y.dtype), canonical(y.dtype))) for y in results]
