"""Small programs that reach corners of the compiler and of the transformations, most of them shrunk random ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def test_disable_jit_stages_what_it_cannot_run_in_python():
    def step(carry, x):
        carry = lax.cond(x > 0, lambda: carry, lambda: -carry)
        return lax.while_loop(lambda c: c < x, lambda c: c + 1, carry), None

    with pa.disable_jit():
        assert lax.scan(step, 1.0, np.zeros(0))[0] == 1
        assert_array_equal(pa.vmap(lambda x: step(1.0, x)[0])(np.array([-2.0, 2.5])), [-1, 3])


def test_a_parallel_backward_loop_counts_its_own_trips():
    """The effect keeps the forward loop serial, and both loops bind the same number of trips."""

    def power(x, k):
        def multiply(j, y):
            pa.debug.callback(lambda j: None, j)
            return y * x

        return lax.fori_loop(0, k, lambda i, y: lax.fori_loop(0, i + 1, multiply, y), x)

    gradient = pa.jit(pa.grad(lambda x, ks: pa.vmap(power, (None, 0))(x, ks).sum()))
    assert_allclose(gradient(0.5, np.array([2, 0, 1])), 4 * 0.5**3 + 1 + 2 * 0.5)


def test_a_sum_that_only_an_empty_array_reads():
    nothing = pa.jit(lambda x: (x.sum(axis=(0, 2)) / 65).T[:3, 4:4])
    assert nothing(np.ones((4, 4, 16, 16), np.float32)).shape == (3, 0)


def test_a_result_that_is_cleared_outside_its_loops_stays_whole():
    x = np.arange(4096.0).reshape(4, 4, 16, 16)
    assert_array_equal(pa.jit(lambda x: x.sum(axis=(0, 2)))(x), x.sum(axis=(0, 2)))


def test_traces_that_differ_only_in_the_weakness_of_an_unused_argument():
    second = pa.jit(lambda _, x: (x, x))
    for unused in 1.0, np.float64(1.0):
        assert second(unused, 2.0) == (2.0, 2.0)


def test_a_result_whose_size_depends_on_data_pins_no_size():
    f = pa.jit(lambda x: x[x > 0] * x.shape[0])
    assert [f(np.ones(n)).tolist() for n in (2, 3, 4)] == [[n] * n for n in (2, 3, 4)]
    assert "pinned" not in f.explain()


def test_a_gather_with_no_loop(monkeypatch):
    monkeypatch.setattr("polyad.compiler.tensor_passes.gathers.MOST_WINDOW", 0)
    f = lambda x, i: pnp.sin(pnp.cumsum(pnp.prod(x, keepdims=True)[i:], 0)).sum()
    x = np.array([[0.5, 2.0], [3.0, 0.25]])
    assert_allclose(pa.jit(pa.grad(f), shapes="static")(x, np.int64(0)), np.cos(0.75) * 0.75 / x)


def test_a_scatter_with_no_loop(monkeypatch):
    monkeypatch.setattr("polyad.compiler.tensor_passes.gathers.MOST_WINDOW", 0)

    def f(x, y, i):
        n = x.shape[0]
        step = lambda c: (c[0] + 1, c[3], lax.dynamic_update_slice(c[2], c[1].T[:, n - 1 : n], (i, 0)), y)
        return sum(pnp.sin(z).sum() for z in lax.while_loop(lambda c: c[0] < 2, step, (0, y, x, x))[1:])

    x, y = np.array([[1.0], [2.0], [3.0]]), np.ones((3, 1))
    found = pa.jit(pa.grad(f), shapes=("(n, 1)", "(n, 1)", None))(x, y, np.int64(0))
    assert_allclose(found, np.cos(x) * [[0], [1], [2]])


def test_a_position_that_32_bits_cannot_hold():
    peak = lambda n: pnp.argmax(lax.iota("uint32", n))
    pa.config.update("enable_x64", False)
    try:
        assert pa.jit(peak, static_argnums=0)(5) == 4
        with pytest.raises(OverflowError, match="position 2147483648, which does not fit in int32"):
            pa.jit(peak, static_argnums=0)(2**31 + 1)
    finally:
        pa.config.update("enable_x64", True)


def test_a_total_that_nothing_adds_to_in_a_long_block(monkeypatch):
    monkeypatch.setattr("polyad.compiler.loop_passes.subroutines.LONGEST_BLOCK", 50)
    monkeypatch.setattr("polyad.compiler.loop_passes.subroutines.PART", 25)

    def f(x):
        return lax.map(lambda _: (x.reshape(1, -1, 1).sum((0, 1)) / (x.shape[0] + 1), x[0]), x)[1]

    pull = pa.jit(lambda x: pa.vjp(f, x)[1](x)[0], shapes=("(m,)",))
    assert_array_equal(pull(np.arange(1.0, 4.0)), [6, 0, 0])


def test_a_scatter_at_its_own_index_plus_a_computed_offset():
    """The offset becomes a scalar of each trip. It then looks the same in all of them, and yet the trips collide."""
    n = 200_000

    def f(x, s):
        windows, i = pa.vmap(lambda k: lax.dynamic_slice(x, (k,), (n,)))(s % n), pnp.arange(n)
        return pnp.where(i[:, None] == i, windows, 0).sum(1) ** 3 @ pnp.sin(s * 1.0)

    x, s, slope = np.ones(2 * n), n - 1 - np.arange(n), pa.jit(pa.grad(f))
    text = slope.lower(x, s).as_text("loops")
    assert "parallel" not in text or "of each chunk" in text
    assert_allclose(slope(x, s), np.bincount(s + np.arange(n), 3 * np.sin(s), 2 * n), atol=1e-9)


def test_a_product_with_a_slice_of_the_scanned_array_in_a_long_block(monkeypatch):
    """Only the layout of the product mentions the loop's counter."""
    monkeypatch.setattr("polyad.compiler.loop_passes.subroutines.LONGEST_BLOCK", 2)
    monkeypatch.setattr("polyad.compiler.loop_passes.subroutines.PART", 1)
    ws = np.random.default_rng(0).normal(size=(2, 40, 40)) / 10
    run = pa.jit(lambda ws: lax.scan(lambda x, w: (pnp.tanh(x @ w), None), pnp.eye(40), ws)[0])
    assert_allclose(run(ws), np.tanh(np.tanh(ws[0]) @ ws[1]), atol=1e-14)


