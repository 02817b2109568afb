"""NumPy's interface, on arrays that can be traced. It is a namespace of the Python array API standard."""

# isort: skip_file
# fmt: off

import importlib as _importlib
import types as _types
import typing as _typing

from numpy import (
    character, complexfloating, e, euler_gamma, flexible, floating, generic, get_printoptions, index_exp, inexact,
    inf, integer, iterable, nan, newaxis, number, object_, pi, printoptions, s_, save, savez, set_printoptions,
    signedinteger, unsignedinteger,
)
from numpy.exceptions import ComplexWarning

from polyad.lax.shapes import broadcast_shapes
from polyad.numpy import methods, ragged  # noqa: F401 (they fill in the operators of `Array` and `Ragged`)
from polyad.numpy.calculus import ediff1d, gradient, trapezoid, unwrap
from polyad.numpy.convolution import convolve, correlate
from polyad.numpy.covariance import corrcoef, cov
from polyad.numpy.creation import (
    array, asarray, astype, copy, empty, empty_like, full, full_like, ones, ones_like, zeros, zeros_like,
)
from polyad.numpy.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum, nancumprod, nancumsum
from polyad.numpy.unique import unique, unique_all, unique_counts, unique_inverse, unique_values
from polyad.numpy.editing import choose, delete, fill_diagonal, insert, place, put, put_along_axis, resize, trim_zeros
from polyad.numpy.einsum import einsum, einsum_path
from polyad.numpy.elementwise import (
    abs, absolute, around, ceil, clip, conj, conjugate, copysign, divide, divmod, fabs, floor, floor_divide, fmax,
    fmin, fmod, heaviside, imag, mod, nan_to_num, nextafter, positive, pow, power, real, reciprocal, remainder,
    rint, round, sign, square, true_divide, trunc,
)
from polyad.numpy.filters import argwhere, compress, extract, flatnonzero, nonzero, repeat
from polyad.numpy.floats import float_power, frexp, i0, ldexp, modf, spacing
from polyad.numpy.grids import (
    c_, diag_indices_from, geomspace, indices, ix_, logspace, mask_indices, mgrid, ogrid, r_, ravel_multi_index,
    tril_indices_from, triu_indices_from, unravel_index,
)
from polyad.numpy.histograms import bincount, histogram, histogram2d, histogram_bin_edges, histogramdd
from polyad.numpy.indexing import take, take_along_axis
from polyad.numpy.integers import gcd, lcm, packbits, unpackbits
from polyad.numpy.interchange import (
    array_repr, array_str, from_dlpack, frombuffer, fromfile, fromiter, fromstring, load,
)
from polyad.numpy.joining import (
    append, array_split, block, column_stack, concat, concatenate, dsplit, dstack, hsplit, hstack, split, stack,
    unstack, vsplit, vstack,
)
from polyad.numpy.logic import (
    allclose, array_equal, array_equiv, bitwise_count, bitwise_invert, bitwise_left_shift, bitwise_not,
    bitwise_right_shift, equal, greater, greater_equal, invert, isclose, iscomplex, isfinite, isinf, isnan,
    isneginf, isposinf, isreal, left_shift, less, less_equal, logical_not, not_equal, right_shift, select, signbit,
    where,
)
from polyad.numpy.mapping import apply_along_axis, apply_over_axes, fromfunction, piecewise, vectorize
from polyad.numpy.maths import (
    acos, acosh, angle, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh, atan, atan2, atanh,
    cbrt, cos, cosh, deg2rad, degrees, exp, exp2, expm1, hypot, log, log10, log1p, log2, rad2deg, radians, sin,
    sinc, sinh, sqrt, tan, tanh,
)
from polyad.numpy.matrices import (
    diag, diag_indices, diagflat, diagonal, eye, identity, meshgrid, trace, tri, tril, tril_indices, triu,
    triu_indices,
)
from polyad.numpy.padding import diff, pad, roll, tile
from polyad.numpy.polynomials import (
    poly, polyadd, polyder, polydiv, polyfit, polyint, polymul, polysub, polyval, roots, vander,
)
from polyad.numpy.products import cross, dot, inner, kron, matmul, matvec, outer, tensordot, vdot, vecdot, vecmat
from polyad.numpy.quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile
from polyad.numpy.ranges import arange, linspace
from polyad.numpy.reductions import all, amax, amin, any, argmax, argmin, count_nonzero, max, min, prod, ptp, sum
from polyad.numpy.scalar_types import (
    bfloat16, bool, bool_, can_cast, cdouble, complex128, complex64, complex_, csingle, double, dtype, finfo,
    float16, float32, float64, float_, iinfo, int16, int32, int64, int8, int_, iscomplexobj, isdtype, isrealobj,
    isscalar, issubdtype, ndarray, promote_types, result_type, single, uint, uint16, uint32, uint64, uint8,
)
from polyad.numpy.searching import digitize, interp, searchsorted
from polyad.numpy.sets import intersect1d, isin, setdiff1d, setxor1d, union1d
from polyad.numpy.shapes import (
    atleast_1d, atleast_2d, atleast_3d, broadcast_arrays, broadcast_to, expand_dims, flip, fliplr,
    flipud, matrix_transpose, moveaxis, ndim, permute_dims, ravel, reshape, rollaxis, rot90, shape, size, squeeze,
    swapaxes, transpose,
)
from polyad.numpy.nan_reductions import nanargmax, nanargmin, nanmax, nanmean, nanmin, nanprod, nanstd, nansum, nanvar
from polyad.numpy.sorting import argpartition, argsort, lexsort, partition, sort, sort_complex
from polyad.numpy.standard import __array_api_version__, __array_namespace_info__
from polyad.numpy.statistics import average, mean, std, var
from polyad.numpy.windows import bartlett, blackman, hamming, hanning, kaiser
from polyad.numpy.ufuncs import (
    add, bitwise_and, bitwise_or, bitwise_xor, frompyfunc, logaddexp, logaddexp2, logical_and, logical_or,
    logical_xor, maximum, minimum, multiply, negative, subtract, ufunc,
)
from polyad.numpy.protocols import einops_backend as _einops_backend

