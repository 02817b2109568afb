"""infeed and outfeed: order, copies, errors, and happening exactly once under every transformation."""

import _thread
import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
from polyad import lax

SCALAR = pa.ShapeDtypeStruct((), "float64")
SECONDS = 60
(device,) = pa.devices()
eager_and_compiled = pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "jit"])


def drain(feed):
    messages = []
    with contextlib.suppress(TimeoutError):
        while True:
            messages.append(feed.take(0))
    return messages


@pytest.fixture(autouse=True)
def feeds_end_empty_and_never_hang():
    def give_up(*_):
        raise TimeoutError("the test is still waiting for an infeed")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)
    assert (drain(device.infeed), drain(device.outfeed)) == ([], [])


def feed(*values):
    for value in values:
        device.transfer_to_infeed(value)


def heard():
    return [leaves[0].tolist() for _, leaves in drain(device.outfeed)]


@eager_and_compiled
def test_trees_go_in_and_out_as_copies(run):
    @run
    def echo(extra):
        shapes = {"x": pa.ShapeDtypeStruct((2, 3), "float32"), "rest": (pa.ShapeDtypeStruct((0,), "int8"), None)}
        value, token = lax.infeed(lax.create_token(), shapes)
        return value["x"], lax.outfeed(token, [value, extra])

    x, extra = np.arange(6, dtype=">f4").reshape(3, 2).T, np.array([1j, 2])
    feed({"x": x, "rest": (np.empty(0, np.int8), None)})
    expected = x.astype(np.float32)
    x[...] = -1
    returned, _ = echo(extra)
    extra[...] = -1
    value, sent = device.transfer_from_outfeed(timeout=0)
    assert_array_equal(value["x"], expected, strict=True)
    assert_array_equal(sent, [1j, 2])
    assert value["rest"][0].shape == (0,) and value["rest"][1] is None
    value["x"][...] = -1
    assert_array_equal(returned, expected)


@eager_and_compiled
def test_feeds_keep_their_order_though_nothing_uses_them(run):
    @run
    def shuffle():
        token = lax.create_token()
        first, _, third = (lax.infeed(token, SCALAR)[0] for _ in range(3))
        tokens = [lax.outfeed(token, x) for x in (third, first, first)]
        lax.fori_loop(0, 2, lambda _, token: lax.outfeed(token, 9.0), lax.after_all(*tokens))
        lax.cond(first > 0, lambda: lax.outfeed(token, 5.0), lambda: lax.outfeed(token, 6.0))

    feed(1.0, 2.0, 3.0, -1.0, 0.0, 4.0)
    shuffle(), shuffle()
    assert heard() == [3, 1, 1, 9, 9, 5, 4, -1, -1, 9, 9, 6]


def test_a_compiled_loop_converses_with_another_thread():
    @pa.jit
    def running_total(token):
        def step(state):
            _, total, token = state
            x, token = lax.infeed(token, SCALAR)
            return x, total + x, lax.outfeed(token, total + x)

        return lax.while_loop(lambda state: state[0] != 0, step, (1.0, 0.0, token))[1:]

    def converse():
        replies = [1.0]
        for more in (1, 1, 1, 0):
            feed(replies[-1] * more)
            replies.append(float(device.transfer_from_outfeed(timeout=SECONDS)))
        return replies[1:]

    with ThreadPoolExecutor(1) as pool:
        replies = pool.submit(converse)
        total, token = running_total(lax.create_token())
    assert (total, replies.result()) == (4, [1, 2, 4, 4])
    lax.after_all(token)


def step(x, token):
    factor, token = lax.infeed(token, SCALAR)
    return x * x * factor, lax.outfeed(token, x)


def by_scan(step, x, token):
    return lax.scan(lambda state, _: (step(*state), None), (x, token), length=2)[0]


def by_while(step, x, token):
    return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, *step(*s[1:])), (0, x, token))[1:]


def by_python(step, x, token):
    return step(*step(x, token))


