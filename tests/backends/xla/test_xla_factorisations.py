"""Factorisations and Fourier transforms on XLA, where padding could reach them, and the calls made for a card."""

import re

import numpy as np
import pytest
import scipy.linalg

import polyad as pa
import polyad.numpy as pnp
from polyad.backends.xla import libraries, pjrt
from polyad.lax import linalg
from polyad.linalg.spectral import Svd

rng = np.random.default_rng(0)


def on_xla(function, *shapes):
    return pa.jit(function, shapes=shapes or None, backend="xla")


def draw(*shape, dtype=float):
    return (
        rng.normal(size=shape) + 1j * rng.normal(size=shape) if dtype is complex else rng.normal(size=shape)
    ).astype(dtype)


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def assert_orthonormal(x):
    np.testing.assert_allclose(adjoint(x) @ x, np.broadcast_to(np.eye(x.shape[-1]), (adjoint(x) @ x).shape), atol=1e-12)


def awkward(m, n, dtype):
    """A stack of a general matrix, zeros, and matrices of rank one with and without rows of zeros."""
    one = draw(m, 1, dtype=dtype) @ draw(1, n, dtype=dtype)
    return np.stack([draw(m, n, dtype=dtype), 0 * one, one, one * (np.arange(m) % 2)[:, None], np.eye(m, n)[::-1]])


SHAPES = [(5, 3), (2, 7), (6, 6), (8, 5), (3, 0), (0, 4), (1, 1)]


def check_svd(function, a):
    u, s, vh = map(np.asarray, function(a))
    np.testing.assert_allclose(s, np.linalg.svd(a, compute_uv=False), atol=1e-11)
    np.testing.assert_allclose(u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :], a, atol=1e-11)
    assert_orthonormal(u), assert_orthonormal(adjoint(vh))


@pytest.mark.parametrize(("dtype", "full"), [(float, True), (complex, False)])
def test_singular_vectors_stay_out_of_the_padding(dtype, full):
    svd = on_xla(lambda a: pnp.linalg.svd(a, full), "(b, m, n)")
    for shape in SHAPES:
        check_svd(svd, awkward(*shape, dtype))


@pytest.mark.parametrize("dtype", [float, complex])
def test_pivots_stay_out_of_the_padding(dtype):
    both = lambda a: (*linalg.lu(a), *linalg.qr(a, pivoting=True))
    compiled = on_xla(both, "(b, m, n)")
    for shape in SHAPES:
        a = awkward(*shape, dtype)
        lu, _, order, q, r, columns = map(np.asarray, compiled(a))
        k = min(shape)
        product = (np.tril(lu, -1)[..., :k] + np.eye(shape[0], k)) @ np.triu(lu)[:, :k]
        np.testing.assert_allclose(product, np.take_along_axis(a, order[..., None], 1), atol=1e-12)
        np.testing.assert_allclose(q @ r, np.take_along_axis(a, columns[:, None], 2), atol=1e-12)
        assert_orthonormal(q)
    a = draw(2, 5, 3, dtype=dtype)
    a[0, 1, 0], a[1, :, 0] = np.inf, np.nan
    assert (np.sort(compiled(a)[2]) == np.arange(5)).all()


@pytest.mark.parametrize("dtype", [float, complex])
def test_eigenvalues_of_the_padding_are_left_out(dtype):
    every = lambda a, h: (*pnp.linalg.eigh(h), *linalg.eig(a), *linalg.schur(a))
    compiled = on_xla(every, "(b, n, n)", "(b, n, n)")
    for n in 5, 2, 1, 8:
        h = (a := awkward(n, n, dtype)) + adjoint(a)
        w, v, values, left, right, t, z = map(np.asarray, compiled(a, h))
        np.testing.assert_allclose(w, np.linalg.eigvalsh(h), atol=1e-12)
        np.testing.assert_allclose(v * w[:, None] @ adjoint(v), h, atol=1e-12)
        np.testing.assert_allclose(a @ right, right * values[:, None], atol=1e-12)
        np.testing.assert_allclose(adjoint(left) @ a, adjoint(left) * values[..., None], atol=1e-12)
        np.testing.assert_allclose(np.linalg.norm([left, right], axis=-2), 1)
        np.testing.assert_allclose(z @ t @ adjoint(z), a, atol=1e-12)
        assert_orthonormal(v), assert_orthonormal(z)