if _typing.TYPE_CHECKING:
    from polyad.numpy import fft, linalg

__all__ = [
    "ComplexWarning", "__array_api_version__", "__array_namespace_info__", "abs", "absolute", "acos", "acosh",
    "add", "all", "allclose", "amax", "amin", "angle", "any", "append", "apply_along_axis", "apply_over_axes",
    "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin",
    "argpartition", "argsort", "argwhere", "around", "array", "array_equal", "array_equiv", "array_repr",
    "array_split", "array_str", "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "atleast_1d",
    "atleast_2d", "atleast_3d", "average", "bartlett", "bfloat16", "bincount", "bitwise_and", "bitwise_count",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blackman", "block", "bool", "bool_", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "c_", "can_cast",
    "cbrt", "cdouble", "ceil", "character", "choose", "clip", "column_stack", "complex64", "complex128", "complex_",
    "complexfloating", "compress", "concat", "concatenate", "conj", "conjugate", "convolve", "copy", "copysign",
    "corrcoef", "correlate", "cos", "cosh", "count_nonzero", "cov", "cross", "csingle", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "delete", "diag", "diag_indices",
    "diag_indices_from", "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot", "double", "dsplit",
    "dstack", "dtype", "e", "ediff1d", "einsum", "einsum_path", "empty", "empty_like", "equal", "euler_gamma",
    "exp", "exp2", "expand_dims", "expm1", "extract", "eye", "fabs", "fft", "fill_diagonal", "finfo", "flatnonzero",
    "flexible", "flip", "fliplr", "flipud", "float16", "float32", "float64", "float_", "float_power", "floating",
    "floor", "floor_divide", "fmax", "fmin", "fmod", "frexp", "from_dlpack", "frombuffer", "fromfile",
    "fromfunction", "fromiter", "frompyfunc", "fromstring", "full", "full_like", "gcd", "generic", "geomspace",
    "get_printoptions", "gradient", "greater", "greater_equal", "hamming", "hanning", "heaviside", "histogram",
    "histogram2d", "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot", "i0", "identity", "iinfo",
    "imag", "index_exp", "indices", "inexact", "inf", "inner", "insert", "int8", "int16", "int32", "int64", "int_",
    "integer", "interp", "intersect1d", "invert", "isclose", "iscomplex", "iscomplexobj", "isdtype", "isfinite",
    "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar", "issubdtype", "iterable",
    "ix_", "kaiser", "kron", "lcm", "ldexp", "left_shift", "less", "less_equal", "lexsort", "linalg", "linspace",
    "load", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logspace", "mask_indices", "matmul", "matrix_transpose", "matvec", "max", "maximum", "mean",
    "median", "meshgrid", "mgrid", "min", "minimum", "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num",
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar", "ndarray", "ndim", "negative",
    "newaxis", "nextafter", "nonzero", "not_equal", "number", "object_", "ogrid", "ones", "ones_like", "outer",
    "packbits", "pad", "partition", "percentile", "permute_dims", "pi", "piecewise", "place", "poly", "polyadd",
    "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval", "positive", "pow", "power",
    "printoptions", "prod", "promote_types", "ptp", "put", "put_along_axis", "quantile", "r_", "rad2deg", "radians",
    "ravel", "ravel_multi_index", "real", "reciprocal", "remainder", "repeat", "reshape", "resize", "result_type",
    "right_shift", "rint", "roll", "rollaxis", "roots", "rot90", "round", "s_", "save", "savez", "searchsorted",
    "select", "set_printoptions", "setdiff1d", "setxor1d", "shape", "sign", "signbit", "signedinteger", "sin",
    "sinc", "single", "sinh", "size", "sort", "sort_complex", "spacing", "split", "sqrt", "square", "squeeze",
    "stack", "std", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile",
    "trace", "transpose", "trapezoid", "tri", "tril", "tril_indices", "tril_indices_from", "trim_zeros", "triu",
    "triu_indices", "triu_indices_from", "true_divide", "trunc", "ufunc", "uint", "uint8", "uint16", "uint32",
    "uint64", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "unpackbits",
    "unravel_index", "unsignedinteger", "unstack", "unwrap", "vander", "var", "vdot", "vecdot", "vecmat",
    "vectorize", "vsplit", "vstack", "where", "zeros", "zeros_like",
]


def __getattr__(name: str) -> _types.ModuleType:
    """These extensions load when first used."""
    if name in ("fft", "linalg", "special"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_einops_backend.install()
