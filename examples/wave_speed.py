"""Full-waveform inversion: recovering the speed of sound in a slab from what receivers heard over 20,000 time steps.

The loop is written plainly. Its gradient would store 20,000 wave fields, but `gradient_memory` holds it to a few
hundred, and it recomputes the rest. With a file name as its argument, this also draws the result.
"""

import argparse

import numpy as np
from scipy import optimize

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

COURANT, PERIOD = 0.25, 80  # In cells per step at unit speed, and in steps.


def survey(side, steps):
    """Transducers stand in a ring. They fire one after another, and all of them listen."""
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    rows, columns = (np.round(side / 2 + 0.36 * side * f(angles)).astype(int) for f in (np.sin, np.cos))
    phase = np.pi * ((np.arange(steps)[:, None] - np.arange(20) * steps / 20) / PERIOD - 1)
    edge = np.maximum(abs(np.linspace(-1, 1, side)) - 0.75, 0) / 0.25  # The walls absorb.
    return rows, columns, (1 - 2 * phase**2) * np.exp(-(phase**2)), 0.08 * np.maximum.outer(edge, edge) ** 2 + 0.001


def true_speed(side):
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    blob = lambda a, b, radius: np.exp(-(((x - a) ** 2 + (y - b) ** 2) ** 2) / radius**4)
    return 1 + 0.12 * blob(-0.2, 0.15, 0.25) - 0.1 * blob(0.27, -0.2, 0.17)


def stepper(speed, rows, columns, damping):
    def step(fields, shots):
        before, now = fields
        grid = pnp.pad(now, 1)
        laplacian = grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2] - 4 * now
        after = now + (1 - damping) * (now - before) + (COURANT * speed) ** 2 * laplacian
        after = after.at[rows, columns].add(shots)
        return (now, after), after[rows, columns]

    return step


def record(speed, rows, columns, pulses, damping):
    return lax.scan(stepper(speed, rows, columns, damping), (pnp.zeros(speed.shape),) * 2, pulses)[1]


def misfit(speed, heard, *setup):
    roughness = (pnp.diff(speed, axis=0) ** 2).sum() + (pnp.diff(speed, axis=1) ** 2).sum()
    return ((record(speed, *setup) - heard) ** 2).sum() / (heard**2).sum() + 1e-4 * roughness


def draw(truth, found, setup, heard, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.4), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    left.imshow(heard[: len(heard) // 5].T, aspect="auto", cmap="gray", vmin=-2, vmax=2, interpolation="none")
    left.set(title="What was heard, in the first fifth", xlabel="step", ylabel="receiver", yticks=range(0, 20, 5))
    for axes, speed, title in (middle, truth, "The true speed"), (right, found, "The recovered speed"):
        image = axes.imshow(speed, cmap="RdBu_r", vmin=0.87, vmax=1.13, origin="lower")
        axes.plot(setup[1], setup[0], "k.", markersize=4)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?")
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--iterations", type=int, default=25)
    parser.add_argument("--megabytes", type=float, default=100)
    options = parser.parse_args()
    pa.config.update("gradient_memory", options.megabytes * 1e6)

    truth, setup = true_speed(options.side), survey(options.side, options.steps)
    heard, slopes = np.asarray(pa.jit(record)(truth, *setup)), pa.jit(pa.value_and_grad(misfit))

    def objective(flat):
        value, gradient = slopes(flat.reshape(truth.shape), heard, *setup)
        return float(value), np.asarray(gradient).ravel()

    bounds, limits = [(0.8, 1.2)] * truth.size, {"maxiter": options.iterations}
    fit = optimize.minimize(objective, np.ones(truth.size), jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    found = fit.x.reshape(truth.shape)
    print(f"megabytes of fields to store: {options.steps * truth.nbytes / 1e6:.0f}")
    print(f"megabytes used: {pa.profile(slopes, found, heard, *setup).peak / 1e6:.1f}")
    print(f"error in the speed, against the anomaly: {np.linalg.norm(found - truth) / np.linalg.norm(truth - 1):.3f}")
    if options.picture:
        draw(truth, found, setup, heard, options.picture)


if __name__ == "__main__":
    main()
