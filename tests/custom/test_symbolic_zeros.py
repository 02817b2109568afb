"""Rules that ask which derivatives are zero. They are told the truth, and run only when a derivative needs them."""

import numpy as np
import pytest

import polyad as pa
from polyad import lax
from polyad.extend import SymbolicZero

X, Y = np.array([1.0, 2.0]), np.array([3.0, 5.0])
# Each puts the rule in another place: run at once, recorded and then differentiated, in a loop, and batched.
PLACES = {
    "eager": lambda f: f,
    "jit": pa.jit,
    "scan": lambda f: lambda x, y: lax.scan(lambda _, pair: (None, f(*pair)), None, (x, y))[1],
    "vmap": pa.vmap,
}
everywhere = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
compiled_or_not = pytest.mark.parametrize("outer", [lambda f: f, pa.jit], ids=["eager", "jit"])


def is_zero(x):
    return isinstance(x, SymbolicZero)


@everywhere
@compiled_or_not
def test_a_jvp_rule_sees_and_gives_zeros(place, outer):
    seen, pair = [], pa.custom_jvp(lambda x, y: (x * y, y))

    def rule(primals, tangents):
        seen.append(list(map(is_zero, tangents)))
        return pair(*primals), (10 * tangents[0] * primals[1], tangents[1])

    pair.defjvp(rule, symbolic_zeros=True)
    twice = lambda x, y: pair(*pair(x, y))[0]
    np.testing.assert_array_equal(outer(place(twice))(X, Y), X * Y * Y)
    assert seen == []
    np.testing.assert_array_equal(outer(pa.grad(lambda x: place(twice)(x, Y).sum()))(X), 100 * Y * Y)
    assert seen and all(zeros == [False, True] for zeros in seen)


@everywhere
@compiled_or_not
def test_a_vjp_rule_sees_what_is_perturbed_and_which_cotangents_are_zero(place, outer):
    seen, pair = [], pa.custom_vjp(lambda x, y: (x * y, x + y))

    def forward(x, y):
        seen.append((x.perturbed, not y.perturbed))
        return pair(x.value, y.value), y.value

    def backward(y, cotangents):
        seen.append((not is_zero(cotangents[0]), is_zero(cotangents[1])))
        return 10 * cotangents[0] * y, cotangents[1]

    pair.defvjp(forward, backward, symbolic_zeros=True)
    np.testing.assert_array_equal(outer(pa.grad(lambda x: place(pair)(x, Y)[0].sum()))(X), 10 * Y)
    assert len(seen) >= 2 and set(seen) == {(True, True)}


def test_a_late_rule_may_take_the_value_of_a_size():
    mean = pa.custom_jvp(lambda x: x.mean())
    mean.defjvp(lambda xs, ts: (mean(*xs), sum(ts[0][k] for k in range(len(ts[0]))) / len(ts[0])), symbolic_zeros=True)
    jitted = pa.jit(lambda x: mean(x))
    assert [float(jitted(np.ones(n))) for n in (2, 3, 4, 5)] == [1] * 4 and jitted.stats().compiles <= 2
    for n in 4, 5:
        np.testing.assert_allclose(pa.grad(jitted)(np.ones(n)), np.full(n, 1 / n))


@compiled_or_not
def test_a_value_that_the_function_closes_over_has_the_derivative_of_its_body(outer):
    def f(x):
        scaled = pa.custom_jvp(lambda y: x * y)
        scaled.defjvp(lambda ys, ts: (x * ys[0], 10 * x * ts[0]), symbolic_zeros=True)
        return scaled(x), scaled(3.0)

    assert outer(pa.jacfwd(f))(2.0) == (22, 3)


def test_an_integer_result_stays_shared_under_vmap():
    step = pa.custom_jvp(lambda x, k: (2 * x, k + 1))
    step.defjvp(lambda primals, tangents: (step(*primals), (2 * tangents[0], None)))
    batched = pa.vmap(step, (0, None), (0, None))
    assert batched(X, 1)[1] == 2
    np.testing.assert_array_equal(pa.grad(lambda x: pa.jit(batched)(x, 1)[0].sum())(X), [2, 2])


@pytest.mark.parametrize("symbolic_vjp", [False, True])
@pytest.mark.parametrize("jvp_first", [False, True])
def test_each_of_two_rules_keeps_its_own_choice_of_symbolic_zeros(jvp_first, symbolic_vjp):
    def forward(x):
        assert hasattr(x, "perturbed") == symbolic_vjp
        return 2 * (x.value if symbolic_vjp else x), None

    double = pa.custom_vjp(lambda x: 2 * x)
    setters = [
        lambda: double.defvjp(forward, lambda _, c: (3 * c,), symbolic_zeros=symbolic_vjp),
        lambda: double.defjvp(lambda xs, ts: (2 * xs[0], 5 * ts[0]), symbolic_zeros=not symbolic_vjp),
    ]
    for setter in reversed(setters) if jvp_first else setters:
        setter()
    for slope in pa.grad(double), pa.grad(pa.jit(double)):
        assert slope(1.0) == 3
    assert pa.jvp(double, (1.0,), (1.0,))[1] == 5
