"""`odeint` against closed forms and SciPy's solver of order eight."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm, expm_frechet

import polyad as pa
import polyad.numpy as pnp
from polyad.ode import odeint


def close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def decay(y, t, rate):
    return -rate * y


def test_a_driven_oscillator_at_any_number_of_times():
    def slope(y, t, xp=pnp):
        return xp.stack([y[1], (1 - y[0] ** 2) * y[1] - y[0] + xp.sin(3 * t)])

    solve = pa.jit(lambda t: odeint(slope, np.array([2.0, 0]), t, rtol=1e-11, atol=1e-11), shapes=("n",))
    for t in np.linspace(1, 9, 3), np.linspace(1, 9, 500), np.linspace(1, -0.5, 7):
        expected = solve_ivp(lambda t, y: slope(y, t, np), t[[0, -1]], [2, 0], "DOP853", t, rtol=1e-13, atol=1e-13)
        close(solve(t), expected.y.T, 1e-8)
    assert solve.stats().traces == 1
    assert solve(np.ones(1)).tolist() == [[2, 0]]


def test_a_tree_of_complex_and_narrow_states():
    t = np.array([0, 0, 1, 1, 2])
    y0 = {"turning": np.complex64(1), "falling": np.ones((2, 1), np.float32)}
    found = odeint(lambda y, t: {"turning": 1j * y["turning"], "falling": -y["falling"]}, y0, t)
    assert (found["turning"].dtype, found["falling"].dtype) == ("complex64", "float32")
    close(found["turning"], np.exp(1j * t))
    close(found["falling"][:, 1, 0], np.exp(-t))


@pytest.mark.sampled(2, seed="inner")
@pytest.mark.parametrize("inner", [pa.jacfwd, pa.jacrev])
def test_two_derivatives_in_the_state_the_times_and_a_closure(inner):
    def solved(p):
        return odeint(lambda y, t: -p[0] * t * y, p[1], p[2:], rtol=1e-11, atol=1e-11)[1:].sum()

    def exact(p):
        return pnp.sum(p[1] * pnp.exp(-p[0] * (p[3:] ** 2 - p[2] ** 2) / 2))

    both = pa.jit(lambda p: (inner(solved)(p), pa.jacrev(inner(solved))(p)))
    for p in np.array([0.7, 2.0, 0.3, 1.0, 2.0]), np.array([0.7, 2.0, 0.3, 0.3, 0.3]):
        first, second = both(p)
        close(first, pa.grad(exact)(p), 1e-8)
        close(second, pa.hessian(exact)(p), 1e-5)


def test_a_derivative_is_accurate_where_the_solution_rests():
    def end(y0, push):
        return odeint(lambda y, t: push * pnp.cos(40 * t) - 3 * y, y0, np.array([0.0, 2]))[-1]

    by_push = (3 * np.cos(80) + 40 * np.sin(80) - 3 * np.exp(-6)) / 1609
    close(pa.grad(end, (0, 1))(0.0, 0.0), [np.exp(-6), by_push], 1e-7)


def test_the_gradient_of_diffusion_at_any_size():
    def heat(y, t, rate):
        padded = pnp.pad(y, 1)
        return rate * (padded[2:] - 2 * y + padded[:-2])

    end = lambda rate, y0: odeint(heat, y0, np.array([0.0, 1]), rate)[-1].sum()
    gradient = pa.jit(pa.grad(end, (0, 1)), shapes=("", "n"))
    for n in 9, 20:
        a, y0 = np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n), np.cos(np.arange(n))
        by_rate, by_start = gradient(30.0, y0)
        close(by_rate, (expm_frechet(30 * a, a)[1] @ y0).sum())
        close(by_start, expm(30 * a).sum(0))
    assert gradient.stats().traces == 1


def test_each_example_takes_its_own_steps_and_fails_alone():
    def end(rate):
        return odeint(decay, 1.0, np.array([0.0, 1]), rate, mxstep=200)[-1]

    rates = np.array([0.1, 5, 1e6, np.nan])
    expected = np.where(rates < 10, np.exp(-rates), np.nan)
    close(pa.vmap(pa.value_and_grad(end))(rates), [expected, -expected])
    close(pa.grad(lambda rates: pa.vmap(end)(rates).sum())(rates[:2]), -expected[:2])


def test_a_step_that_leaves_the_domain_is_tried_again():
    end = lambda rate: odeint(lambda y, t: -rate * pnp.sqrt(y), 1.0, np.array([0.0, 1.99]), rtol=1e-3, atol=1e-9)[-1]
    close(pa.value_and_grad(end)(1.0), [0.005**2, -1.99 * 0.005], 1e-4)


def test_nothing_is_given_beyond_a_pole():
    close(odeint(lambda y, t: y * y, 1.0, np.array([0, 0.5, 1.5, 2])), [1, 2, np.nan, np.nan])


def test_hmax_finds_a_pulse_whose_edges_exceed_the_digits_of_time():
    pulse = lambda y, t: pnp.where((t > 50) & (t < 50.5), 2.0, 0.0)
    close(odeint(pulse, np.float32(0), np.array([0, 100], np.float32), hmax=0.25), [0, 1], 1e-4)


def test_a_function_with_a_reverse_rule():
    scaled = pa.custom_vjp(lambda a, y: a * y)
    scaled.defvjp(lambda a, y: (a * y, (a, y)), lambda saved, g: (g * saved[1], g * saved[0]))
    close(pa.grad(lambda a: odeint(lambda y, t: scaled(a, y), 1.0, np.array([0.0, 1]))[-1])(0.5), np.exp(0.5))


@pytest.mark.parametrize(
    ("times", "rate", "options", "error", "message"),
    [
        ([0, 2, 1], 1, {}, ValueError, "rise or fall"),
        ([[0, 1]], 1, {}, (TypeError, ValueError), "odeint"),
        ([], 1, {}, (TypeError, ValueError), "time of y0"),
        ([0, 1], np.ones(2), {}, pa.ShapeError, "the function gives"),
        ([0, 1], 1j, {}, pa.ShapeError, "complex"),
        ([0, 1], 1, {"hmax": 0}, ValueError, "positive"),
        ([0, 1], 1, {"rtol": np.ones(2)}, pa.ShapeError, "scalars"),
    ],
)
def test_bad_input(times, rate, options, error, message):
    with pytest.raises(error, match=message):
        odeint(decay, 1.0, np.array(times), rate, **options)
