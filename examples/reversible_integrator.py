"""Fitting the stiffness of a chain of pendulums through 20,000 leapfrog steps, without storing any of them."""

import numpy as np
from scipy import optimize

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, objects

STEPS, DT = 20_000, 1e-4


class State:
    def __init__(self, angles, speeds):
        self.angles, self.speeds = angles, speeds


def integrate(state, stiffness):
    def step(_, state):
        q = state.angles + DT / 2 * state.speeds
        p = state.speeds + DT * (pnp.roll(q, 1) + pnp.roll(q, -1) - 2 * q - stiffness * pnp.sin(q))
        return State(q + DT / 2 * p, p)

    return lax.fori_loop(0, STEPS, step, state)


def distance(a, b):
    return objects.ravel(objects.map(pnp.subtract, a, b))[0]


def main():
    rng = np.random.default_rng(0)
    start, truth = State(rng.uniform(0.5, 1, 8), np.zeros(8)), rng.uniform(1, 2, 8)
    observed = integrate(start, truth)
    print(f"drift after a round trip: {abs(distance(pa.inverse(integrate)(observed, truth), start)).max():.1e}")

    def misfit(stiffness, integrate):
        return pnp.sum(distance(integrate(start, stiffness), observed) ** 2)

    stored = pa.grad(misfit)(np.ones(8), integrate)
    rebuilt = pa.jit(pa.value_and_grad(lambda stiffness: misfit(stiffness, pa.invertible(integrate))))
    print(f"difference from the stored gradient: {abs(rebuilt(np.ones(8))[1] - stored).max():.1e}")
    fit = optimize.minimize(rebuilt, np.ones(8), jac=True, method="BFGS", options={"gtol": 1e-9})
    print(f"error in the recovered stiffness: {abs(fit.x - truth).max():.1e}")


if __name__ == "__main__":
    main()
