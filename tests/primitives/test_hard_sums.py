"""Long sums of narrow floats, against the same in double precision, and comparisons of unlike integers."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sampling import BFLOAT16

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

both = pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "compiled"])


@both
def test_millions_of_single_precision_terms_in_one_bin(run):
    x, bins = np.full(3_000_000, 0.1, "f4"), np.zeros(3_000_000, int)
    assert_allclose(run(lambda x: pnp.zeros(2, "f4").at[bins].add(x))(x)[0], 3e5, rtol=1e-4)
    assert_allclose(run(pa.grad(lambda w, x: (x[:, None] @ w).sum()))(np.ones(1, "f4"), x), 3e5, rtol=1e-4)


N = 70_001  # More than float16 can count.


def first_place(x):
    return pnp.zeros(x.shape, int)


def slope(function):
    return lambda w, x: pa.grad(lambda w: function(w, x).sum())(w)


# A function, the shape of its array of ones, and that of its array of hundredths.
SUMS = {
    "dot": (pnp.dot, "n", "n"),
    "vector by matrix": (pnp.matmul, "n", "n, 3"),
    "skinny matrices": (pnp.matmul, "2, n", "n, 3"),
    "einsum": (lambda w, x: pnp.einsum("i,j->j", w, x), "n", "2"),
    "convolve": (lambda w, x: pnp.convolve(w, x, "valid"), "n", "n + 2"),
    "slope of a filter": (slope(lambda w, x: lax.conv(x, w, (1,), "VALID")), "2, 2, 3", "1, 2, n"),
    "scatter into few": (lambda w, x: w.at[first_place(x)].add(x), "2", "n"),
    "scatter into as many": (lambda w, x: w.at[first_place(x)].add(x), "n", "n"),
    "scatter into far more": (lambda w, x: w.at[first_place(x)].add(x), "9 * n", "n"),
    "short scatter": (lambda w, x: (8 * w).at[first_place(x)].add(x), "n", "200"),
    "slope of a lookup": (slope(lambda w, x: w[first_place(x)] * x[:, None]), "5 * n, 2", "n"),
    "bincount": (lambda w, x: pnp.bincount(first_place(x), x * w, length=5 * N), "", "n"),
    "density": (lambda w, x: pnp.histogram(x, 2, (0, 1), density=True)[0] * w, "", "n"),
    "weighted density": (lambda w, x: pnp.histogram(x, 2, (0, 1), w, density=True)[0], "n", "n"),
    "reduceat": (lambda w, x: pnp.add.reduceat(x, np.array([0, 5])) * w, "", "n"),
    "associative_scan": (lambda w, x: lax.associative_scan(pnp.add, x * w, reverse=True), "", "n"),
    "slope of cumprod": (slope(lambda w, x: pnp.cumprod(w) * x), "n", "n"),
    "a part of a size": (lambda w, x: x[: x.shape[0] // 32 * 32].reshape(-1, 32).sum(0) * w, "", "n"),
    "pmean": (lambda w, x: pa.vmap(lambda w: lax.pmean(w, "i"), axis_name="i")(w) * x, "n", ""),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("dtype", ["float32", "float16", BFLOAT16], ids=str)
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_keeps_its_accuracy(name, dtype):
    function, *specs = SUMS[name]
    arrays = [np.full(eval(f"[{spec}]", {"n": N}), x, dtype) for spec, x in zip(specs, (1, 0.01), strict=True)]
    expected = function(*(pnp.asarray(x, float) for x in arrays))
    runs = {"eager": function, "static": pa.jit(function)}
    if dtype != BFLOAT16:
        runs |= {"symbolic": pa.jit(function, shapes=[f"[{spec}]" for spec in specs])}
        runs |= {"xla": pa.jit(function, backend="xla")}
    for label, run in runs.items():
        found = run(*map(pnp.asarray, arrays))
        assert found.dtype == dtype
        tolerance = 1e-5 if dtype == "float32" else float(pnp.finfo(dtype).eps)
        assert_allclose(np.asarray(found, float), expected, rtol=tolerance, err_msg=label)


def test_a_long_product_of_wide_matrices_keeps_its_accuracy():
    rows, columns = np.arange(1, 26, dtype="f4") / 10, np.arange(1, 38, dtype="f4")
    found = pa.jit(lambda a, b: a.T @ b)(np.tile(rows, (500_001, 1)), np.tile(columns, (500_001, 1)))
    assert_allclose(found, 500_001 * np.outer(rows.astype(float), columns), rtol=1e-5)


def test_a_widened_scatter_in_a_loop_costs_only_its_terms():
    """Converting the array in each trip would take 4e11 steps."""

    def fill(table, places):
        return lax.scan(lambda table, i: (table.at[i].add(0.01, mode="drop"), None), table, places)[0]

    places = np.arange(20_000)[:, None].repeat(300, 1)
    places[:, 0] = 2**40
    assert_allclose(pa.jit(fill)(np.ones(20_000_000, "f2"), places)[19_999:20_001], [3.99, 1], rtol=1e-3)


@both
def test_comparing_signed_with_unsigned(run):
    assert run(pnp.less)(np.int64(2**63 - 1), np.uint64(2**63))


RELATIONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]
EDGES = sorted({sign * 2**power + step for sign in (1, -1) for power in (0, 7, 31, 32, 63, 64) for step in (-1, 0, 1)})


def edges_of(dtype):
    return [n for n in EDGES if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max]


def check_exact_order(run, left, right):
    def built_on_order(x, y):
        places = pnp.searchsorted(x, y), pnp.digitize(y, x), pnp.isin(x, y), pnp.isin(x, y, method="sort")
        return [relation(x[:, None], y) for relation in RELATIONS], places, pnp.array_equal(x[-1], y[-1])

    a, b = edges_of(left), edges_of(right)
    x, y = pnp.asarray(a, left), pnp.asarray(b, right)
    tables, (before, upto, *members), same = pa.tree.map(lambda z: z.tolist(), run(built_on_order)(x, y))
    assert tables == [[[relation(m, n) for n in b] for m in a] for relation in RELATIONS]
    assert (before, upto) == tuple([sum(below(m, n) for m in a) for n in b] for below in RELATIONS[:2])
    assert members == [[m in b for m in a]] * 2 and same == (a[-1] == b[-1])
    sizes = [function(x, y).size for function in (pnp.intersect1d, pnp.setdiff1d, pnp.setxor1d)]
    assert sizes == [len({*a} & {*b}), len({*a} - {*b}), len({*a} ^ {*b})]


@both
@pytest.mark.parametrize("dtypes", [("int64", "uint64"), ("uint64", "int64"), ("uint64", "int8")], ids=str)
def test_integers_of_any_two_types_compare_exactly(run, dtypes):
    check_exact_order(run, *dtypes)


@both
def test_integers_compare_exactly_with_32_bit_types(run, narrow):
    check_exact_order(run, "int32", "uint32")
    assert run(pnp.minimum)(np.uint32(2**32 - 1), np.int32(5)) == 5


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint32", "int64", "uint64"])
def test_a_python_integer_of_any_size_compares_exactly(dtype):
    numbers = edges_of(dtype)
    x = pnp.asarray(numbers, dtype)
    for n, relation in itertools.product([*EDGES, 10**400], RELATIONS):
        assert relation(x, n).tolist() == [relation(m, n) for m in numbers]
    for n in EDGES:
        assert (pnp.searchsorted(x, n), n in x) == (sum(m < n for m in numbers), n in numbers)
        assert lax.lt(x, n).tolist() == [m < n for m in numbers]
        assert pnp.less(n, 2**64) == (n < 2**64)
    assert pnp.isin(x, [1, 2**63]).tolist() == [m in (1, 2**63) for m in numbers]
    assert pnp.clip(x, -(2**70), 2**70).tolist() == numbers
    above, clipped = pa.jit(lambda x, n: (x > n, pnp.maximum(x, n)))(x, -1)
    assert (above.tolist(), clipped.tolist()) == ([m > -1 for m in numbers], [max(m, -1) for m in numbers])


@pytest.mark.parametrize(("dtype", "trips"), [("float32", 1_000_000), ("float16", 20_000)])
def test_the_derivative_for_an_array_that_every_trip_reads(dtype, trips):
    terms = np.full(trips, 0.1, dtype)
    scanned = lambda w: lax.scan(lambda _, x: (None, (w * x).sum()), None, terms)[1].sum()
    mapped = lambda w: lax.map(lambda x: (w * x).sum(), terms).sum()
    for f in scanned, mapped:
        for slope in pa.grad(f), pa.jit(pa.grad(f)):
            assert_allclose(slope(np.ones(3, dtype)), trips * float(terms[0]), rtol=2 * np.finfo(dtype).eps)


def test_more_ties_than_half_precision_can_count():
    x = np.ones(70_000, "float16")
    for f in pnp.max, lambda x: lax.cummax(x)[-1]:
        assert pa.jvp(f, (x,), (x,))[1] == 1
        assert_allclose(pa.grad(f)(x), 1 / 70_000, rtol=3e-3)
