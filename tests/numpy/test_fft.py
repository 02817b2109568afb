"""Fourier transforms against NumPy, and their transposes against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from array_checks import assert_same
from matrix_checks import drawn, split

import polyad as pa
import polyad.numpy as pnp
from polyad.lax.fourier import FftType, fft

TEXTS = split("""
    fft(z); fft(x, 3, 0); ifft(z, 9, norm="ortho"); rfft(x); rfft(x, 8, 1, "forward"); irfft(z); irfft(z, 7, 0)
    irfft(z, 1); hfft(z, norm="ortho"); hfft(z, 5); ihfft(x); ihfft(x, norm="forward"); fft2(z); ifft2(z, (2, 9))
    rfft2(x, axes=(2, 0)); irfft2(z, (3, 5), norm="forward"); fftn(x); ifftn(z, (4,), (1,)); rfftn(x); irfftn(z)
    fftshift(x); ifftshift(x, -1); fftfreq(x.shape[-1], 0.5); rfftfreq(x.shape[-1])
""")


def transforms(xp):
    return lambda x, z: [eval(text, vars(xp.fft) | {"x": x, "z": z}) for text in TEXTS]


def signals(n):
    return drawn(2, 3, n), drawn(2, 3, n, dtype=complex)


def test_values_at_every_length():
    compiled = pa.jit(transforms(pnp), shapes=("(_, _, n)", "(_, _, n)"))
    for n in (12, 11, 2):
        for function in (compiled, transforms(pnp)):
            for text, found, wanted in zip(TEXTS, function(*signals(n)), transforms(np)(*signals(n)), strict=True):
                assert_same(found, wanted, f"{text} at {n}")
    assert compiled.stats().traces == 1 and set(pnp.fft.__all__) == {name for name in dir(jnp.fft) if name[0] != "_"}


@pytest.mark.parametrize("n", [4, 5])
def test_transposes_are_adjoint(n):
    """Re <c, T x> == Re <T' c, x>, with no conjugates."""
    given = signals(n)
    for k, text in enumerate(TEXTS[:-2]):
        y, pull_back = pa.vjp(lambda x, z, text=text: eval(text, vars(pnp.fft) | {"x": x, "z": z}), *given)
        c = drawn(*y.shape, dtype=y.dtype, seed=k)
        assert_same(
            sum(pnp.sum(a * b).real for a, b in zip(pull_back(c), given, strict=True)), pnp.sum(c * y).real, text
        )


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "bool"])
def test_types_are_those_of_jax(dtype):
    x = np.ones(4, dtype)
    for name in ("fft", "rfft", "irfft"):
        found = pa.jit(lambda x, name=name: getattr(pnp.fft, name)(x, norm="ortho"))(x)
        assert found.dtype == jax.eval_shape(getattr(jnp.fft, name), x).dtype


def test_lax_form_and_errors():
    x, z = signals(4)
    assert_same([fft(x, "rfft", (3, 4)), fft(z, FftType.IRFFT, (7,))], [np.fft.rfft2(x), np.fft.irfft(z, 7)])
    assert pa.jit(pnp.fft.fft)(z[:0]).shape == (0, 3, 4)
    for call, message in [
        (lambda: fft(z, "fft", (5,)), "ending in"),
        (lambda: pnp.fft.rfft(z), "real signal"),
        (lambda: pnp.fft.fft(z[..., :0]), "at least one point"),
        (lambda: pnp.fft.fft(z, norm="unit"), "norm"),
        (lambda: pnp.fft.fftn(z, (2,), (0, 1)), "differ in number"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
