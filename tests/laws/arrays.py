"""Shapes, reductions, running totals, products and sorting."""

import numpy as np

import polyad.numpy as pnp
from laws.case import BITS, FLOAT, INEXACT, NUMBER, ORDERED, REAL, Case
from polyad import lax

MATRIX, CUBE, ROWS = "T[m, n]", "T[k, m, n]", "T[m, n + 1]"
FACTORS = "T[m, n] in -1.5, 1.5"


def dilated(x, value):
    """Two more rows before and one after. Along a row, one between neighbours, less the first and plus two."""
    (m, n), result = x.shape, np.full((len(x) + 3, 2 * x.shape[1] + 1), value)
    result[2 : 2 + m, : 2 * n : 2] = x
    return result[:, 1:]


SHAPES = [
    Case("broadcast", lambda x, y: lax.broadcast_in_dim(x, (y.shape[0], x.shape[0], 3), (1, 2)),
         lambda x, y: np.broadcast_to(x, (len(y), len(x), 3)), "T[n, 1]; bool[m]"),
    Case("flatten", pnp.ravel, np.ravel, MATRIX),
    Case("reshape", lambda x: lax.reshape(x, (x.shape[1], 2, x.shape[0])),
         lambda x: x.reshape(x.shape[1], 2, len(x)), "T[m, n, 2]"),
    Case("reshape_in_order", lambda x: lax.reshape(x, (x.size,), (1, 0)), lambda x: x.T.ravel(), MATRIX, FLOAT),
    Case("squeeze", lambda x: lax.expand_dims(lax.squeeze(x, (1,)), (0,)), lambda x: x.T, "T[n, 1]", FLOAT),
    Case("transpose", lambda x: lax.transpose(x, (2, 0, 1)), lambda x: x.transpose(2, 0, 1), CUBE),
    Case("rev", lambda x: lax.rev(x, (0, 1)), np.flip, MATRIX),
    Case("slice", lambda x: x[1:, :-1], lambda x: x[1:, :-1], MATRIX),
    Case("strided_slice", lambda x: x[::-2, 1::3], lambda x: x[::-2, 1::3], MATRIX, FLOAT),
    Case("pad", lambda x, value: lax.pad(x, value, [(2, 1, 0), (-1, 2, 1)]), dilated, f"{ROWS}; T[]"),
    Case("concatenate", lambda x, y: lax.concatenate([x, y, x], 1), lambda x, y: np.hstack([x, y, x]),
         "T[m, n]; T[m, k]"),
    Case("stack", lambda x, y: pnp.stack([x, y], 1), lambda x, y: np.stack([x, y], 1), "T[n]; T[n]", FLOAT),
    Case("iota", lambda x: x + lax.iota(x.dtype, x.shape[0]), lambda x: x + np.arange(len(x), dtype=x.dtype),
         dtypes=NUMBER),
    Case("size", lambda x: x * (x.size + 1), lambda x: x * (x.size + 1), dtypes=NUMBER),
]  # fmt: skip


def reduction(function, ufunc, operands=MATRIX, dtypes=NUMBER):
    """Along the rows, down the columns and over both are three different loops."""
    axes = [(0,), (1,), (0, 1)]
    return Case(
        function.__name__,
        lambda x: [function(x, axis) for axis in axes],
        lambda x: [ufunc.reduce(x, axis, x.dtype) for axis in axes],
        operands,
        dtypes,
        cancels=ufunc is np.add,
    )


def running(function, ufunc, operands=MATRIX, dtypes=NUMBER):
    return Case(
        function.__name__,
        lambda x: [function(x, 1), function(x, 0, reverse=True)],
        lambda x: [ufunc.accumulate(x, 1, x.dtype), ufunc.accumulate(x[::-1], 0, x.dtype)[::-1]],
        operands,
        dtypes,
    )


def compose(first, then):
    """Affine maps, each a slope and an offset. This is associative but does not commute."""
    return first[0] * then[0], first[1] * then[0] + then[1]


