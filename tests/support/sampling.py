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


def assert_agree(found, expected, tolerance, context=""):
    """Assert equal types, equal integers, and floats within `tolerance(dtype)` of each array's scale."""
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected), f"{context}: {len(found)} results, not {len(expected)}"
    for position, (x, y) in enumerate(zip(found, expected, strict=True)):
        where = f"{context}: result {position}"
        assert (x.dtype, x.shape) == (y.dtype, y.shape), (
            f"{where} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
        )
        wrong = x != y
        if kind(y.dtype) in "fc" and wrong.any():
            allowed, x, y = tolerance(y.dtype), widened(x), widened(y)
            scale = np.abs(y[np.isfinite(y)]).max(initial=1.0)
            with np.errstate(invalid="ignore"):
                wrong &= ~(np.abs(x - y) <= allowed * scale) & ~(np.isnan(x) & np.isnan(y))
        assert not wrong.any(), (
            f"{where} differs at {wrong.sum()} of {wrong.size} places, first at {np.argwhere(wrong)[0].tolist()}: "
            f"{x[wrong][:4]} for {y[wrong][:4]}"
        )
