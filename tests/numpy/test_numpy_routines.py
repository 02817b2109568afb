"""The routines of `polyad.numpy` that have many options, sizes that depend on data, or work in place."""

import inspect
import io
import itertools
import math
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from array_checks import assert_same, check_derivatives
from covering import in_sample
from sampling import canonical, leaves

import polyad as pa
import polyad.numpy as pnp

INF, NAN = math.inf, math.nan
ARRAYS = {
    "x": np.array([0.5, -1.25, 3.0, 0.75, -2.0, 1.5]),
    "t": np.array([0.0, 0.5, 2.0, 2.25, 4.0, 7.0]),
    "k": np.array([3, 0, 3, 5, 1, 3]),
    "A": np.sin(np.arange(12.0) ** 2).reshape(3, 4),
    "z": np.array([1 + 2j, 1 + 3j, -1 + 9j, 1 + 3j]),
    "odd": np.array([-INF, -1.7e308, -2.5, -2.0, -5e-324, -0.0, 0.0, 3e-310, 1.0, 1.0, 8.0, INF, NAN]),
}


def arrays_at(widest):
    """With 32-bit types, the extremes are those of float32."""
    odd = np.array([-INF, -3e38, -2.5, -2.0, -1e-45, -0.0, 0.0, 3e-40, 1.0, 1.0, 8.0, INF, NAN])
    return (
        ARRAYS if widest == 64 else {name: x.astype(canonical(x.dtype)) for name, x in (ARRAYS | {"odd": odd}).items()}
    )


def evaluate(text, xp, arrays):
    helpers = {"changed": changed, "ends": _fill_front, "np": np}
    helpers |= {name: canonical(name) for name in ("int64", "complex128")}
    return eval(text, vars(xp) | helpers | {name: xp.array(x) for name, x in arrays.items()})


def texts(table):
    return [text.strip() for line in table.splitlines() for text in line.split(";") if text.strip()]


def assert_equal_results(found, expected, text, widest):
    relative, absolute = (1e-12, 1e-14) if widest == 64 else (2e-5, 2e-6)
    for x, y in zip(leaves(found), leaves(expected), strict=True):
        assert x.shape == y.shape, text
        np.testing.assert_allclose(x, y, relative, 0 if re.search(r"(?<!\")odd", text) else absolute, err_msg=text)


def changed(function, x, *args, **kwargs):
    assert function(x, *args, **kwargs) is None
    return x


def _fill_front(line, widths, axis, options):
    line[: widths[0]] = options["value"] + axis