@pytest.mark.parametrize("scale", [1e-300, 3e307])
def test_eigenvalues_at_the_ends_of_the_range(scale):
    a = np.array([[2.0, 1, 1], [1, -3, 1], [1, 1, 2]])
    found = on_xla(lambda a: pnp.linalg.eigvalsh(a, symmetrize_input=False), "(n, n)")(a * scale)
    np.testing.assert_allclose(found, np.linalg.eigvalsh(a) * scale, rtol=1e-13)


def everything(a):
    h = a @ a.mT.conj()
    results = pnp.linalg.cholesky(h), pnp.linalg.qr(a).R, pnp.linalg.eigvalsh(h), pnp.linalg.svdvals(a)
    results += (abs(pnp.linalg.eigvals(a)).sum(-1), linalg.hessenberg(a), linalg.tridiagonal(h, lower=False)[1:3])
    return *results, linalg.tridiagonal_solve(a[..., 0, :], a[..., 1, :] + 9, a[..., -1, :], a)


def test_a_matrix_that_fails_spoils_only_itself():
    a = draw(4, 7, 7)
    a[1, 2, 3], a[2, 3] = np.nan, 0
    found, expected = on_xla(everything, "(b, n, n)")(a), pa.jit(everything)(a)
    for x, y in zip(*map(pa.tree.leaves, (found[:5], expected[:5])), strict=True):
        np.testing.assert_allclose(x, y, atol=1e-10)
    for x, y in zip(*map(pa.tree.leaves, (found[5:], expected[5:])), strict=True):
        np.testing.assert_allclose(x[::3], y[::3], atol=1e-10)


def test_no_nan_is_swapped_into_the_padding():
    a = np.tile(draw(6, 6), (36, 1, 1))
    a.reshape(36, 36)[range(36), range(36)] = np.nan
    assert np.isnan(on_xla(pnp.linalg.det, "(b, n, n)")(a)).all()


