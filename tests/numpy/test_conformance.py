"""Small inputs on which polyad differs from NumPy, JAX or the Array API standard without a reason."""

import inspect

import numpy as np
import pytest
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def test_a_large_python_int_can_be_stored_in_uint32_with_32_bit_types(narrow):
    assert pnp.zeros(2, pnp.uint32).at[1].set(4_000_000_000).tolist() == [0, 4_000_000_000]


def test_vmap_leaves_unmapped_what_a_while_loop_only_passes_on():
    def count(stop, step):
        return lax.while_loop(lambda s: s[0] < stop, lambda s: (s[0] + s[1], s[1]), (0, step))

    reached, step = pa.vmap(count, in_axes=(0, None), out_axes=(0, None))(np.array([1, 5]), 2)
    assert (reached.tolist(), step.tolist()) == ([2, 6], 2)


def test_vmap_leaves_unmapped_what_both_branches_only_pass_on():
    def fold(x, tag):
        return lax.cond(x < 0, lambda x, tag: (-x, tag), lambda x, tag: (x, tag), x, tag)

    folded, tag = pa.vmap(fold, in_axes=(0, None), out_axes=(0, None))(np.array([-1.0, 2.0]), 7.0)
    assert (folded.tolist(), tag.tolist()) == ([1.0, 2.0], 7.0)


@pytest.mark.parametrize("mask_shape, expected", [((0,), (0, 5)), ((2, 0), (0,))])
def test_an_empty_boolean_index_selects_nothing_as_in_numpy(mask_shape, expected):
    mask = np.zeros(mask_shape, bool)
    assert np.ones((2, 5))[mask].shape == expected
    assert pnp.ones((2, 5))[mask].shape == expected


@pytest.mark.parametrize("x", [800.0, np.inf])
def test_complex_expm1_is_real_on_the_real_axis(x):
    assert complex(pnp.expm1(np.complex128(x))) == complex(np.inf, 0)


@pytest.mark.parametrize("y", [np.inf, np.nan])
def test_complex_expm1_is_minus_one_at_minus_infinity(y):
    assert complex(pnp.expm1(np.complex128(complex(-np.inf, y)))) == -1


def test_reduce_with_max_takes_complex_numbers_as_reduce_max_does():
    z = np.array([2 + 1j, 2 + 5j, 1 + 9j])
    assert complex(lax.reduce(z, np.complex128(-np.inf), lax.max, (0,))) == 2 + 5j


def test_all_to_all_takes_several_axis_names():
    exchange = lambda row: lax.all_to_all(row, ("outer", "inner"), 0, 0)
    x = np.arange(36).reshape(2, 3, 6)
    got = pa.vmap(pa.vmap(exchange, axis_name="inner"), axis_name="outer")(x)
    np.testing.assert_array_equal(got, x.reshape(6, 6).T.reshape(2, 3, 6))


def test_a_spec_may_hold_a_negative_term():
    (n,) = pa.shapes.dims("n")
    assert pa.shapes.parse_spec("-1 + n")[0] == n - 1
    assert pa.shapes.parse_spec("n + -1")[0] == n - 1


def test_shapecheck_raises_shape_error_for_the_wrong_number_of_results():
    with pytest.raises(pa.ShapeError):
        pa.shapecheck(["n"], ("n", "n"))(lambda x: (x, x, x))


def test_finfo_has_python_floats_as_the_array_api_says():
    assert type(pnp.finfo(pnp.float32).eps) is float


def test_dlpack_names_the_parameters_of_the_array_api():
    assert {"stream", "max_version", "dl_device", "copy"} <= set(inspect.signature(pa.Array.__dlpack__).parameters)


def test_a_slice_may_have_a_symbolic_stride():
    first = pa.mask(lambda x: lax.slice(x, (0,), x.shape, x.shape), ["n + 1"], "1")
    assert first([np.array([7.0, 8.0, 9.0])], {"n": 1}).tolist() == [7.0]


@pytest.mark.parametrize("bounds, length", [((0, 1, 0.01), 100), ((0, 1, 0.02), 50), ((0.1, 1.1, 0.1), 10)])
def test_arange_stops_before_its_end_with_32_bit_types(narrow, bounds, length):
    assert pnp.arange(*bounds).shape == np.arange(*bounds).shape == (length,)


def test_unravel_index_takes_a_traced_shape():
    rows, columns = pa.jit(pnp.unravel_index)(np.array([7]), (3, 5))
    assert (rows.tolist(), columns.tolist()) == ([1], [2])


@pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "compiled"])
def test_what_is_only_passed_on_stays_unmapped_in_any_loop_or_branch(run):
    def pass_on(n, tag):
        costly = [lambda x: (pnp.sort(x), tag), lambda x: (pnp.cumsum(x), tag), lambda x: (x, tag)]
        x, tag = lax.switch(n, costly, n * pnp.ones(2))
        x, tag = lax.fori_loop(0, n, lambda _, s: (s[0] * s[1], s[1]), (x, tag))
        return x.sum(), lax.cond(n > 0, lambda: tag, lambda: lax.while_loop(lambda t: t < 0, lambda t: t, tag))

    mapped = lambda tag: pa.vmap(pass_on, (0, None), (0, None))(np.arange(3), tag)
    totals, tag = run(mapped)(3.0)
    assert (totals.tolist(), tag.tolist()) == ([0, 9, 36], 3)
    assert run(pa.grad(lambda tag: mapped(tag)[0].sum() + mapped(tag)[1]))(3.0) == 3 + 24 + 1


def test_an_empty_boolean_index_updates_nothing():
    x = pnp.ones((2, 5))
    assert (x.at[np.zeros(0, bool)].set(7.0) == x).all() and x[:, np.zeros(0, bool)].shape == (2, 0)
    with pytest.raises(IndexError):
        x[np.zeros((3, 0), bool)]