_METHODS = "linear lower higher midpoint inverted_cdf averaged_inverted_cdf interpolated_inverted_cdf hazen weibull"
AS_IN_NUMPY = {
    "quantiles": ";".join(
        f"quantile(x, array([0, 0.1, 0.5, 0.8, 1]), method={method!r})"
        for method in [*_METHODS.split(), "median_unbiased", "normal_unbiased"]
    )
    + """
    quantile(A, array([[0.2], [0.9]]), (1, 0), keepdims=True); median(odd); nanmedian(odd); median(x[:0]); median(k)
    quantile(x, array([0, 0.2, 0.5, 1]), method="inverted_cdf", weights=k); quantile(x, 0.25, method="nearest")
    quantile(A, 0.5, 1, method="inverted_cdf", weights=t[1:5]); median(odd[:3]); nanmedian(odd[-1:])
    """,
    "searching": """
    searchsorted(odd, odd); searchsorted(odd, odd, "right"); searchsorted(sort(z), z); searchsorted(x[:0], x)
    digitize(x, t[::-1]); digitize(t, t, True); interp(x, t, x, period=3.3); interp(t, t[:1], x[:1], -1, 9)
    interp(odd, t, x); interp(t, t[:4], z); interp(x, t[:3], array([-inf, 1, 2])); isin(odd, odd)
    searchsorted(astype(sort(k), uint8), 257); isin(259, astype(k, uint8)); histogramdd([x, t], 2)[0]
    isin(odd, tile(odd, 2)); max(z); min(z); argmax(z); argmin(z); nanmax(z); nanargmin(odd); lexsort(A)
    """,
    "floats": """
    frexp(odd); modf(odd); signbit(modf(odd[:-1])[0]); spacing(odd); logaddexp2(odd[:, None], odd[-5:])
    ldexp(odd[:, None], array([-5000, -2098, -1075, -1023, 0, 1024, 2097, 2**31 - 1])); i0(100 * t)
    ldexp(1 + 2.0**-52 + x[:1] * 0, array([-1074, -1075])); frexp(astype(x / 1e6, float16)); geomspace(1, 1000, 4)
    gcd(k - 2, 6 * k); lcm(k, -4); geomspace(1j, z[0], 3); kaiser(1, 2.0); hanning(0)
    """,
    "counting": """
    bincount(k); bincount(k, x, 9); bincount(k[:0]); histogram(k); histogram(x, t, density=True); histogram(x[:0], 2)
    histogram(x[:1], 2); histogram2d(x, t, (2, 3)); histogram2d(x, t, t, weights=x); histogram(A, 3, weights=A)
    histogramdd(A.T, 2, density=True); histogramdd(A.T[:, :2], [t - 1, 2], [None, (-1, 1)])
    """,
    "sets": """
    union1d(k, k + 1); intersect1d(k, k[1:] + 2, return_indices=True); setdiff1d(k, k[:2]); setxor1d(k, k + 2)
    setdiff1d(x, t, True); intersect1d(x, x[:0]); setxor1d(odd, odd[-3:])
    """,
    "editing": """
    delete(x, k); delete(x, x > 0); delete(A, k[4], 0); delete(x, np.array([-1, 5, 0])); delete(x, []); delete(A, 7)
    insert(x, k, t); insert(A, [1], t[:3, None], 1); insert(A, -1, 9, 0); insert(x, s_[1::2], 7); insert(x, x > 0, 9)
    trim_zeros(k * (k < 3)); trim_zeros(0 * k, "f"); trim_zeros(pad(A, 1), "b", 1); resize(x[:0], 2)
    choose(k[:4] % 3, A); choose(k - 1, [x, 7], mode="clip"); mask_indices(3, triu, 1); r_["1,2,0", x, t]
    """,
    "in place": """
    changed(put, A, k, x[:2]); changed(put, x, k - 4, t, "clip"); changed(put, x, 4 * k, 9.0, "wrap")
    changed(place, A, A > 0, t[:2]); changed(put_along_axis, A, argsort(A)[:, :2], t[:2], 1)
    changed(fill_diagonal, A, t[1:3]); changed(fill_diagonal, zeros((7, 2)), t, True); changed(add.at, x, k, t)
    changed(fill_diagonal, zeros((2, 2, 2)), 1); changed(negative.at, x, k); changed(logaddexp.at, A, (1, k % 4), x)
    """,
    "ufuncs": """
    add.reduceat(x, k); subtract.reduceat(A, [2, 0, 3], 1); bitwise_and.reduce(k[:0]); bitwise_xor.accumulate(k)
    logical_xor.reduce(A > 0, (0, 1), keepdims=True); logical_and.accumulate(k); logical_or.reduce(A, 1)
    subtract.reduce(x, where=x < 1, initial=2); maximum.accumulate(z); minimum.accumulate(x > 0); multiply.reduce(A)
    maximum.reduce(A, None); add.accumulate(A, 1); logaddexp2.reduce(x, where=x > 9); logical_xor.reduce(k)
    """,
    "padding": """
    pad(A, (7, 9), "reflect", reflect_type="odd"); pad(A, (9, 7), "symmetric", reflect_type="odd")
    pad(x[:1], 2, "reflect", reflect_type="odd"); pad(k, 1, "mean"); pad(A, 1, "median", stat_length=((2, 9), (1, 3)))
    pad(A, (2, 0), "minimum", stat_length=2); pad(A, 3, "linear_ramp", end_values=(x[0], 2))
    pad(k, 3, "linear_ramp"); pad(A, 1, ends, value=3)
    """,
    "sampled functions": """
    gradient(x, t, edge_order=2); gradient(A, 2, t[:4], edge_order=2); gradient(k); trapezoid(A, A**2, axis=0)
    unwrap(4 * k, period=10); unwrap(4 * x, 5.0); cov(x, t, fweights=k, aweights=t, ddof=2); cov(x); corrcoef(z, z * z)
    cov(A, bias=True); polyval(tile(x, 4), t / 9); polydiv(x[:2], t[1:])[0]; polyint(x, 2, t[1:3]); polyder(x, 7)
    """,
    "fitting": """
    poly(x); poly(A[:, :3]); sort_complex(roots(t[:5]).round(9)); roots(0 * x); polyfit(t, x, 2, w=k + 1, full=True)
    polyfit(t, x, 1, cov=True); polyfit(t[:4], A.T, 1, cov=True)
    """,
    "bytes": """
    A.view(int32); A.view(complex128); z.view(float32); k.view(uint8).view(int64); (x > 0).view(int16); x[0].view(int64)
    astype(k, uint8).view(bool) != 0; k.byteswap(); z.byteswap().byteswap(); unpackbits(astype(k, uint8), count=50)
    unpackbits(astype(k, uint8)[None], 0, -3, "little"); k.choose(tile(x, (6, 1))); t.searchsorted(x)
    """,
}
# What NumPy lacks or defines otherwise. After " => " is JAX's result, where JAX takes long to give it.
AS_IN_JAX = """
union1d(k, k + 1, size=9) => np.array([0, 1, 2, 3, 4, 5, 6, 0, 0])
setdiff1d(k, k[1:2], size=4) => np.array([1, 3, 5, 0]); bincount(k, length=4)
intersect1d(k, k + 2, return_indices=True, size=3) => tuple(np.array([[3, 5, 3], [0, 3, 6], [4, 0, 6]]))
setxor1d(k, k + 2, size=5, fill_value=-1) => np.array([0, 1, 2, 7, -1])
intersect1d(k, k + 9, size=2) => np.array([0, 0])
interp(4 * x, t, x, "extrapolate", "extrapolate"); quantile(x, 0.3, method="nearest"); nanargmax(odd[-1:])
unravel_index(k - 4, (2, 3)); polydiv(k, k[3:], trim_leading_zeros=True); put(x, k, t, inplace=False)
frompyfunc(lambda a, b: a * b + 1, 2, 1).reduce(A, 1); frompyfunc(lambda a, b: a - b, 2, 1).outer(x, t)
roots(t[:3], strip_zeros=False); vectorize(lambda a, n, b: (a * n, a + b), excluded={1})(x, 2, t[:, None])
"""


