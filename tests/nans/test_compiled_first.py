"""`debug_nans` interprets only to explain a NaN, and the outside cannot tell that anything ran twice."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.nans import marking

X = np.array([4.0, 1.0, -1.0, 9.0])
SCALAR = pa.ShapeDtypeStruct((), float)


@pytest.fixture
def stepped(monkeypatch):
    """The primitives that the interpreter has gone through."""
    found, original = [], marking.step_through
    monkeypatch.setattr(marking, "step_through", lambda *args: found.append(args[0]) or original(*args))
    return found


def report(function, *args):
    with pytest.raises(FloatingPointError) as caught, pa.debug_nans():
        function(*args)
    return str(caught.value)


def roots(x):
    return lax.scan(lambda c, v: (c, pnp.sqrt(v)), 0, x)[1]


def guarded(x):
    return pnp.where(x > 0, 2 * roots(x), 0).sum()


def printing(x):
    return lax.scan(lambda c, v: (pa.debug.print("{}", v), c + v, None)[1:], 0.0, x)[0]


SOUND = {
    "jit": (pa.jit(guarded), 12),
    "a NaN that leaves a loop": (guarded, 12),
    "a NaN among residuals": (pa.grad(guarded), [0.5, 1, 0, 1 / 3]),
    "jit of grad": (pa.jit(pa.grad(guarded)), [0.5, 1, 0, 1 / 3]),
    "grad of jit": (pa.grad(pa.jit(guarded)), [0.5, 1, 0, 1 / 3]),
    "a branch": (lambda x: lax.cond(x[0] > 0, guarded, pnp.sum, x), 12),
    "a call inside the decorator": (pa.debug_nans()(lambda x: pnp.nansum(pa.jit(roots)(x))), 6),
    "effects": (pa.jit(printing), 13),
}


@pytest.mark.parametrize("name", SOUND)
def test_nothing_is_interpreted_unless_there_is_a_finding(name, stepped):
    function, expected = SOUND[name]
    with pa.debug_nans():
        assert_allclose([function(X), function(X)], [expected] * 2)
    assert not stepped


def test_a_function_that_has_run_well_is_still_checked(stepped):
    f = pa.jit(lambda x: {"roots": roots(x)})
    f(abs(X))
    assert "index [2] of result['roots']" in report(lambda: (f(abs(X)), f(X)))
    assert stepped and f.stats().traces == 1


@pytest.mark.parametrize("around", [lambda f: f, pa.jit], ids=["eager", "jit"])
def test_the_second_run_calls_nothing_and_gets_what_the_first_got(around):
    calls, drawn, given = [], [], iter([2.0, 1.0, 0.5] * 2)

    def trip(x):
        x = x * pa.io_callback(lambda: np.float64(next(given)), SCALAR)
        x = pa.pure_callback(lambda x: calls.append(float(x)) or x, SCALAR, x)
        x = x - lax.rng_uniform(0.6, 0.9, ())
        pa.debug.callback(drawn.append, x)
        return pnp.log(x)

    f = around(lambda x: lax.map(trip, x))
    f(np.ones(3))
    message = report(f, np.ones(3))
    assert calls == [2, 1, 0.5] * 2 and len(drawn) == 6
    assert "in iteration 2 " in message and message.endswith(f"by log({drawn[-1]})")


def test_the_first_is_still_the_first_when_it_was_compiled():
    assert report(lambda x: roots(x)[2] + pnp.log(x)[2], X).endswith("by sqrt(-1.0)")
    assert report(lambda x: pnp.log(x)[2] + roots(x)[2], X).endswith("by log(-1.0), at index [2]")


def test_a_nan_that_stays_does_not_keep_every_state():
    def f(x):
        first = weakref.ref((x := 2 * roots(x))._value.data)
        for _ in range(200):
            x = x + 1
        assert first() is None
        return x

    assert report(f, X).endswith("by sqrt(-1.0)")


def test_a_nan_that_only_compiled_code_makes(monkeypatch):
    original = marking.step_through
    monkeypatch.setattr(marking, "step_through", lambda call, xs, on_trip: original(call, [x * x for x in xs], on_trip))
    assert "index [2] of result. It was made by compiled code" in report(pa.jit(pnp.sqrt), X)
