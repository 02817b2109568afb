"""Reading and writing at positions that are data, and sizes that depend on data."""

import numpy as np

import polyad.numpy as pnp
from laws.case import ANY, FLOAT, INEXACT, INTEGER, NUMBER, REAL, Case
from polyad import lax

INDICES = "int64[k] in -n - 1, n + 1"
ANYWHERE = "int32[k] in -2*n - 3, 2*n + 3"
COLUMN_PAIRS = lax.GatherDimensionNumbers((0, 2), (), (1,))


def update(name, ufunc, dtypes):
    """There are often more indices than rows, so updates collide."""

    def reference(x, indices, values):
        result = x.copy()
        for index, value in zip(indices, values, strict=True):
            result[index] = ufunc(result[index], value)
        return result

    return Case(
        f"at_{name}",
        lambda x, indices, values: getattr(x.at[indices], name)(values),
        reference,
        f"T[n + 1, 2]; {INDICES}; T[k, 2]",
        dtypes,
    )


def inside(x, indices):
    return (-len(x) <= indices) & (indices < len(x))


def filled(x, indices):
    return np.array([x[i] if fits else 2 for i, fits in zip(indices, inside(x, indices), strict=True)], x.dtype)


def dropped(x, indices, values):
    result, fits = x.copy(), inside(x, indices)
    np.add.at(result, indices[fits], values[fits])
    return result


def window(x, start, size):
    start = min(max(start + len(x) if start < 0 else start, 0), len(x) - size)
    return slice(start, start + size)


def overwritten(x, where, values):
    result = x.copy()
    result[where] = values
    return result


def windows_added(x, starts, values):
    result = x.copy()
    for (start,), value in zip(starts, values, strict=True):
        result[:, start : start + 2] += value
    return result


def moments(np, y):
    """Sums that depend on the order and the length of `y`, so that their own size is fixed."""
    return np.sum(y * np.arange(1, y.shape[0] + 1).astype(y.dtype)), np.sum(y * y[::-1])


def selecting(name, function, operands, dtypes=INEXACT):
    return Case(
        name,
        lambda *arrays: moments(pnp, function(pnp, *arrays)),
        lambda *arrays: moments(np, function(np, *arrays)),
        operands,
        dtypes,
        slack=4,
        cancels=True,
    )


CASES = [
    Case("take", lambda x, i: x[i], lambda x, i: x[i], f"T[n + 1]; {INDICES}"),
    Case("take_by", lambda x, i: x[i], lambda x, i: x[i], "float32[n + 1, 3]; T[k] in -n - 1, n + 1", INTEGER),
    Case("take_columns", lambda x, i: x[:, i], lambda x, i: x[:, i], f"T[m, n + 1]; {INDICES}", FLOAT),
    Case("take_points", lambda x, i, j: x[i[:, None], j], lambda x, i, j: x[i[:, None], j],
         f"T[m + 1, n + 1]; int32[2] in 0, m + 1; {INDICES}", FLOAT),
    Case("take_along_axis", lambda x, i: pnp.take_along_axis(x, i, 1), lambda x, i: np.take_along_axis(x, i, 1),
         "T[m, n + 1]; int64[m, k] in 0, n + 1", FLOAT),
    Case("take_or_fill", lambda x, i: x.at[i].get(mode="fill", fill_value=2), filled, f"T[n]; {ANYWHERE}", FLOAT),
    Case("take_clipped", lambda x, i: pnp.take(x, i, mode="clip"), lambda x, i: np.take(x, i, mode="clip"),
         "T[n + 1]; int32[k] in 0, 2*n + 3", FLOAT),
    update("set", lambda _, value: value, ANY),
    update("add", np.add, NUMBER),
    update("multiply", np.multiply, NUMBER),
    update("max", np.maximum, REAL),
    update("min", np.minimum, REAL),
    Case("add_or_drop", lambda x, i, values: x.at[i].add(values, mode="drop"), dropped,
         f"T[n]; {ANYWHERE}; T[k]", FLOAT),
    Case("dynamic_slice", lambda x, start: lax.dynamic_slice(x, (start,), (x.shape[0] - 3,)),
         lambda x, start: x[window(x, start, len(x) - 3)], "T[n + 3]; int32[] in -3, 6"),
    Case("dynamic_update_slice", lambda x, values, start: lax.dynamic_update_slice(x, values, (start,)),
         lambda x, values, start: overwritten(x, window(x, start, len(values)), values),
         "T[n + k]; T[n]; int32[] in -3, k + 3"),
    Case("gather", lambda x, starts: lax.gather(x, starts, COLUMN_PAIRS, (x.shape[0], 2)),
         lambda x, starts: x[:, starts + np.arange(2)], "T[m, n + 2]; int32[k, 1] in 0, n + 1", FLOAT),
    Case("scatter_add", lambda *arrays: lax.scatter_add(*arrays, lax.ScatterDimensionNumbers((1, 2), (), (1,))),
         windows_added, "T[m, n + 2]; int32[k, 1] in 0, n + 1; T[k, m, 2]", FLOAT),
    selecting("filter", lambda _, x, keep: x[keep], "T[n]; bool[n]"),
    selecting("prefix", lambda _, x, count: x[:count], "T[n]; int32[] in -n - 2, n + 2", FLOAT),
    selecting("two_filters", lambda _, x, keep: x[keep] * x[::-1][keep[::-1]], "T[n]; bool[n]", FLOAT),
    selecting("repeat", lambda np, x, counts: np.repeat(x, counts), "T[n]; int32[n] in 0, 3", FLOAT[:2]),
    selecting("unique", lambda np, x: np.unique(x), "T[n]", (FLOAT[0], INTEGER[0])),
    Case("set_where", lambda x, where, value: x.at[where].set(value), overwritten, "T[n]; bool[n]; T[]", FLOAT),
]  # fmt: skip