@pytest.mark.sampled(1)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("topic", [*AS_IN_NUMPY, "as in JAX"])
def test_values(topic, widest, request):
    arrays = arrays_at(widest)
    oracle, table = (np, texts(AS_IN_NUMPY[topic])) if topic in AS_IN_NUMPY else (jnp, texts(AS_IN_JAX))
    expected = [evaluate(text.rpartition(" => ")[2], oracle, arrays) for text in table]
    table = [text.partition(" => ")[0] for text in table]
    for text, wanted in zip(table, expected, strict=True):
        assert_equal_results(evaluate(text, pnp, arrays), wanted, text, widest)
    if in_sample(request, 5):
        compiled = pa.jit(lambda arrays: [evaluate(text, pnp, arrays) for text in table])(arrays)
        for text, found, wanted in zip(table, compiled, expected, strict=True):
            assert_equal_results(found, wanted, f"{text} under jit", widest)


def _of_any_length(xp, x, k):
    order = xp.sort(x)
    return [
        *(xp.bincount(k, x), xp.setdiff1d(k, k + 2), xp.trim_zeros(k), xp.delete(x, 0), xp.delete(x, k > 2)),
        *(xp.insert(x, 1, 5.0), xp.interp(x / 2, order, x), xp.gradient(x), xp.median(x), xp.cov(x, x * x)),
        *(xp.polyder(x), xp.polyint(x), xp.polyadd(x, x[1:]), xp.polydiv(x / 9, x[:2] + 4)[0], xp.unwrap(9 * x)),
        *(xp.pad(x, 2, "mean"), xp.packbits(k), xp.add.reduceat(x, xp.arange(2)), xp.digitize(x, order)),
        *(join(xp.outer(x, x[:6]).reshape(-1, *row)) for join in (xp.hstack, xp.vstack) for row in [(6,), (2, 3)]),
        *(join(xp.outer(x, x[:6]).reshape(-1, 2, 3), axis=-1) for join in (xp.stack, xp.concatenate)),
    ]


