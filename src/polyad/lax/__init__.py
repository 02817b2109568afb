"""The primitives as users call them, with the signatures of `jax.lax`."""

# isort: skip_file
# fmt: off

import importlib as _importlib
import types as _types
import typing as _typing

from polyad.lax.collectives import (
    all_gather, all_to_all, axis_index, axis_size, pmax, pmean, pmin, ppermute, psum, psum_scatter,
)
from polyad.lax.branches import cond, switch
from polyad.lax.conversion import bitcast_convert_type, convert_element_type, reduce_precision
from polyad.lax.convolutions import (
    ConvDimensionNumbers, conv, conv_dimension_numbers, conv_general_dilated, conv_transpose,
    conv_with_general_padding, reduce_window,
)
from polyad.lax.cumulative import associative_scan, cumlogsumexp, cummax, cummin, cumprod, cumsum
from polyad.lax.elementwise import (
    RoundingMethod, abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_not, bitwise_or,
    bitwise_xor, cbrt, ceil, clamp, clz, complex, conj, cos, cosh, div, eq, exp, exp2, expm1, floor, ge, gt, imag,
    integer_pow, is_finite, le, log, log1p, logistic, lt, max, min, mul, ne, neg, nextafter, population_count, pow,
    real, reciprocal, rem, round, rsqrt, select, select_n, shift_left, shift_right_arithmetic, shift_right_logical,
    sign, sin, sinh, sqrt, square, stop_gradient, sub, tan, tanh,
)
from polyad.lax.feeds import after_all, create_token, infeed, outfeed
from polyad.lax.fourier import FftType, fft
from polyad.lax.gathering import (
    GatherDimensionNumbers, ScatterDimensionNumbers, gather, index_take, scatter, scatter_add, scatter_apply,
    scatter_max, scatter_min, scatter_mul, scatter_sub,
)
from polyad.lax.general_reduce import reduce
from polyad.lax.loops import fori_loop, map, scan, while_loop
from polyad.lax.patches import conv_general_dilated_local, conv_general_dilated_patches
from polyad.lax.products import Precision, batch_matmul, dot, dot_general
from polyad.lax.random_bits import RandomAlgorithm, rng_bit_generator, rng_uniform
from polyad.lax.reductions import (
    argmax, argmin, reduce_and, reduce_max, reduce_min, reduce_or, reduce_prod, reduce_sum, reduce_xor,
)
from polyad.lax.shapes import (
    broadcast, broadcast_in_dim, broadcast_shapes, broadcast_to_rank, broadcasted_iota, collapse, concatenate,
    expand_dims, full, full_like, iota, pad, padtype_to_pads, reshape, rev, split, squeeze, tile, transpose,
    broadcast_like, empty, stack, unstack,
)
from polyad.lax.slicing import (
    dynamic_index_in_dim, dynamic_slice, dynamic_slice_in_dim, dynamic_update_index_in_dim, dynamic_update_slice,
    dynamic_update_slice_in_dim, index_in_dim, slice, slice_in_dim,
)
from polyad.lax.solvers import custom_linear_solve, custom_root
from polyad.lax.sorting import approx_max_k, approx_min_k, sort, sort_key_val, top_k
from polyad.lax.special import (
    bessel_i0e, bessel_i1e, betainc, digamma, erf, erf_inv, erfc, igamma, igamma_grad_a, igammac, lgamma, polygamma,
    random_gamma_grad, zeta,
)
from polyad.lax.windows import GatherScatterMode

if _typing.TYPE_CHECKING:
    from polyad.lax import linalg

__all__ = [
    "ConvDimensionNumbers", "FftType", "GatherDimensionNumbers", "GatherScatterMode", "Precision", "RandomAlgorithm",
    "RoundingMethod", "ScatterDimensionNumbers", "abs", "acos", "acosh", "add", "after_all", "all_gather", "all_to_all",
    "approx_max_k", "approx_min_k", "argmax", "argmin", "asin", "asinh", "associative_scan", "atan", "atan2", "atanh",
    "axis_index", "axis_size", "batch_matmul", "bessel_i0e", "bessel_i1e", "betainc", "bitcast_convert_type",
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "broadcast", "broadcast_in_dim", "broadcast_like",
    "broadcast_shapes", "broadcast_to_rank", "broadcasted_iota", "cbrt", "ceil", "clamp", "clz", "collapse", "complex",
    "concatenate", "cond", "conj", "conv", "conv_dimension_numbers", "conv_general_dilated",
    "conv_general_dilated_local", "conv_general_dilated_patches", "conv_transpose", "conv_with_general_padding",
    "convert_element_type", "cos", "cosh", "create_token", "cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum",
    "custom_linear_solve", "custom_root", "digamma", "div", "dot", "dot_general", "dynamic_index_in_dim",
    "dynamic_slice", "dynamic_slice_in_dim", "dynamic_update_index_in_dim", "dynamic_update_slice",
    "dynamic_update_slice_in_dim", "empty", "eq", "erf", "erf_inv", "erfc", "exp", "exp2", "expand_dims", "expm1",
    "fft", "floor", "fori_loop", "full", "full_like", "gather", "ge", "gt", "igamma", "igamma_grad_a", "igammac",
    "imag", "index_in_dim", "index_take", "infeed", "integer_pow", "iota", "is_finite", "le", "lgamma", "linalg", "log",
    "log1p", "logistic", "lt", "map", "max", "min", "mul", "ne", "neg", "nextafter", "outfeed", "pad",
    "padtype_to_pads", "pmax", "pmean", "pmin", "polygamma", "population_count", "pow", "ppermute", "psum",
    "psum_scatter", "random_gamma_grad", "real", "reciprocal", "reduce", "reduce_and", "reduce_max", "reduce_min",
    "reduce_or", "reduce_precision", "reduce_prod", "reduce_sum", "reduce_window", "reduce_xor", "rem", "reshape",
    "rev", "rng_bit_generator", "rng_uniform", "round", "rsqrt", "scan", "scatter", "scatter_add", "scatter_apply",
    "scatter_max", "scatter_min", "scatter_mul", "scatter_sub", "select", "select_n", "shift_left",
    "shift_right_arithmetic", "shift_right_logical", "sign", "sin", "sinh", "slice", "slice_in_dim", "sort",
    "sort_key_val", "split", "sqrt", "square", "squeeze", "stack", "stop_gradient", "sub", "switch", "tan", "tanh",
    "tile", "top_k", "transpose", "unstack", "while_loop", "zeta",
]


def __getattr__(name: str) -> _types.ModuleType:
    """Linear algebra loads when first used."""
    if name == "linalg":
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