def test_sizes_that_depend_on_data():
    def f(x, keep):
        rows = x[keep]
        a = rows @ rows.T + pnp.eye(rows.shape[0])
        return (
            everything(a),
            pa.grad(pnp.linalg.det)(a / 9),
            pnp.fft.irfft(pnp.fft.rfft(rows, axis=0), rows.shape[0], 0),
        )

    x, keep = draw(8, 3), np.arange(8) % 3 != 1
    for found, expected in zip(*(pa.tree.leaves(g(x, keep)) for g in (on_xla(f), f)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)


def test_one_compile_serves_a_bucket():
    f = on_xla(lambda a: (pnp.linalg.solve(a, a[0]), pnp.fft.fft(a[0])), "(n, n)")
    for n in 33, 47, 64:
        solution, spectrum = f(a := draw(n, n))
        np.testing.assert_allclose(a @ solution, a[0], atol=1e-10)
        np.testing.assert_allclose(spectrum, np.fft.fft(a[0]), atol=1e-12)
    assert f.stats().compiles == 1


def test_a_long_transform_keeps_its_digits_and_many_axes_are_taken_in_turn():
    x = draw(100_003, dtype=np.float32)
    expected = np.fft.rfft(x.astype(float))
    np.testing.assert_allclose(on_xla(pnp.fft.rfft, "(n,)")(x), expected, atol=3e-6 * abs(expected).max())
    x = draw(2, 3, 4, 5)
    found = on_xla(lambda x: (y := pnp.fft.rfftn(x), pnp.fft.irfftn(y, x.shape, range(4))))(x)
    np.testing.assert_allclose(found[0], np.fft.rfftn(x), atol=1e-12)
    np.testing.assert_allclose(found[1], x, atol=1e-12)


def test_a_platform_with_no_library_calls_scipy(monkeypatch):
    monkeypatch.delitem(libraries.LIBRARIES, pjrt.platform(pa.devices("xla")[0].handle))
    a = draw(5, 5)
    found = on_xla(lambda a: (linalg.schur(a)[0], pnp.linalg.solve(a, a)), "(n, n)")(a)
    np.testing.assert_allclose(found, [scipy.linalg.schur(a)[0], np.eye(5)], atol=1e-12)


class CardOnLapack(libraries.Cuda):
    """The routines whose conventions are not LAPACK's, as cuSOLVER's and cuSPARSE's manuals give them."""

    def call(self, routine, operands, types, reused, **options):
        b, lapack = self.b, libraries.Lapack(self.b, operands[-1])
        if routine == "gtsv2":
            assert operands[0].shape[-1] >= 3
            return lapack.call("gtsv", operands, [*(x.type for x in operands), lapack.info], {})[3:4]
        assert routine == "gesvdj" or self.m >= self.n
        s, u, vh, info = lapack.svd(Svd(True, options["full_matrices"]))
        v = b.transposed(b.op("chlo.conj", vh)) if routine == "gesvdj" else vh
        assert [u.type, v.type] == list(types[2:4])
        return [self.a, s, u, v, info]


def test_what_surrounds_the_calls_of_a_card(monkeypatch):
    monkeypatch.setitem(libraries.LIBRARIES, "cpu", CardOnLapack)
    for shape, full in ((5, 3), False), ((35, 40), False), ((3, 1030), False), ((1030, 2), True):
        check_svd(on_xla(lambda a, full=full: pnp.linalg.svd(a, full)), draw(*shape, dtype=complex))
    for n in 1, 2, 5:
        bands, b = draw(3, n), draw(n, 2)
        solve = lambda bands, b: pa.value_and_grad(lambda b: linalg.tridiagonal_solve(*bands, b).sum())(b)
        for found, expected in zip(on_xla(solve)(bands, b), solve(bands, b), strict=True):
            np.testing.assert_allclose(found, expected)


def custom_calls(module):
    """The target, options, layouts, aliases and types of each."""
    found = set()
    for line in str(module).splitlines():
        if "stablehlo.custom_call" in line:
            line = re.sub(r"%[\w#:]+|mhlo.frontend_attributes = {.*?}|sdy.sharding_rule = .*?custom>", "", line)
            found.add(re.sub(r"output_operand_aliases = \[\]|magma = \"\w+\"|[ ,]", "", line))
    return found


def svd(**options):
    return lambda linalg, a: linalg.svd(a, **options)


CALLS = {
    "lu": (lambda linalg, a: linalg.lu(a), (2, 9, 7)),
    "qr": (lambda linalg, a: linalg.qr(a, full_matrices=False), (9, 7)),
    "pivoted": (lambda linalg, a: linalg.qr(a, pivoting=True), (2, 7, 7)),
    "cholesky": (lambda linalg, a: linalg.cholesky(a), (2, 7, 7)),
    "triangular": (lambda linalg, a: linalg.triangular_solve(a, a, left_side=True, lower=True), (7, 7)),
    "eigh": (lambda linalg, a: linalg.eigh(a), (2, 3, 7, 7)),
    "eig": (lambda linalg, a: linalg.eig(a, compute_right_eigenvectors=False), (2, 7, 7)),
    "tridiagonal": (lambda linalg, a: linalg.tridiagonal(a), (7, 7)),
    "banded": (lambda linalg, a: linalg.tridiagonal_solve(a[:, 0], a[:, 1], a[:, 2], a), (2, 7, 7)),
    "small svd": (svd(full_matrices=False), (2, 40, 7)),
    "thin svd": (svd(full_matrices=False), (40, 50)),
    "singular values": (svd(compute_uv=False), (40, 50)),
    "large svd": (svd(full_matrices=False), (2000, 7)),
    "full svd": (svd(full_matrices=True), (2000, 7)),
    "many singular values": (svd(compute_uv=False), (2, 2000, 7)),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(("form", "platform"), [("stablehlo-cuda", "cuda"), ("stablehlo", "cpu")])
@pytest.mark.parametrize("name", CALLS)
def test_custom_calls_are_those_that_jax_makes(name, form, platform, dtype):
    import jax

    function, shape = CALLS[name]
    a = np.ones(shape, dtype)
    ours = pa.jit(lambda a: function(linalg, a)).lower(a).as_text(form)
    theirs = jax.jit(lambda a: function(jax.lax.linalg, a)).trace(a).lower(lowering_platforms=(platform,)).as_text()
    assert custom_calls(pjrt.parse(ours)) == custom_calls(theirs)
    assert custom_calls(theirs) or "stablehlo.triangular_solve" in ours


def test_the_text_for_a_card_is_valid_with_symbolic_sizes():
    f = lambda a: (everything(a), linalg.schur(a), pnp.linalg.svd(a), pa.grad(pnp.linalg.det)(a))
    text = pa.jit(f, shapes=("(n, n)",)).lower(np.eye(9)).as_text("stablehlo-cuda")
    targets = set(re.findall(r"custom_call @(\w+)", str(pjrt.parse(text))))
    assert "xla_ffi_python_gpu_callback" in targets and all(re.match("cu|xla_ffi_python_gpu", x) for x in targets)
