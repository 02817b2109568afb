"""NumPy's interface, on arrays that can be traced."""

# isort: skip_file
# fmt: off

from numpy import (
    complexfloating, e, euler_gamma, floating, generic, inexact, inf, integer, nan, newaxis, number,
    pi, signedinteger, unsignedinteger,
)

from polyad.numpy import linalg, methods  # noqa: F401 (it fills in the operators of `Array`)
from polyad.numpy.creation import (
    arange, array, asarray, astype, copy, empty, empty_like, full, full_like, linspace, ones, ones_like,
    zeros, zeros_like,
)
from polyad.numpy.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum, nancumprod, nancumsum
from polyad.numpy.distinct import unique, unique_all, unique_counts, unique_inverse, unique_values
from polyad.numpy.einstein import einsum
from polyad.numpy.elementwise import (
    abs, absolute, add, around, ceil, clip, conj, conjugate, copysign, divide, divmod, fabs, floor,
    floor_divide, fmax, fmin, fmod, heaviside, imag, maximum, minimum, mod, multiply, nan_to_num, negative,
    nextafter, positive, pow, power, real, reciprocal, remainder, rint, round, sign, square, subtract,
    true_divide, trunc,
)
from polyad.numpy.filters import argwhere, compress, extract, flatnonzero, nonzero, repeat
from polyad.numpy.indexing import take, take_along_axis
from polyad.numpy.joining import (
    append, array_split, column_stack, concat, concatenate, dstack, hsplit, hstack, split, stack, unstack,
    vsplit, vstack,
)
from polyad.numpy.logic import (
    allclose, array_equal, bitwise_and, bitwise_count, bitwise_invert, bitwise_left_shift, bitwise_not,
    bitwise_or, bitwise_right_shift, bitwise_xor, equal, greater, greater_equal, invert, isclose, isfinite,
    isinf, isnan, isneginf, isposinf, left_shift, less, less_equal, logical_and, logical_not, logical_or,
    logical_xor, not_equal, right_shift, select, signbit, where,
)
from polyad.numpy.maths import (
    acos, acosh, angle, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh, atan, atan2,
    atanh, cbrt, cos, cosh, deg2rad, degrees, exp, exp2, expm1, hypot, log, log10, log1p, log2, logaddexp,
    rad2deg, radians, sin, sinc, sinh, sqrt, tan, tanh,
)
from polyad.numpy.matrices import (
    diag, diag_indices, diagonal, eye, identity, meshgrid, trace, tri, tril, tril_indices, triu, triu_indices,
)
from polyad.numpy.padding import diff, pad, roll, tile
from polyad.numpy.products import cross, dot, inner, kron, matmul, outer, tensordot, vdot, vecdot
from polyad.numpy.reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, max, min, prod, ptp, sum,
)
from polyad.numpy.scalar_types import (
    bfloat16, bool, bool_, cdouble, complex128, complex64, complex_, csingle, double, dtype, finfo, float16, float32,
    float64, float_, iinfo, int16, int32, int64, int8, int_, iscomplexobj, isrealobj, isscalar, issubdtype,
    ndarray, promote_types, result_type, single, uint, uint16, uint32, uint64, uint8,
)
from polyad.numpy.shapes import (
    atleast_1d, atleast_2d, atleast_3d, broadcast_arrays, broadcast_shapes, broadcast_to, expand_dims, flip,
    fliplr, flipud, matrix_transpose, moveaxis, ndim, permute_dims, ravel, reshape, shape, size, squeeze,
    swapaxes, transpose,
)
from polyad.numpy.sorting import argsort, sort
from polyad.numpy.statistics import (
    average, mean, nanmax, nanmean, nanmin, nanprod, nanstd, nansum, nanvar, std, var,
)
from polyad.numpy import protocols  # noqa: F401 (it makes NumPy's own functions work on `Array`)

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "amax", "amin", "angle", "any", "append",
    "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin",
    "argsort", "argwhere", "around", "array", "array_equal", "array_split", "asarray", "asin", "asinh",
    "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "average", "bfloat16",
    "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bool", "bool_", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "cbrt", "cdouble", "ceil", "clip", "column_stack", "complex64", "complex128", "complex_",
    "complexfloating", "compress", "concat", "concatenate", "conj", "conjugate", "copy", "copysign", "cos",
    "cosh", "count_nonzero", "cross", "csingle", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum",
    "deg2rad", "degrees", "diag", "diag_indices", "diagonal", "diff", "divide", "divmod", "dot", "double",
    "dstack", "dtype", "e", "einsum", "empty", "empty_like", "equal", "euler_gamma", "exp", "exp2",
    "expand_dims", "expm1", "extract", "eye", "fabs", "finfo", "flatnonzero", "flip", "fliplr", "flipud",
    "float16", "float32", "float64", "float_", "floating", "floor", "floor_divide", "fmax", "fmin", "fmod",
    "full", "full_like", "generic", "greater", "greater_equal", "heaviside", "hsplit", "hstack", "hypot",
    "identity", "iinfo", "imag", "inexact", "inf", "inner", "int8", "int16", "int32", "int64", "int_",
    "integer", "invert", "isclose", "iscomplexobj", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "isrealobj", "isscalar", "issubdtype", "kron", "left_shift", "less", "less_equal", "linalg", "linspace",
    "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "matrix_transpose", "max", "maximum", "mean", "meshgrid", "min", "minimum", "mod", "moveaxis",
    "multiply", "nan", "nan_to_num", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar", "ndarray", "ndim", "negative", "newaxis", "nextafter", "nonzero",
    "not_equal", "number", "ones", "ones_like", "outer", "pad", "permute_dims", "pi", "positive", "pow",
    "power", "prod", "promote_types", "ptp", "rad2deg", "radians", "ravel", "real", "reciprocal", "remainder",
    "repeat", "reshape", "result_type", "right_shift", "rint", "roll", "round", "select", "shape", "sign",
    "signbit", "signedinteger", "sin", "sinc", "single", "sinh", "size", "sort", "split", "sqrt", "square",
    "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh",
    "tensordot", "tile", "trace", "transpose", "tri", "tril", "tril_indices", "triu", "triu_indices",
    "true_divide", "trunc", "uint", "uint8", "uint16", "uint32", "uint64", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unsignedinteger", "unstack", "var", "vdot", "vecdot",
    "vsplit", "vstack", "where", "zeros", "zeros_like",
]