def test_declared_sizes_need_one_trace(widest):
    def arguments(n):
        rng = np.random.default_rng(n)
        return rng.normal(size=n), rng.integers(0, 5, n)

    compiled = pa.jit(lambda x, k: _of_any_length(pnp, x, k), shapes=("n", "n"))
    for n in (25, 8, 40):
        expected = [y.astype(canonical(y.dtype)) for y in _of_any_length(np, *arguments(n))]
        assert_same(compiled(*arguments(n)), expected, f"length {n}", 1e-12 if widest == 64 else 1e-5)
    assert compiled.stats().traces == 1


def test_counts_in_several_dimensions_are_integers_as_in_jax(widest):
    x = ARRAYS["x"]
    for options in ({}, {"weights": x}, {"density": True}):
        expected = jax.eval_shape(lambda options=options: jnp.histogram2d(x, x, **options))
        assert pnp.histogram2d(x, x, **options)[0].dtype == expected[0].dtype


def test_narrow_indices_serve_a_declared_size_until_it_outgrows_them():
    compiled = pa.jit(lambda x: pnp.argsort(x, dtype=pnp.int8), shapes=("n",))
    assert compiled(np.ones(128))[-1] == 127
    with pytest.raises(pa.ShapeError, match="size 129"):
        compiled(np.ones(129))


def test_delete_checks_a_promise_that_indices_differ():
    with pytest.raises(ValueError, match="repeated"):
        pa.jit(lambda x, k: pnp.delete(x, k, assume_unique_indices=True))(ARRAYS["x"], ARRAYS["k"])


def test_second_derivatives():
    def f(xp, x):
        knots = xp.cumsum(xp.exp(x))
        curves = xp.interp(x + 2, knots, x), xp.quantile(x, 0.4 + x[0] / 9), xp.i0(x - 0.5), xp.logaddexp2(x, 0.5)
        return *curves, xp.delete(x, x > 1), xp.modf(x + 0.1)[0], xp.ldexp(x, 2), xp.max(x + 1j * x[::-1]).imag

    check_derivatives(lambda x: f(pnp, x), ARRAYS["x"][:4], oracle=lambda x: f(np, x))


@pytest.mark.long
def test_derivatives_of_fits_and_roots():
    def f(xp, x):
        return xp.polyfit(x, xp.sin(x), 2), xp.poly(x), xp.sort(xp.real(xp.roots(xp.poly(x[:3]) + x / 9)))

    check_derivatives(lambda x: f(pnp, x), ARRAYS["x"][:4] / 2, oracle=lambda x: f(np, x))


def test_slopes_at_whole_numbers_and_knots():
    assert pa.grad(lambda x: pnp.modf(x)[0])(-2.0) == 1
    assert pa.grad(lambda x: pnp.ldexp(x, 1000))(0.0) == 2.0**1000
    assert [pa.grad(pnp.interp)(x, np.arange(3.0), np.array([0, 2.0, 7])) for x in (0.0, 1.0, 2.0, INF)] == [2, 5, 5, 0]


MISTAKES = [
    ("quantile(x, x[2])", ValueError, "from 0 to 1"),
    ("quantile(x, 0.5, weights=t)", ValueError, "inverted_cdf"),
    ("quantile(x, 0.5, method='inverted_cdf', weights=x)", ValueError, "not negative"),
    ("searchsorted(A, x)", pa.ShapeError, r"\(3, 4\)"),
    ("searchsorted(t, x, 'middle')", ValueError, "middle"),
    ("digitize(t, x)", ValueError, "rise or fall"),
    ("interp(x, t, x[1:])", pa.ShapeError, r"\(5,\)"),
    ("bincount(k - 1)", ValueError, "negative number -1"),
    ("histogram(odd)", ValueError, "finite"),
    ("histogram(x, 'auto')", NotImplementedError, "auto"),
    ("choose(k, [x, t])", ValueError, "index 5"),
    ("put(x, k + 1, 0)", IndexError, "index 6"),
    ("put(np.ones(6), k, 0)", TypeError, "inplace=False"),
    ("place(x, x > 0, x[:0])", ValueError, "empty"),
    ("insert(x, k + 2, 0)", IndexError, "index 7"),
    ("gcd(x, k)", TypeError, "integer"),
    ("delete(x, 6)", IndexError, "index 6"),
    ("unravel_index(k, (2, 2))", IndexError, "index 5"),
    ("ravel_multi_index((k, k), (9, 5))", ValueError, "index 5"),
    ("partition(x, 6)", pa.ShapeError, "kth is 6"),
    ("subtract.reduce(x[:0])", pa.ShapeError, "initial"),
    ("negative.reduce(x)", ValueError, "two arguments"),
    ("add(x, x, out=x)", NotImplementedError, "out"),
    ("vectorize(dot, signature='(n),(n)->()')(x, A)", pa.ShapeError, r"\(3, 4\)"),
    ("vectorize(lambda a: a * x)(x)", pa.ShapeError, r"\(6,\)"),
    ("gradient(x[:1])", pa.ShapeError, "2 points"),
    ("cov(x, fweights=t)", ValueError, "whole"),
    ("block([[x], x])", ValueError, "equally deep"),
    ("x[:5].view(complex128)", pa.ShapeError, "whole number"),
    ("zeros(2, device='gpu')", ValueError, "gpu"),
    ("zeros(2, out_sharding=1)", NotImplementedError, "out_sharding"),
]