def compositions(slopes, offsets):
    """The first j maps composed, for each j from 0."""
    steps = [(np.ones((), slopes.dtype), np.zeros((), slopes.dtype))]
    with np.errstate(over="ignore"):
        for step in zip(slopes, offsets, strict=True):
            steps.append(compose(steps[-1], step))
    return [np.array(part) for part in zip(*steps, strict=True)]


REDUCTIONS = [
    reduction(lax.reduce_sum, np.add),
    reduction(lax.reduce_prod, np.multiply, FACTORS),
    reduction(lax.reduce_max, np.maximum, "T[m + 1, n + 1]", ORDERED),
    reduction(lax.reduce_min, np.minimum, "T[m + 1, n + 1]", ORDERED),
    reduction(lax.reduce_and, np.bitwise_and, dtypes=BITS),
    reduction(lax.reduce_or, np.bitwise_or, dtypes=BITS),
    reduction(lax.reduce_xor, np.bitwise_xor, dtypes=BITS),
    Case("argmax", lambda x: lax.argmax(x, 1, "int64"), lambda x: x.argmax(1), ROWS, ORDERED),
    Case("argmin", lambda x: lax.argmin(x, 0, "int32"), lambda x: x.argmin(0).astype("int32"), "T[m + 1, n]", ORDERED),
    Case("reduce", lambda a, b: lax.reduce((a, b), (pnp.ones((), a.dtype), pnp.zeros((), a.dtype)), compose, (0,)),
         lambda a, b: [part[-1] for part in compositions(a, b)], "T[n]; T[n]", NUMBER, slack=2),
    running(lax.cumsum, np.add),
    running(lax.cumprod, np.multiply, FACTORS),
    running(lax.cummax, np.maximum, dtypes=REAL),
    running(lax.cummin, np.minimum, dtypes=REAL),
    running(lax.cumlogsumexp, np.logaddexp, dtypes=FLOAT),
    Case("associative_scan", lambda a, b: lax.associative_scan(compose, (a, b)),
         lambda a, b: [part[1:] for part in compositions(a, b)], "T[n]; T[n]", FLOAT),
]  # fmt: skip


def product(name, dimension_numbers, formula, operands, dtypes=INEXACT):
    return Case(
        name,
        lambda x, y: lax.dot_general(x, y, dimension_numbers),
        lambda x, y: np.einsum(formula, x, y),
        operands,
        dtypes,
        cancels=any(dimension_numbers[0]),
    )


UNBATCHED = (), ()
PRODUCTS = [
    product("matrix_product", (((1,), (0,)), UNBATCHED), "mk,kn->mn", "T[m, k]; T[k, n]", (*NUMBER, np.dtype(bool))),
    product("inner_product", (((0,), (0,)), UNBATCHED), "n,n->", "T[n]; T[n]"),
    product("outer_product", (UNBATCHED, UNBATCHED), "m,n->mn", "T[m]; T[n]", FLOAT),
    product("matrix_times_vector", (((1,), (0,)), UNBATCHED), "mn,n->m", "T[m, n]; T[n]", FLOAT),
    product("batched_product", (((0,), (2,)), ((2,), (0,))), "nmk,kjn->kmj", "T[n, m, k]; T[k, 2, n]", FLOAT),
    Case("product_with_itself", lambda x: lax.dot(x, x), lambda x: x @ x, "T[n]", INEXACT),
]  # fmt: skip


def sorted_by(order, *arrays):
    return [np.take_along_axis(x, order, -1) for x in arrays]


def top_two(x):
    order = x.shape[1] - 1 - np.argsort(x[:, ::-1], kind="stable")[:, :-3:-1]
    return *sorted_by(order, x), order.astype("int32")


SORTING = [
    Case("sort", lambda x: lax.sort(x, 0), lambda x: np.sort(x, 0), MATRIX),
    Case("sort_by_two_keys", lambda *arrays: lax.sort(arrays, num_keys=2),
         lambda a, b, x: sorted_by(np.lexsort((b, a)), a, b, x), "bool[n]; int8[n] in 0, 3; T[n]", FLOAT),
    Case("top_k", lambda x: lax.top_k(x, 2), top_two, "T[m, n + 2]", REAL),
]  # fmt: skip

CASES = SHAPES + REDUCTIONS + PRODUCTS + SORTING
