"""diffrax: adaptive, stiff and stochastic solves and their derivatives, against closed forms."""

import diffrax
import jax
import numpy as np
from lengths import lengths

jax.config.update("jax_enable_x64", True)
decay = diffrax.ODETerm(lambda t, y, rate: -rate * y)
controller = diffrax.PIDController(rtol=1e-9, atol=1e-9)


def solve(rate, times, solver):
    saved = diffrax.SaveAt(ts=times)
    return diffrax.diffeqsolve(decay, solver, 0, 2, None, 1.0, rate, saveat=saved, stepsize_controller=controller).ys


@jax.jit
def mean_and_slope(rate, times):
    return jax.value_and_grad(lambda rate: solve(rate, times, diffrax.Tsit5()).mean())(rate)


for n in lengths():
    times = np.linspace(0, 2, n)
    exact = np.exp(-0.7 * times)
    np.testing.assert_allclose(mean_and_slope(0.7, times), [exact.mean(), -(times * exact).mean()], rtol=1e-6)

rates = np.array([0.1, 3, 1000])  # Each takes its own number of steps.
found = jax.vmap(lambda rate: solve(rate, times, diffrax.Kvaerno5()))(rates)
np.testing.assert_allclose(found, np.exp(-np.outer(rates, times)), atol=1e-6)

path = diffrax.VirtualBrownianTree(0, 1, 1e-3, (), jax.random.key(0))
noise = diffrax.ControlTerm(lambda t, y, _: y, path)
found = diffrax.diffeqsolve(noise, diffrax.Heun(), 0, 1, 1e-3, 1.0).ys
np.testing.assert_allclose(found, np.exp(path.evaluate(0, 1)), rtol=1e-2)
