"""`io_callback` runs once for each call and in order. The oracle is the same function in plain Python."""

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

NUMBER = pa.ShapeDtypeStruct((), float)
both_ways = pytest.mark.parametrize("around", [lambda f: f, pa.jit], ids=["eager", "jit"])


class Log(list):
    """Each call gives how many there have been."""

    def _note(self, x):
        self.append(float(x))
        return np.float64(len(self))

    def __call__(self, x):
        return pa.io_callback(self._note, NUMBER, lax.stop_gradient(pnp.asarray(x, float)))

    def write(self, x):
        pa.io_callback(lambda x: self.append(float(x)), None, x)


def straight(log, x):
    log(0.0)  # Its result is unused.
    return x * log(x) * log(x) + log(1.0)


def in_while(log, x):
    return lax.while_loop(lambda y: log(y) < 6, lambda y: y * log(7.0), x)


def in_rule(log, x):
    f = pa.custom_jvp(lambda x: x * x)
    f.defjvp(lambda x, t: (x[0] * x[0], 2 * x[0] * t[0]))
    return f(x * log(x)) * log(x)


PROGRAMS = {
    "straight": straight,
    "jit": lambda log, x: pa.jit(lambda x: straight(log, x))(x) * log(2.0),
    "checkpoint": lambda log, x: pa.checkpoint(lambda x: pnp.sin(straight(log, x)))(x),
    "scan": lambda log, x: lax.scan(lambda y, z: (y * log(z) * log(5.0), None), x, pnp.arange(3.0), reverse=True)[0],
    "checkpoint in scan": lambda log, x: lax.fori_loop(0, 3, lambda i, y: pa.checkpoint(lambda y: y * log(y))(y), x),
    "empty loop": lambda log, x: lax.fori_loop(0, 0, lambda i, y: y * log(1.0), x) * log(x),
    "dead loop": lambda log, x: (lax.map(log, pnp.arange(3.0)), x * log(x))[1],
    "while": in_while,
    "cond": lambda log, x: lax.cond(log(x) > 5, lambda: x * log(1.0), lambda: x * x * log(2.0)),
    "rule": in_rule,
    "writes": lambda log, x: pa.checkpoint(lambda x: (log.write(x), x * x * log(1.0), log.write(3.0))[1])(x),
}


@both_ways
@pytest.mark.parametrize("name", PROGRAMS)
def test_once_and_in_order(name, around):
    program, log = PROGRAMS[name], Log()

    def run(transform):
        log.clear()
        return float(transform(lambda x: program(log, x))(1.5)), list(log)

    with pa.disable_jit():
        value, calls = run(lambda f: f)
        slope, _ = run(lambda f: lambda x: pa.jvp(f, (x,), (1.0,))[1])
        curvature, _ = run(lambda f: pa.jacfwd(pa.jacfwd(f)))
    assert run(around) == (pytest.approx(value), calls)
    assert run(lambda f: around(pa.grad(f))) == (pytest.approx(slope), calls)
    assert run(lambda f: around(pa.grad(pa.grad(f)))) == (pytest.approx(curvature), calls)


def test_each_call_of_compiled_code_calls_again():
    log = Log()
    f = pa.jit(lambda: log(0.0))
    assert [f(), f(), f()] == [1, 2, 3]


def test_a_pullback_reuses_what_was_taken():
    log = Log()
    _, pull_back = pa.vjp(pa.checkpoint(lambda x: x * log(x) * log(x)), 1.0)
    assert (pull_back(1.0), pull_back(2.0), log) == ((2,), (4,), [1, 1])


@both_ways
def test_vmap_makes_each_call_for_all_examples_in_turn(around):
    log, x = Log(), np.arange(3.0)
    found = around(pa.vmap(lambda x: (log(x), log(-1.0), log(x + 10))))(x)
    assert log == [0, 1, 2, -1, 10, 11, 12]
    np.testing.assert_array_equal(found, [[1, 2, 3], [4, 4, 4], [5, 6, 7]])


@both_ways
def test_vmap_calls_only_in_the_branches_and_trips_that_are_taken(around):
    log, x = Log(), np.arange(4.0)
    around(pa.vmap(lambda x: lax.cond(x % 2 == 1, log, lambda x: x, x)))(x)
    around(pa.vmap(lambda x: lax.while_loop(lambda y: y > 1, lambda y: (log.write(y), y - 1)[1], x)))(x)
    assert log == [1, 3, 2, 3, 2]


def test_a_long_batch_stays_in_order():
    log, x = Log(), np.arange(3000.0)
    work = lambda x: log(x + 0 * pnp.sin(x + pnp.arange(500.0)).sum())
    np.testing.assert_array_equal(pa.jit(pa.vmap(work))(x), x + 1)
    assert log == x.tolist()


def test_shapes_alone_call_nothing():
    log = Log()
    pa.eval_shape(log, 1.0)
    pa.jit(log.__call__).lower(1.0).as_text("llvm")
    assert log == []


@both_ways
def test_trees_and_errors(around):
    split = lambda x, *, at: {"head": x[:at], "count": np.int64(len(x))}
    like = {"head": pa.ShapeDtypeStruct((2,), float), "count": pa.ShapeDtypeStruct((), int)}
    found = around(lambda x: pa.io_callback(split, like, x, at=2))(np.arange(3.0))
    assert (found["head"].tolist(), found["count"]) == ([0, 1], 3)
    with pytest.raises(pa.ShapeError, match="declared to give"):
        around(lambda x: pa.io_callback(split, like, x, at=1))(np.arange(3.0))
    with pytest.raises(ZeroDivisionError):
        around(lambda: pa.io_callback(lambda: 1 / 0, None))()
    with pytest.raises(TypeError, match="no derivative"):
        around(pa.grad(lambda x: pa.io_callback(np.sin, x, x)))(1.0)
