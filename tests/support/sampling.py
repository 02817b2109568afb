"""Drawing arrays of a type such as "float64[m, n + 1]", and comparing trees of results."""

import contextlib

import ml_dtypes
import numpy as np

import polyad as pa

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def kind(dtype):
    """NumPy's letter for the dtype, with bfloat16 among the floats."""
    return "f" if np.dtype(dtype) == BFLOAT16 else np.dtype(dtype).kind


@contextlib.contextmanager
def with_bits(bits):
    """Make the widest types those of 32 or 64 bits."""
    before = pa.config.settings.enable_x64
    pa.config.update("enable_x64", bits == 64)
    try:
        yield
    finally:
        pa.config.update("enable_x64", before)


def canonical(dtype):
    """What the dtype stands for at the present width."""
    dtype = np.dtype(dtype)
    is_wide = dtype.itemsize == (16 if dtype.kind == "c" else 8)
    return np.dtype(f"{dtype.kind}{dtype.itemsize // 2}") if is_wide and not pa.config.settings.enable_x64 else dtype


def shape_at(dims, sizes):
    """The ints that text such as "m, n + 1" stands for."""
    return tuple(eval(f"[{dims}]", dict(sizes)))


def draw(rng, shape, dtype, low=None, high=None):
    """Uniform values from `low` up to `high`. By default floats lie within 1 of zero, and integers within 9."""
    if kind(dtype) == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind(dtype) in "iu":
        low, high = (-9, 10) if low is None else (low, high)
        low = max(low, np.iinfo(dtype).min)
        return np.asarray(rng.integers(low, max(high, low + 1), shape)).astype(dtype)
    values = rng.uniform(*((-1, 1) if low is None else (low, high)), shape)
    return np.asarray(values + 1j * rng.uniform(-1, 1, shape) if kind(dtype) == "c" else values).astype(dtype)


def flat(result):
    return [leaf for part in result for leaf in flat(part)] if isinstance(result, tuple | list) else [result]


def leaves(result):
    return list(map(np.asarray, flat(result)))


def widened(x):
    return x.astype(np.complex128 if kind(x.dtype) == "c" else np.float64)


def largest(result):
    """The magnitude of the largest finite float in a tree of arrays, or 0."""
    sizes = [np.abs(widened(x)) for x in leaves(result) if kind(x.dtype) in "fc"]
    return max((x[np.isfinite(x)].max(initial=0) for x in sizes), default=0.0)


def assert_agree(found, expected, tolerance, context="", terms=0.0):
    """Assert equal types, equal integers, and floats within `tolerance(dtype)` of each array's largest element.

    A result that cancels keeps the error of what it was made from. `terms` is the size of that, for all the arrays
    or for each, and counts where it is the larger. Derive it from the data: a constant would hide small results.
    """
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected), f"{context}: {len(found)} results, not {len(expected)}"
    for position, (x, y, term) in enumerate(zip(found, expected, np.broadcast_to(terms, len(found)), strict=True)):
        where = f"{context}: result {position}"
        assert (x.dtype, x.shape) == (y.dtype, y.shape), (
            f"{where} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
        )
        wrong = x != y
        if kind(y.dtype) in "fc" and wrong.any():
            # Below the normal range, the spacing of floats stops shrinking.
            scale = max(largest(y), term, float(ml_dtypes.finfo(y.dtype).smallest_normal))
            allowed, x, y = tolerance(y.dtype) * scale, widened(x), widened(y)
            with np.errstate(invalid="ignore"):
                wrong &= ~(np.abs(x - y) <= allowed) & ~(np.isnan(x) & np.isnan(y))
        assert not wrong.any(), (
            f"{where} differs at {wrong.sum()} of {wrong.size} places, first at {np.argwhere(wrong)[0].tolist()}: "
            f"{x[wrong][:4]} for {y[wrong][:4]}"
        )


def assert_near(found, expected, rtol=1e-7, *, of_largest, terms=0.0, **options):
    """NumPy's `assert_allclose`, whose `atol` is a fraction of the largest expected element, or of the `terms`."""
    np.testing.assert_allclose(found, expected, rtol, of_largest * max(largest(expected), terms), **options)
