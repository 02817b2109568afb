"""Python loops, unrolled into thousands of operations. The benchmark measures how compile time grows."""

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def test_20000_operations_in_one_chain():
    def f(y):
        for _ in range(2500):
            y = y - 1e-4 * (y * y)
        return y

    y, slope = 0.5, 1
    for _ in range(2500):
        y, slope = y - 1e-4 * (y * y), slope * (1 - 2e-4 * y)
    compiled = pa.jit(pa.value_and_grad(f))
    assert len(compiled.lower(0.5).as_text().splitlines()) > 20_000
    np.testing.assert_allclose(compiled(0.5), [y, slope], 1e-12)


def long_body(x, i):
    """Sizes are bound and checks fail in other parts than those that use them."""
    kept = x[x > 0]
    for k in range(550):
        x = x.at[k % 7].set(x[(k + 3) % 7] * 0.5 + x[1]).at[2].multiply(0.25)
    return x + kept.sum() * x[i]


@pytest.mark.long
def test_a_long_body_in_a_loop_is_cut_into_parts():
    f, x = lambda x, i: lax.fori_loop(0, 3, lambda _, x: long_body(x, i), x), np.linspace(-1, 1, 9)
    compiled = pa.jit(f, shapes=("(n + 7,)", None))
    with pa.disable_jit():
        expected = f(pnp.asarray(x), 8)
    np.testing.assert_allclose(compiled(x, 8), expected, 1e-12)
    assert compiled.lower(x, 8).as_text("llvm").count("define void @part") > 5
    with pytest.raises(IndexError, match="index 9"):
        compiled(x, 9)


def test_an_endless_python_loop_is_refused(monkeypatch):
    def f(x):
        while True:
            x = x + 1

    monkeypatch.setattr("polyad.core.staging.MOST_OPERATIONS", 5000)
    with pytest.raises(ValueError, match=r"more than 5,000 operations.*lax\.scan"):
        pa.jit(f)(1.0)