@pytest.mark.parametrize("backend", ["cpu", "xla"])
def test_compiled_complex_expm1_has_the_special_values_of_the_array_api(backend):
    inf, nan = np.inf, np.nan
    cases = [(800, 0, inf, 0), (-inf, inf, -1, 0), (-inf, nan, -1, 0), (-inf, 2, -1, 0), (nan, 0, nan, 0)]
    x, y, *expected = np.transpose([*cases, (inf, inf, inf, nan), (inf, nan, inf, nan), (1, inf, nan, nan)])
    found = pa.jit(pnp.expm1, backend=backend)(lax.complex(x, y))
    np.testing.assert_allclose([found.real, found.imag], expected, rtol=1e-15)


@pytest.mark.parametrize(
    "collective",
    [
        lambda x, name: lax.all_to_all(x, name, 0, 1),
        lambda x, name: lax.all_to_all(x, name, 1, 0, tiled=True),
        lambda x, name: lax.all_gather(x, name, axis=1),
        lambda x, name: lax.all_gather(x, name, tiled=True),
        lambda x, name: lax.psum_scatter(x, name, scatter_dimension=1, tiled=True),
        lambda x, name: lax.ppermute(x, name, [(0, 4), (4, 2), (5, 0)]),
    ],
)
def test_several_axis_names_are_one_axis_in_row_major_order(collective):
    def nested(x):
        inner = pa.vmap(lambda x: collective(x, ("outer", "inner")), axis_name="inner")
        return pnp.concatenate(pa.vmap(inner, axis_name="outer")(x.reshape(2, 3, 6, 12)))

    x = np.random.default_rng(0).normal(size=(6, 6, 12))
    found, expected = (pa.vjp(f, x) for f in (nested, pa.vmap(lambda x: collective(x, "all"), axis_name="all")))
    assert_near(found[0], expected[0], of_largest=1e-14)
    assert_near(found[1](found[0]), expected[1](found[0]), of_largest=1e-13)


def test_any_slice_may_have_a_symbolic_step():
    def cuts(x, like):
        k = like.shape[0]
        return x[::k], x[1::k], x[::-k], x.at[::k].set(0), lax.slice_in_dim(x, 1, None, k)

    compiled = pa.jit(cuts, shapes=("n + 1", "k + 1"))
    for n, k in (7, 2), (9, 3), (1, 4):
        x = np.arange(1.0, n + 1)
        for found, expected in zip(compiled(x, np.ones(k)), cuts(pnp.asarray(x), np.ones(k)), strict=True):
            assert found.tolist() == expected.tolist()
    assert compiled.stats().traces == 1


def test_ravel_multi_index_takes_a_traced_shape():
    assert pa.jit(pnp.ravel_multi_index)((np.array([1]), np.array([2])), (3, 5)).tolist() == [7]


def test_float_ranges_have_the_lengths_of_numpy_with_32_bit_types(narrow):
    for start, stop, step in np.random.default_rng(0).integers(1, 300, (200, 3)) / [100, 10, 100]:
        for kind in float, np.float64, np.float32:
            bounds = kind(start), kind(stop), kind(step)
            assert pnp.arange(*bounds).shape == np.arange(*bounds).shape, bounds
    assert pa.jit(lambda step: pnp.arange(0, 1, step))(0.01).shape == (100,)
    assert pa.jit(lambda x: pnp.arange(0, x.shape[0], 0.01), shapes=("n",))(np.ones(3)).shape == (300,)
    assert pnp.arange(2**31, 2**32, 2**30, "uint32").tolist() == [2**31, 3 * 2**30]
    for stop, count in (10**9, 7), (100, 30), (3 * 10**7 + 1, 4):
        assert pnp.linspace(0, stop, count, dtype=int).tolist() == np.linspace(0, stop, count, dtype=int).tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda x, n: x + n,
        lambda x, n: (x | n) // 1 % (n + 1),
        lambda x, n: pnp.where(x > 0, x, n),
        lambda x, n: pnp.maximum(x, n),
        lambda x, n: pnp.clip(x, n, 2**40),
        lambda x, n: lax.add(x, n),
        lambda x, n: x.at[:].add(n),
        lambda x, n: x.at[np.array([5])].get(mode="fill", fill_value=n),
        lambda x, n: pnp.full_like(x, n),
        lambda x, n: pnp.pad(x, 1, constant_values=n)[:1],
        lambda x, n: pnp.insert(x, 0, n)[:1],
        lambda x, n: pnp.put(x, 0, n, inplace=False),
        lambda x, n: pnp.max(x, initial=n, keepdims=True),
        lambda x, n: lax.pad(x, n, [(1, -1, 0)]),
    ],
)
def test_a_python_int_need_only_fit_the_unsigned_array_beside_it(narrow, make):
    found = make(pnp.zeros(1, "uint32"), 4_000_000_000)
    assert (found.tolist(), found.dtype) == ([4_000_000_000], np.uint32)


def test_wide_integers_are_cast_on_request_and_never_wrap_unasked(narrow):
    wide = np.array([2**31 + 5])
    for dtype in "uint32", "float32", "int32":
        assert pnp.asarray(wide, dtype).tolist() == wide.astype(dtype).tolist() == pnp.astype(wide, dtype).tolist()
    assert pa.random.PRNGKey(wide[0]).tolist() == pa.random.PRNGKey(2**32 + 2**31 + 5).tolist() == [0, 2**31 + 5]
    for use in pnp.asarray, pnp.ones(1).__mul__, pa.jit(lambda x: x):
        for given in wide, wide[0]:
            with pytest.raises(OverflowError, match="does not fit in int32"):
                use(given)
