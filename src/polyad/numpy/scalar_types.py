"""The names of the element types, and questions about them."""

from __future__ import annotations

import builtins
import functools
from typing import Any

import numpy as np

from polyad.core import dtypes
from polyad.core.array import Array, type_of
from polyad.core.size import Size
from polyad.diagnostics.tracebacks import boundary, with_boundaries
from polyad.ir.expressions import DType
from polyad.numpy.arguments import check_choice
from polyad.numpy.creation import asarray


@with_boundaries
class ScalarType(type):
    """The type of `float32` and its like, which stand for a dtype and convert what they are called on."""

    @property
    def dtype(cls) -> DType:
        return dtypes.parse(cls.__name__)

    def __call__(cls, x: Any = 0) -> Array:
        return asarray(x, cls.dtype)

    def __eq__(cls, other: object) -> builtins.bool:
        return other is cls or builtins.bool(cls.dtype.type == other)

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, instance: object) -> builtins.bool:
        return isinstance(instance, cls.dtype.type)


@with_boundaries
class _DTypeClass(type):
    def __call__(cls, dtype: Any, *options: Any, **named: Any) -> DType:
        found: DType = np.dtype(dtype, *options, **named) if options or named else dtypes.parse(dtype)
        return found

    def __instancecheck__(cls, instance: object) -> builtins.bool:
        return isinstance(instance, np.dtype)


class dtype(metaclass=_DTypeClass):
    """Stands for `np.dtype`, and knows "bfloat16" before anything has imported that type."""


def _scalar_type(name: str) -> ScalarType:
    return ScalarType(name, (), {"__module__": "polyad.numpy"})


bool = bool_ = _scalar_type("bool")
int8, int16, int32, int64 = map(_scalar_type, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(_scalar_type, ("uint8", "uint16", "uint32", "uint64"))
bfloat16, float16, float32, float64 = map(_scalar_type, ("bfloat16", "float16", "float32", "float64"))
complex64, complex128 = map(_scalar_type, ("complex64", "complex128"))
int_, uint, float_, complex_ = int64, uint64, float64, complex128
single, double, csingle, cdouble = float32, float64, complex64, complex128
ndarray = Array


def _dtype_and_weakness(x: Any) -> tuple[DType, builtins.bool]:
    if isinstance(x, type) and (kind := dtypes.PYTHON_KINDS.get(x)):
        return dtypes.default(kind), kind != "b"
    if isinstance(x, type | str | np.dtype):
        return dtypes.canonical(x), False
    return type_of(x)[1:]


@boundary
def result_type(*args: Any) -> DType:
    """The dtype to which these arrays, numbers and dtypes promote."""
    if not args:
        raise ValueError("result_type needs at least one array or dtype")
    return dtypes.promote(*map(_dtype_and_weakness, args))[0]


@boundary
def promote_types(a: Any, b: Any) -> DType:
    """The dtype to which two dtypes promote. Python's `int`, `float` and `complex` are weak."""
    return result_type(*(x if isinstance(x, type) else dtypes.parse(x) for x in (a, b)))


@boundary
def issubdtype(arg1: Any, arg2: Any) -> builtins.bool:
    """Whether the first type is the second or a kind of it. bfloat16 is a kind of `floating`."""
    if getattr(arg1, "__name__", str(arg1)) == "bfloat16":
        return arg2 in (np.floating, np.inexact, np.number) or np.issubdtype(dtypes.bfloat16(), arg2)
    return np.issubdtype(arg1, arg2)


def _element_type(x: Any) -> Any:
    if isinstance(x, type | str | np.dtype):
        return dtypes.parse(x)
    return x.dtype if isinstance(x, Array) else type_of(x).dtype


class _FloatLimits:
    """NumPy's `finfo`, with Python's floats in place of its scalars, as the array API asks."""

    def __init__(self, limits: np.finfo[Any]) -> None:
        self._limits = limits
        for name in ("eps", "epsneg", "max", "min", "resolution", "smallest_normal", "smallest_subnormal", "tiny"):
            setattr(self, name, float(getattr(limits, name)))
        for name in ("bits", "dtype", "iexp", "machep", "maxexp", "minexp", "negep", "nexp", "nmant", "precision"):
            setattr(self, name, getattr(limits, name))

    def __repr__(self) -> str:
        return repr(self._limits)


@functools.cache
def _float_limits(dtype: DType) -> _FloatLimits:
    return _FloatLimits(dtypes.float_limits(dtype))


@boundary
def finfo(dtype: Any) -> Any:
    """The limits of a floating type, or of an array's."""
    return _float_limits(_element_type(dtype))


@boundary
def iinfo(int_type: Any) -> Any:
    """The limits of an integer type, or of an array's."""
    return np.iinfo(_element_type(int_type))


@boundary
def iscomplexobj(x: Any) -> builtins.bool:
    """Whether the type of `x` is complex, whatever its values."""
    array = asarray(x) if isinstance(x, list | tuple) else x
    return x is not None and issubdtype(_element_type(array), np.complexfloating)


@boundary
def isrealobj(x: Any) -> builtins.bool:
    """Whether the type of `x` is not complex."""
    return not iscomplexobj(x)


@boundary
def isscalar(element: Any) -> builtins.bool:
    """Whether `element` is a number or an array with no axes."""
    if isinstance(element, Array | np.ndarray):
        return element.ndim == 0
    return isinstance(element, Size) or np.isscalar(element)


@boundary
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> builtins.bool:
    """Whether NumPy's rule `casting` allows a dtype, or an array's, to be converted to another."""
    return np.can_cast(_element_type(from_), dtypes.parse(to), casting)


_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


@boundary
def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether a dtype is another, is of a kind such as "real floating", or is any of a tuple of those."""
    given = dtypes.parse(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(given, one) for one in kind)
    if not isinstance(kind, str):
        return given == dtypes.parse(kind)
    check_choice("isdtype", "kind", kind, tuple(_KINDS))
    return ("f" if dtypes.is_bfloat16(given) else given.kind) in _KINDS[kind]