@pytest.mark.sampled(3)
@eager_and_compiled
@pytest.mark.parametrize("wrapped", ["plain", "checkpoint steps", "checkpoint", "jit"])
@pytest.mark.parametrize("twice", [by_python, by_scan, by_while])
def test_feeds_happen_once_under_grad(run, wrapped, twice):
    def f(x):
        return twice(pa.checkpoint(step) if wrapped == "checkpoint steps" else step, x, lax.create_token())[0]

    f = {"checkpoint": pa.checkpoint(f), "jit": pa.jit(f)}.get(wrapped, f)
    feed(3.0, 5.0, 3.0, 5.0)  # Then f is 45 x**4.
    assert_allclose(run(pa.value_and_grad(f))(2.0), (720, 1440))
    assert_allclose(run(pa.grad(pa.grad(f)))(2.0), 2160)
    assert heard() == [2, 12, 2, 12]


@eager_and_compiled
def test_examples_share_what_is_read_and_each_writes_its_own(run):
    feed(10.0)
    result = run(pa.vmap(lambda x: step(x, lax.create_token())[0]))(np.array([1.0, 2.0, 3.0]))
    assert_array_equal(result, [10, 40, 90])
    assert heard() == [1, 2, 3]


def test_a_parallel_loop_that_feeds_runs_in_order():
    x = np.arange(1.0, 1001.0)
    feed(*x)
    assert_array_equal(lax.map(lambda x: step(x, lax.create_token())[0], x), x**3)
    assert heard() == x.tolist()


def test_a_fed_size_may_be_symbolic():
    add = pa.jit(lambda x: x + lax.infeed(lax.create_token(), x)[0], shapes=("n",))
    for n in (3, 0, 1):
        feed(np.arange(n))
        assert_array_equal(add(np.arange(n)), 2 * np.arange(n))
    feed(np.arange(1))
    with pytest.raises(pa.ShapeError, match=r"int64\[4\], but was fed int64\[1\]"):
        add(np.arange(4))
    assert add.stats().traces == 1


@eager_and_compiled
def test_a_wrong_value_raises_and_is_dropped(run):
    read = run(lambda: lax.infeed(lax.create_token(), {"x": SCALAR})[0]["x"])
    feed({"x": np.ones(1)}, {"x": np.float32(1)}, {"y": 1.0}, 1.0, {"x": 7.0})
    for message in [r"value\['x'\] to be float64\[\], but was fed float64\[1\]", "fed float32", "'y'", "structure"]:
        with pytest.raises(pa.ShapeError, match=message):
            read()
    assert read() == 7


@eager_and_compiled
def test_a_blocked_infeed_can_be_interrupted(run):
    read = run(lambda: lax.infeed(lax.outfeed(lax.create_token(), 0), SCALAR)[0])

    def interrupt():
        device.transfer_from_outfeed(timeout=SECONDS)
        threading.Event().wait(0.05)
        _thread.interrupt_main()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
            pool.submit(interrupt)
            read()
    finally:
        signal.signal(signal.SIGINT, previous)
    feed(4.0)
    assert (read(), heard()) == (4, [0])


def test_there_is_one_cpu_device():
    assert pa.devices("cpu") == [device]
    assert (device.platform, device.id, str(device), repr(device)) == ("cpu", 0, "cpu:0", "CpuDevice(id=0)")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: device.transfer_from_outfeed(timeout=0.01), TimeoutError, "within 0.01 seconds"),
        (lambda: device.transfer_from_outfeed(timeout=-1), ValueError, "non-negative"),
        (lambda: device.transfer_to_infeed(["text"]), TypeError, r"value\[0\]"),
        (lambda: pa.jit(device.transfer_to_infeed)(1.0), TypeError, "not known inside jit"),
        (lambda: pa.devices("gpu"), RuntimeError, "no 'gpu' devices"),
        (lambda: lax.infeed(None, SCALAR), TypeError, "needs a token"),
        (lambda: lax.infeed(lax.create_token(), (3,)), TypeError, "ShapeDtypeStruct"),
        (lambda: lax.outfeed(np.ones(3), lax.create_token()), TypeError, "needs a token"),
        (lambda: lax.after_all(1), TypeError, "needs a token"),
    ],
)
def test_bad_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()