@pytest.mark.parametrize(("text", "error", "message"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_mistake(text, error, message, widest):
    for f in (lambda arrays: evaluate(text, pnp, arrays), pa.jit(lambda arrays: evaluate(text, pnp, arrays))):
        with pytest.raises(error, match=message):
            f(arrays_at(widest))


def test_arrays_from_bytes_text_and_files(tmp_path):
    x, stream = pnp.asarray(ARRAYS["x"]), io.BytesIO()
    (tmp_path / "x").write_bytes(x.tobytes())
    for saved in (x, x.astype(pnp.bfloat16)):
        pnp.save(stream, saved)
    stream.seek(0)
    found = [pnp.load(stream), pnp.load(stream).astype(float), pnp.fromfile(tmp_path / "x"), pnp.fromiter(x, float)]
    found += [pnp.frombuffer(x.tobytes()), pnp.asarray(memoryview(ARRAYS["x"])), pnp.from_dlpack(ARRAYS["x"])]
    found += [pnp.fromstring(pnp.array_str(x)[1:-1], sep=" ")]
    assert all(isinstance(y, pa.Array) and not np.shares_memory(np.asarray(y), ARRAYS["x"]) for y in found)
    assert_same(found, [x] * len(found))
    assert pnp.array_repr(x) == repr(ARRAYS["x"])
    assert pickle.loads(pickle.dumps(pnp.add)) is pnp.add


def _public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_nearly_all_of_jax_s_names_are_here():
    missing = {name for name in _public(jnp) if not hasattr(pnp, name)}
    assert len(missing) < 0.1 * len(_public(jnp)), sorted(missing)


def test_an_array_lacks_only_the_members_for_shards_and_buffers():
    x = pnp.eye(2)
    missing = _public(jnp.eye(2)) - _public(x) - {"aval", "committed", "flat", "format", "traceback"}
    assert [name for name in missing if not re.search("address|shard|buffer|delete|replicated|on_device", name)] == []
    assert (1 in x, 2 in x, x.devices(), x.clone().tolist()) == (True, False, set(pa.devices()), x.tolist())


def test_arguments_have_jax_s_names_places_and_defaults():
    for name in _public(jnp) & _public(pnp):
        ours, theirs = getattr(pnp, name), getattr(jnp, name)
        if not inspect.isfunction(ours) or ours is theirs or name in ("astype", "clip", "trunc"):
            continue
        have, want = (inspect.signature(f).parameters for f in (ours, theirs))
        for mine, (key, parameter) in itertools.zip_longest(list(have)[: len(want)], want.items()):
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and key[0] != "_":
                assert key in have and (mine == key or parameter.kind is parameter.KEYWORD_ONLY), (name, key)
                assert parameter.default in (have[key].default, parameter.empty), (name, key)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_either_vector_of_a_convolution_may_be_the_longer(name):
    def modes(xp, a, v):
        return [getattr(xp, name)(a, v, mode) for mode in ("full", "same", "valid")]

    compiled = pa.jit(lambda a, v: modes(pnp, a, v), shapes=("m", "n"))
    for m, n in itertools.product([1, 2, 5], repeat=2):
        a, v = ARRAYS["x"][:m] + 0j, ARRAYS["x"][:n] + 1j * ARRAYS["t"][:n]
        assert_same([compiled(a, v), modes(pnp, a, v)], [modes(np, a, v)] * 2, f"lengths {m} and {n}")
    assert compiled.stats().traces == 1
