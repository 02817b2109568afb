"""Small changes to a program, or to its surroundings, that must not cost much. Each is measured on both sides."""

import contextlib
import functools
import statistics
import subprocess
import sys
import time

import numpy as np
from catalogue import WORKLOADS
from libraries import gradient_call, jitted
from results import slowdown
from timing import SETTLE_SECONDS, race

import polyad as pa
from measures import programs
from measures.scaling import allocated, growth

TARGET = 2


def _kalman_inputs(rng, dimensions):
    return WORKLOADS["kalman"].source("polyad").inputs(rng, dimensions, dimensions, steps=1000)


def _forces_inputs(rng, dimensions):
    return rng.normal(size=(1000, dimensions)), rng.random(1000)


def _jit_anew(function):
    """As a new function, which shares no history of sizes with any other."""
    return pa.jit(lambda *arguments: function(*arguments))


def second_size(rounds):
    """A function that has been called in two and in three dimensions, against one that has seen only one of them."""
    rng = np.random.default_rng(0)
    for name, draw in ("kalman", _kalman_inputs), ("forces", _forces_inputs):
        derivative, inputs = WORKLOADS[name].source("polyad").derivative, {n: draw(rng, n) for n in (2, 3)}
        both = _jit_anew(derivative)
        for arguments in inputs.values():
            both(*arguments)
        for n, arguments in inputs.items():
            alone = _jit_anew(derivative)
            calls = {"alone": functools.partial(alone, *arguments), "both": functools.partial(both, *arguments)}
            yield slowdown(f"{name} in {n}-D, after calls in 2-D and 3-D", race(name, calls, rounds)[1], TARGET)


def guarded_write(rounds, n=20_000):
    x = np.linspace(1, 2, n)
    calls = {name: jitted("polyad", programs.history, [x, name == "where"], (1,)) for name in ("plain", "where")}
    yield slowdown("a write under where in a loop, against a plain write", race("write", calls, rounds)[1], TARGET)


def invariant_memory(rounds, n=64, steps=2000):
    rng = np.random.default_rng(0)
    state, matrices = tuple(rng.normal(size=(2, n))), {"without": None, "with": rng.normal(0, 1 / n, (n, n))}
    for name, wrap in {"checkpoint": pa.checkpoint, "invertible": pa.invertible}.items():
        gradient = pa.grad(functools.partial(programs.oscillators, wrap=wrap, steps=steps), (0, 1))
        peaks = {side: allocated(jitted("polyad", gradient, [state, matrix])) for side, matrix in matrices.items()}
        yield growth(f"memory of {name} in a loop, with a matrix and without", peaks, TARGET)


def debug_nans(rounds, steps=2000):
    rng = np.random.default_rng(0)
    call = gradient_call("polyad", "recurrence", [rng.random(8), rng.random(8), rng.normal(size=(steps, 8))])

    def watched():
        with pa.debug_nans():
            return call()

    seconds = race("debug_nans", {"off": call, "on": watched}, rounds)[1]
    yield slowdown("a loop with no NaN, debug_nans on against off", seconds, TARGET)


@contextlib.contextmanager
def _busy_process():
    """It also stops by itself, in case this process is killed."""
    code = "import time; print(flush=True)\nwhile time.process_time() < 30: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def _mean_seconds(call, turn_seconds=0.2):
    """The best call would be one that happened to have the cores to itself."""
    time.sleep(SETTLE_SECONDS)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < turn_seconds:
        call()
        count += 1
    return elapsed / count


def busy_machine(rounds, n=200):
    matrices = np.random.default_rng(0).normal(0, n**-0.5, (2, n, n))
    for kind, shapes in {"static": "static", "symbolic": ("(n, n)", "(n, n)")}.items():
        call = jitted("polyad", programs.products, matrices, shapes=shapes)
        call()
        samples = {"idle": [], "busy": []}
        for _ in range(rounds):
            samples["idle"].append(_mean_seconds(call))
            with _busy_process():
                samples["busy"].append(_mean_seconds(call))
        # Other load on the machine must not hide the cliff by spoiling the idle time.
        seconds = {"idle": min(samples["idle"]), "busy": statistics.median(samples["busy"])}
        yield slowdown(f"{n}x{n} {kind} products, beside a busy process", seconds, TARGET)


def cliffs(rounds):
    """A cliff is an order of magnitude, so few rounds will do."""
    for measure in second_size, guarded_write, invariant_memory, debug_nans, busy_machine:
        yield from measure(min(rounds, 3))