def test_an_array_that_a_branch_gets_twice_is_updated_in_place():
    def filled(rows):
        step = lambda i, rows: pa.lax.cond(i > 1, lambda x, _: x.at[i].set(i), lambda _, y: y, rows, rows)
        return pa.lax.fori_loop(0, 5, step, rows)

    assert pa.jit(filled)(np.ones(5)).tolist() == [1, 1, 2, 3, 4]
    loop = pa.jit(filled).lower(np.ones(77)).as_text("loops", after="buffers").partition("repeat")[2]
    assert loop and "< 77" not in loop
    both = lambda x, y: x.at[0].set(5) + y[::-1]
    assert pa.jit(lambda p, x: pa.lax.cond(p, both, pnp.add, *[x + 1] * 2))(True, np.zeros(2)).tolist() == [6, 2]


def test_a_total_that_no_trip_of_a_map_adds_to():
    def outer(x, y):
        def inner(a):
            _, same = lax.map(lambda row: (pnp.sqrt(y * y + 1), row), a)
            return pnp.sin(same).sum()

        return pa.value_and_grad(inner)(x)[0]

    x = np.linspace(0, 1, 12).reshape(4, 3)
    by_x, by_y = pa.jit(pa.grad(outer, (0, 1)), shapes=("(m, n)", "n"))(x, np.ones(3))
    assert_allclose(by_x, np.cos(x))
    assert_array_equal(by_y, 0)


def test_the_gradient_of_one_ragged_row_does_not_go_through_all_values():
    rows = pa.Ragged(np.arange(777.0), np.full(111, 7))
    slopes = pa.jit(pa.grad(lambda rows: pa.vmap(lambda row: row.sum() ** 2)(rows).sum()))
    np.testing.assert_allclose(slopes(rows).values, np.repeat(2 * np.arange(777.0).reshape(-1, 7).sum(1), 7))
    *_, backward = slopes.lower(rows).as_text("loops", after="fuse").split("repeat")
    assert "< 777" not in backward.split("\n  allocate")[0].split("\n  kernel")[0]
