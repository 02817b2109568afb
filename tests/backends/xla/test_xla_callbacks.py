"""Calls of Python from XLA: what they see, their order, how often they happen, and their exceptions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends.xla import pjrt

DEVICE = pa.devices("xla")[0]


def on_xla(function, *shapes):
    return pa.jit(function, shapes=shapes or None, backend="xla")


@pytest.mark.parametrize("dtype", [np.float64, np.complex64, pnp.bfloat16, np.uint8, bool])
def test_a_callback_sees_no_padding(dtype):
    f = on_xla(lambda x: pa.pure_callback(lambda x: x.T[::-1], x.T, x), "(m, n)")
    for shape in (3, 5), (0, 2):
        x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
        np.testing.assert_array_equal(f(x), x.T[::-1], strict=True)


def test_prints_come_in_order_before_the_call_returns(capsys):
    def f(x):
        pa.debug.print("start {}", x)
        x = lax.fori_loop(0, 3, lambda i, x: pa.debug.print("trip {}", i) or x + 1, x)
        lax.cond(x[0] > 0, lambda: pa.debug.print("yes"), lambda: pa.debug.print("no"))
        pa.debug.print("end")

    on_xla(f, "(n,)")(np.arange(2))
    assert capsys.readouterr().out == "start [0 1]\ntrip 0\ntrip 1\ntrip 2\nyes\nend\n"


def test_effects_happen_once_when_a_size_outgrows_its_capacity(monkeypatch):
    monkeypatch.setattr("polyad.backends.xla.room._FREE_ELEMENTS", 0)
    seen = []

    def take(x):
        seen.append(float(x))
        return np.float64(1 + 1 / len(seen))

    def f(x):
        step = lambda s: (s[0] + 1, s[1] * pa.io_callback(take, s[1], s[0]))
        y = lax.while_loop(lambda s: s[0] < 20, step, (0, x))[1]
        return y * y

    assert on_xla(pa.grad(f))(2.0) == pytest.approx(4 * 21**2)
    assert seen == list(range(20))


def test_an_exception_comes_out_as_it_is_and_stops_later_calls():
    seen = []

    def note(i):
        seen.append(int(i))
        if i == 2:
            raise KeyError("the third")

    f = on_xla(lambda n: lax.fori_loop(0, n, lambda i, _: pa.debug.callback(note, i), None))
    with pytest.raises(KeyError, match="the third"):
        f(10**12)
    f(1)
    assert seen == [0, 1, 2, 0]
    with pytest.raises(TypeError, match="was declared to give"):
        on_xla(lambda x: pa.pure_callback(np.sum, x, x))(np.ones(3))


def test_nothing_is_called_after_a_failed_check():
    seen = []
    with pytest.raises(IndexError):
        on_xla(lambda x, i: pa.debug.callback(seen.append, x[i]))(np.ones(3), 5)
    assert not seen


def test_each_thread_gets_its_own_exception():
    def fail_if_odd(x):
        if x % 2:
            raise ValueError(int(x))
        return x

    def attempt(k):
        try:
            return int(f(k))
        except ValueError as error:
            return -error.args[0]

    f = on_xla(lambda x: pa.pure_callback(fail_if_odd, x, x))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(attempt, range(40))) == [-k if k % 2 else k for k in range(40)]


def test_feeds():
    def f():
        x, token = lax.infeed(lax.create_token(), pa.ShapeDtypeStruct((2,), float))
        lax.outfeed(token, x * 2)

    (host,) = pa.devices()
    host.transfer_to_infeed(np.ones(2))
    on_xla(f)()
    np.testing.assert_array_equal(host.transfer_from_outfeed(5), [2, 2])


def test_a_callback_that_would_wait_for_its_own_card_raises(monkeypatch):
    """The card runs one thing at a time. Its platform is pretended, after the code has been compiled."""
    inner = on_xla(pnp.sin)
    f = on_xla(lambda x: pa.pure_callback(lambda x: np.asarray(inner(x) if x else x), x, x))
    f(0.0)
    monkeypatch.setattr(DEVICE, "platform", "gpu")
    with pytest.raises(RuntimeError, match="a callback cannot compute on"):
        f(1.0)


def test_the_text_for_a_card_is_valid():
    text = pa.jit(lambda x: pa.debug.print("{}", x)).lower(np.ones(3)).as_text("stablehlo-cuda")
    assert "@xla_ffi_python_gpu_callback" in str(pjrt.parse(text))


def test_a_device_has_the_feeds_of_the_host():
    (device, *_), like = pa.devices("xla"), pa.ShapeDtypeStruct((2,), float)
    device.transfer_to_infeed(np.ones(2))
    on_xla(lambda: lax.outfeed(token := lax.create_token(), 2 * lax.infeed(token, like)[0]))()
    np.testing.assert_array_equal(device.transfer_from_outfeed(5), [2, 2])
