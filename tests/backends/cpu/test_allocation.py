"""Arrays that are too large raise `MemoryError` with their shape, and those that are merely huge work."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.cpu.python.libraries import memory_usage


def refused(*shape):
    return pytest.raises(MemoryError, match=re.escape(f"shape {shape}"))


# How a function of a size is run. An argument with no elements can have any length.
WAYS = {
    "eager": lambda f, n: f(n),
    "fixed": lambda f, n: pa.jit(lambda: f(n))(),
    "declared": lambda f, n: pa.jit(lambda x: f(x.shape[0]), shapes=("(n, 0)",))(np.empty((n, 0), bool)),
    "from data": lambda f, n: pa.jit(f)(n),
}
SQUARES = {
    "result": lambda n: pnp.ones((n, n)) + 1,
    "temporary": lambda n: pnp.cumsum(pnp.ones((n, n)), 1)[-1, -1],
    "in a branch": lambda n: lax.cond(True, lambda: pnp.sort(pnp.ones((n, n)) + 1)[0, 0], lambda: 0.0),
}


@pytest.mark.parametrize("n", [2**24, 2**32], ids=["beyond memory", "beyond 64 bits"])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", SQUARES)
def test_an_array_that_is_too_large(case, way, n):
    before = memory_usage().live
    with refused(n, n):
        WAYS[way](SQUARES[case], n)
    assert memory_usage().live <= before


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "f",
    [
        lambda n: pnp.ones((n, 4)).ravel() + 1,
        lambda n: pnp.ones((n, 4)).ravel().sum(),
        lambda n: pnp.zeros((n, 4, 0)) + 1,
        lambda n: pnp.repeat(pnp.ones(4), n),
    ],
    ids=["flattened", "never stored", "empty", "repeated"],
)
def test_a_product_of_sizes_does_not_wrap_round_to_zero(f, way):
    with pytest.raises(MemoryError, match=f"shape .*({2**62}|{2**64})"):
        WAYS[way](f, 2**62)


@pytest.mark.parametrize("n", [2**63 - 1, 2**63, 2**70])
def test_a_size_beyond_a_word(n):
    for way in "eager", "fixed":
        for f in pnp.ones, lambda n: lax.iota(np.int8, n):
            with refused(n):
                WAYS[way](f, n)


def test_a_function_is_as_good_as_before_afterwards():
    f = pa.jit(lambda x, k: pnp.broadcast_to(x[:, None], (k, x.shape[0], k)).reshape(-1) * 2, shapes=("n", ""))
    for k, shape in (2**31, (2**31, 4, 2**31)), (2**23, (2**48,)):
        assert f(np.ones(4), 2).tolist() == [2] * 16
        with refused(*shape):
            f(np.ones(4), k)


def test_huge_sizes_that_cancel_are_allowed():
    f = pa.jit(lambda a, b: pnp.ones((a.shape[0] - b.shape[0],) * 3).sum(), shapes=("(m, 0)", "(n, 0)"))
    assert f(np.empty((2**40 + 2, 0)), np.empty((2**40, 0))) == 8


def test_the_shape_is_found_among_hundreds():
    f = pa.jit(lambda x: sum(x[k:].sum() for k in range(70)) + pnp.ones(x.shape[:1] * 2).sum(), shapes=("(n, 0)",))
    assert f(np.empty((200, 0))) == 200**2
    with refused(2**32, 2**32):
        f(np.empty((2**32, 0)))


def test_the_residuals_of_a_scan(monkeypatch):
    monkeypatch.setattr(pa.config, "_gradient_memory", 1 << 60)
    f = lambda x: lax.scan(lambda y, _: (pnp.sin(y), None), x, length=2**45)[0].sum()
    for gradient in pa.grad(f), pa.jit(pa.grad(f)):
        with refused(2**45, 100):
            gradient(np.ones(100))


def test_a_failure_on_another_thread():
    f = pa.jit(pa.vmap(lambda k: pnp.sort(pnp.sin(pnp.arange(k))).sum()))
    with refused(2**46):
        f(np.array([1] * 999 + [2**46]))


def with_room_for(size, f, *args):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + size, limits[1]))
    try:
        return f(*args)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_the_residuals_of_a_while_loop_outgrow_memory():
    step = lambda state: (state[0] - 1, state[1] * state[1])
    f = pa.jit(pa.grad(lambda x, steps: lax.while_loop(lambda state: state[0] > 0, step, (steps, x))[1].sum()))
    x = np.ones(20_000)
    f(x, 1)
    before = memory_usage().live
    with pytest.raises(MemoryError, match=r"shape \(\d+, 20000\)"):
        with_room_for(64 << 20, f, x, 10**6)
    assert memory_usage().live <= before and f(x, 3)[0] == 8


def test_working_space_that_cannot_be_had():
    f, x = pa.jit(lambda x: lax.top_k(x, 2)[1], shapes=("n",)), np.zeros(2**26, np.int8)
    f(x[:1000])
    with pytest.raises(MemoryError, match=r"2\.0 GiB of working space"):
        with_room_for(64 << 20, f, x)


# Zeros that are only read take no memory. There is a 3 at LAST - 4 and a 5 at LAST.
COUNT = 2**31 + 2**16
LAST = COUNT - 1
HUGE = {
    "reads": lambda x, i: [
        (x.max(), 5),
        (x[i], 5),
        (x[::-1][4], 3),
        (x.reshape(-1, 2**16)[i // 2**16].sum(), 8),
        (x[pnp.stack([i - 4, i])].prod(), 15),
    ],
    "reductions": lambda x, i: [(x.sum(), 8), (pnp.argmax(x), LAST), ((x == 0).sum(), COUNT - 2)],
    "rows": lambda x, i: [(x.reshape(-1, 2**16).max(1)[-1], 5), (x.reshape(-1, 2**16).T.max(1)[-5], 3)],
    "cumsum": lambda x, i: [(pnp.cumsum(x, dtype=np.int8)[i - 1], 3)],
    "update": lambda x, i: [(x.at[i - 1].set(7)[-3:].sum(), 12)],
    "slices": lambda x, i: [(lax.dynamic_slice(x, (i - 4,), (5,)).sum(), 8), (pnp.roll(x, 1)[0], 5)],
    "loop": lambda x, i: [(lax.fori_loop(i - 9, i + 1, lambda k, total: total + x[k], np.int8(0)), 8)],
}


def pytest_generate_tests(metafunc):
    if "huge" in metafunc.fixturenames:
        cases = [(name, shapes) for name in HUGE for shapes in [("65536*n", ""), "static"]]
        metafunc.parametrize("huge", cases if metafunc.config.getoption("full") else cases[:1], ids=str)


def test_more_elements_than_32_bits_can_count(huge):
    name, shapes = huge
    x = np.zeros(COUNT, np.int8)
    x[LAST - 4], x[LAST] = 3, 5
    for found, expected in pa.jit(HUGE[name], shapes=shapes)(x, LAST):
        assert int(found) == int(expected)


def test_a_result_with_more_elements_than_32_bits_can_count(request):
    count = COUNT if request.config.getoption("full") else 2**16
    result = np.asarray(pa.jit(lambda n: (pnp.arange(n) % 127).astype(np.int8))(count))
    assert result.shape == (count,) and result[-200:].tolist() == [k % 127 for k in range(count - 200, count)]


LARGEST = np.int64(2**63 - 1)


@pytest.mark.parametrize(
    ("f", "arguments"),
    [
        (pnp.bincount, [np.array([LARGEST])]),
        (pnp.bincount, [np.array([2**63], np.uint64)]),
        (pnp.arange, [-LARGEST, LARGEST]),
        (pnp.arange, [np.uint64(2**63 + 5)]),
        (lambda counts: pnp.repeat(pnp.ones(4), counts), [np.full(4, 2**62)]),
        (lambda counts: pa.vmap(pnp.arange)(counts).values, [np.full(4, 2**62)]),
    ],
)
def test_a_count_that_overflows(f, arguments):
    for run in f, pa.jit(f):
        with pytest.raises((MemoryError, OverflowError)):
            run(*arguments)


def test_a_count_that_fits_although_its_steps_would_not():
    assert pa.jit(pnp.arange)(LARGEST, -LARGEST).shape == (0,)
    assert pa.jit(pnp.arange)(np.uint64(2**63 - 1), np.uint64(2**63 + 1)).tolist() == [2**63 - 1, 2**63]
