"""A model-predictive controller that swings a pendulum up, as a C program with no Python in it.

The cost of a plan is written here, and its gradient is exported. `controller.c` improves its plan with that at each
tick. The horizon is a size, so the C program chooses it. This needs a C compiler, and builds in the folder that is
given, or in a temporary one.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

TICK = 0.05


def advance(state, torque):
    """The angle is zero at the top. The motor is too weak to lift the pendulum without swinging it."""
    angle, spin = state
    spin = spin + TICK * (9.81 * pnp.sin(angle) - 0.05 * spin + 5 * torque)
    return pnp.stack([angle + TICK * spin, spin])


def cost(torques, state):
    def step(state, torque):
        angle, spin = state = advance(state, torque)
        energy = 0.5 * spin**2 + 9.81 * (pnp.cos(angle) - 1)
        return state, 1 - pnp.cos(angle) + 0.01 * energy**2 + 0.01 * torque**2

    return lax.scan(step, state, torques)[1].mean()


def build(folder):
    plan, state = np.zeros(30), np.zeros(2)
    pa.jit(pa.value_and_grad(cost), shapes=("(horizon,)", "(2,)")).lower(plan, state).export(folder / "plan_cost")
    pa.jit(advance).lower(state, 0.0).export(folder / "advance")
    sources = Path(__file__).with_suffix(".c"), "plan_cost.o", "advance.o"
    subprocess.run(["cc", "-O2", "-Wall", "-I.", *sources, "-lm", "-o", "controller"], cwd=folder, check=True)
    return folder / "controller"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        subprocess.run([build(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())], check=True)
