"""Long sums of narrow floats, against the same in double precision, and comparisons of unlike integers."""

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


def test_a_widened_scatter_in_a_loop_costs_only_its_terms():
    """Converting the array in each trip would take 4e11 steps."""

    def fill(table, places):
        return lax.scan(lambda table, i: (table.at[i].add(0.01, mode="drop"), None), table, places)[0]

    places = np.arange(20_000)[:, None].repeat(300, 1)
    places[:, 0] = 2**40
    assert_allclose(pa.jit(fill)(np.ones(20_000_000, "f2"), places)[19_999:20_001], [3.99, 1], rtol=1e-3)
