"""`polyad.scipy.signal`, `fft` and `integrate` against SciPy."""

import functools

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.signal
from array_checks import assert_same, check_batching, check_derivatives, check_sizes, check_values

import polyad as pa
from polyad.scipy import fft, integrate, signal

MODES = "full", "same", "valid"


def draw(*shape, kind=float):
    rng = np.random.default_rng(shape)
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind is complex else 0)


@pytest.mark.parametrize("name", ["convolve", "correlate", "fftconvolve", "convolve2d", "correlate2d"])
@pytest.mark.parametrize("mode", MODES)
def test_convolutions(name, mode):
    shapes = [((6, 5), (3, 2)), ((2, 3), (4, 6)), ((4, 4), (4, 1))]
    shapes += [] if "2d" in name else [((7,), (4,)), ((3,), (6,)), ((3, 4, 3), (2, 2, 3)), ((), ())]
    for first, second in shapes + [((2, 5), (4, 2))] * (mode != "valid"):
        for kind in (float, complex):
            x, w = draw(*first, kind=kind), draw(*second, kind=kind) * 2
            # In mode "valid", SciPy's `correlate2d` conjugates the smaller array, whichever that is.
            oracle = getattr(scipy.signal, name.removesuffix("2d") if mode == "valid" else name)
            assert_same(getattr(signal, name)(x, w, mode), oracle(x, w, mode), (first, second))


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
@pytest.mark.parametrize("options", [{"boundary": "wrap"}, {"boundary": "symm"}, {"fillvalue": 2.5}])
def test_boundaries(name, options):
    for mode in MODES:
        arguments = draw(5, 6), draw(2, 3), mode
        assert_same(getattr(signal, name)(*arguments, **options), getattr(scipy.signal, name)(*arguments, **options))


@pytest.mark.parametrize("options", [{}, {"type": "constant"}, {"axis": 0}, {"bp": [1, 4]}])
def test_detrend(options):
    assert_same(signal.detrend(draw(5, 9), **options), scipy.signal.detrend(draw(5, 9), **options))


SEGMENTS = [
    {"nperseg": 8},
    {"nperseg": 7, "noverlap": 2, "nfft": 11, "fs": 3.0, "detrend": "linear"},
    {"nperseg": 6, "window": ("tukey", 0.3), "return_onesided": False, "axis": 0},
    {"nperseg": 5, "window": np.arange(1.0, 6), "noverlap": 4, "detrend": lambda x: x - x[..., :1]},
]


@pytest.mark.parametrize("options", SEGMENTS)
def test_spectra(options):
    x, y = draw(21, 30), draw(21, 30)[::-1] ** 2
    for more in [{}, {"boundary": None, "padded": False}, *({"boundary": b} for b in ("even", "odd", "constant"))]:
        assert_same(signal.stft(x, **options, **more), scipy.signal.stft(x, **options, **more), more)
    for more in [{}, {"scaling": "spectrum", "average": "median"}]:
        assert_same(signal.welch(x, **options, **more), scipy.signal.welch(x, **options, **more), more)
        assert_same(signal.csd(x, y, **options, **more), scipy.signal.csd(x, y, **options, **more), more)


def test_complex_unequal_and_short_signals():
    z, y = draw(40, kind=complex), draw(33)
    assert_same(signal.csd(z, y, nperseg=8), scipy.signal.csd(z, y, nperseg=8, return_onesided=False))
    with pytest.warns(UserWarning, match="cut to the signal's length"):
        assert_same(signal.welch(y), scipy.signal.welch(y, nperseg=33))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nperseg": 9, "noverlap": 6, "fs": 2.0},
        {"nperseg": 6, "nfft": 8, "boundary": False},
        {"input_onesided": False},
    ],
)
def test_istft(options):
    z = draw(2, 5, 7, kind=complex)
    assert_same(signal.istft(z[0], window="hamming", **options), scipy.signal.istft(z[0], window="hamming", **options))
    axes = {"time_axis": 0, "freq_axis": 2, "window": "hamming", **options}
    assert_same(signal.istft(z.transpose(2, 0, 1), **axes)[1], scipy.signal.istft(z.transpose(2, 0, 1), **axes)[1])


@pytest.mark.parametrize("type", [2, 3])
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_cosine_transforms(type, norm):
    single = [{}, {"n": 3, "axis": 0}, {"n": 8}, {"n": 1}]
    several = [{}, {"s": (6, 2)}, {"axes": (2, 0), "s": (3, 3)}, {"axes": 1}]
    for name, choices in {"dct": single, "idct": single, "dctn": several, "idctn": several}.items():
        for options, kind in zip(choices, (float, complex, float, float), strict=True):
            x = draw(4, 3, 5, kind=kind)
            found, expected = (getattr(module, name)(x, type, norm=norm, **options) for module in (fft, scipy.fft))
            assert_same(found, expected, (name, options))


def filters(signal, fft, integrate, x):
    w = np.array([1.0, -2.0, 0.5, 3.0])
    smooth = [signal.convolve(x, w, "same"), signal.correlate(x, w, "valid"), signal.fftconvolve(x, x)]
    return [*smooth, signal.detrend(x), fft.dct(x, norm="ortho"), fft.idct(x), integrate.trapezoid(x * x, dx=0.5)]


def spectra(signal, fft, integrate, x):
    _, times, z = signal.stft(x, nperseg=4)
    return [times, signal.istft(z * z)[1], signal.welch(x, nperseg=4)[1], signal.csd(x, x * x, nperseg=4)[1].imag]


@pytest.mark.sampled(2, seed="program")
@pytest.mark.parametrize("program", [filters, spectra])
def test_transformations(program):
    ours = functools.partial(program, signal, fft, integrate)
    oracle = functools.partial(program, scipy.signal, scipy.fft, scipy.integrate)
    check_sizes(ours, lambda n: [draw(n)], ("n",), oracle, lengths=(4, 9))
    check_derivatives(ours, draw(7), oracle=oracle)
    check_batching(ours, [draw(2, 7)], oracle)


@pytest.mark.parametrize("program", [filters, spectra])
def test_float32_stays_float32(program, narrow):
    found = pa.jit(functools.partial(program, signal, fft, integrate))(draw(12).astype(np.float32))
    for part, expected in zip(found, program(scipy.signal, scipy.fft, scipy.integrate, draw(12)), strict=True):
        assert part.dtype == np.float32
        np.testing.assert_allclose(part, expected, atol=2e-5)


def test_lists_and_integers():
    assert_same(signal.convolve([1, 2, 3], [0, 1], method="fft"), np.array([0.0, 1, 2, 3]))
    assert_same(fft.dct([1, 2, 4]), scipy.fft.dct([1, 2, 4]))
    check_values(lambda x: signal.welch(x, nperseg=4), [np.arange(9)], lambda x: scipy.signal.welch(1.0 * x, nperseg=4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: signal.convolve(draw(3), draw(3, 3)), "same number of axes"),
        (lambda: signal.convolve(draw(2, 5), draw(4, 2), "valid"), "fit inside"),
        (lambda: signal.convolve(draw(0), draw(3)), "empty"),
        (lambda: signal.detrend(draw(4), bp=[7]), "breakpoints"),
        (lambda: signal.stft(draw(20), nperseg=4, noverlap=4), "noverlap < nperseg"),
        (lambda: signal.welch(draw(20), window=np.ones(3), nperseg=4), "window must be 4"),
        (lambda: signal.istft(draw(5, 4), noverlap=0), "gaps"),
        (lambda: fft.dct(draw(4), type=1), "type is one of"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, pa.ShapeError), match=message):
        call()
