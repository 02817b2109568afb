"""The native Fourier transforms, against SciPy's in extended precision."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.fft

import polyad as pa
import polyad.numpy as pnp
from polyad.backends.cpu.python.libraries import memory_usage

RNG = np.random.default_rng(0)
# Every short length, then each radix, folded lines, primes, and lengths with a large prime factor.
LENGTHS = [*range(2, 70), 97, 101, 194, 202, 243, 256, 625, 1000, 1009, 2310, 4096, 6561, 9409, 10_007, 65_536]


def draw(shape, dtype):
    x = RNG.normal(size=shape)
    return (x + 1j * RNG.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def error(found, name, x, *options):
    """Relative to the norm, in units of the last place."""
    exact = getattr(scipy.fft, name)(x.astype(np.result_type(x, np.longdouble)), *options)
    return np.linalg.norm((np.asarray(found) - exact).ravel()) / np.linalg.norm(exact.ravel()) / np.finfo(x.dtype).eps


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "fft2"])
def test_one_compile_is_accurate_at_every_length(name, dtype):
    f = pa.jit(lambda x, like: getattr(pnp.fft, name)(x, *like.shape * (name == "irfft")), shapes=("(m, k)", "n"))
    for n in LENGTHS:
        for rows in 1, 2, 9 if n < 5000 else 3:
            x = draw((rows, n // 2 + 1 if name == "irfft" else n), np.finfo(dtype).dtype if name == "rfft" else dtype)
            assert error(f(x, np.empty(n)), name, x, *[n] * (name == "irfft")) < 3, (rows, n)


@pytest.mark.parametrize("shape", [(3000, 2), (101, 3), (4, 6, 10), (7, 300, 5), (0, 4, 4)])
def test_leading_axes(shape):
    x, axes = draw(shape, "float64"), (-2, -1) if 0 in shape else None
    spectrum, back = pa.jit(
        lambda x: (y := pnp.fft.rfftn(x, axes=axes), pnp.fft.irfftn(y, shape[-2:] if axes else shape))
    )(x)
    np.testing.assert_allclose(spectrum, np.fft.rfftn(x, axes=axes), atol=1e-12)
    np.testing.assert_allclose(back, x, atol=1e-14)


def test_a_nan_stays_in_its_row():
    x = draw((6, 64), "float64")
    x[1, 5], x[2] = np.nan, 1e300
    found = np.asarray(pa.jit(pnp.fft.rfft)(x))
    assert np.isnan(found[1]).all() and error(found[[0, 3, 4, 5]], "rfft", x[[0, 3, 4, 5]]) < 2


def test_threads_share_the_tables_while_those_come_and_go():
    f, before = pa.jit(pnp.fft.fft, shapes=("n",)), memory_usage().live
    rows = [draw(n, "complex128") for n in [*RNG.integers(2, 700, 1500), *[64] * 500]]
    f(rows[0])
    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(lambda x: abs(np.asarray(f(x)) - np.fft.fft(x)).max(), rows)) < 1e-12
    assert memory_usage().live <= before
