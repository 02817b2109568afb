"""Exported gradients, called from C, against the same under `jit` and against the C that CasADi generates."""

import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import in_c
import numpy as np
from libraries import jitted
from results import Result, speedup
from timing import race

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

HORIZON, POINTS, FEATURES = 40, 400, 6

_OURS = """
#include <stdlib.h>
#include "f.h"
void repeat(long count, const double *a, const double *b, double *out) {
    static void *workspace;
    if (!workspace) workspace = malloc(f_workspace());
    while (count--) f(a, b, out, workspace);
}
"""
_THEIRS = """
#include <stdlib.h>
#include "f.c"
void repeat(long count, const double *a, const double *b, double *out) {
    static double *work;
    static casadi_int *integers, sizes[4];
    const double *arguments[64] = {a, b};
    double *results[64] = {out};
    if (!work) {
        f_work(sizes, sizes + 1, sizes + 2, sizes + 3);
        integers = malloc(8 * sizes[2] + 8), work = malloc(8 * sizes[3] + 8);
    }
    while (count--) f(arguments, results, integers, work, 0);
}
"""


def _cart_pole(library, state, force):
    """One step of the classical Runge-Kutta method, and its cost."""

    def slopes(x, angle, speed, spin):
        sine, cosine = library.sin(angle), library.cos(angle)
        push = (force + 0.1 * sine * (0.5 * spin * spin - 9.81 * cosine)) / (1 + 0.1 * sine * sine)
        return speed, spin, push, (9.81 * sine - push * cosine) / 0.5

    def moved(by, time):
        return [x + time * slope for x, slope in zip(state, by, strict=True)]

    a = slopes(*state)
    d = slopes(*moved(c := slopes(*moved(b := slopes(*moved(a, 0.01)), 0.01)), 0.02))
    after = moved([p + 2 * q + 2 * r + s for p, q, r, s in zip(a, b, c, d, strict=True)], 0.02 / 6)
    return after, sum(weight * x * x for weight, x in zip((1, 10, 0.1, 0.1, 0.01), (*after, force), strict=True))


def control(forces, start):
    return lax.scan(lambda state, force: _cart_pole(pnp, state, force), list(start), forces)[1].sum()


def _control_in_casadi(casadi, forces, start):
    state, total = casadi.vertsplit(start), 0
    for force in casadi.vertsplit(forces):
        state, cost = _cart_pole(casadi, state, force)
        total += cost
    return total


def _minus_log_likelihood(library, weights, features, counts):
    """Poisson regression."""
    rates = features @ weights
    return library.exp(rates) - counts * rates


def likelihood(weights, table):
    return _minus_log_likelihood(pnp, weights, table[:, :-1], table[:, -1]).sum()


def _likelihood_in_casadi(casadi, weights, table):
    table = casadi.reshape(table, FEATURES + 1, POINTS).T
    return casadi.sum1(_minus_log_likelihood(casadi, weights, table[:, :-1], table[:, -1]))


class _FromC:
    """A rival that makes its calls in a loop in C."""

    def __init__(self, folder, source, objects, arguments):
        (folder / "main.c").write_text(source)
        subprocess.run(
            [in_c.compiler(), *in_c.FLAGS, "main.c", *objects, "-o", "main.so", "-lm"], cwd=folder, check=True
        )
        self.repeat, self.arrays = ctypes.CDLL(folder / "main.so").repeat, [*arguments, np.empty_like(arguments[0])]

    def timed(self, count):
        pointers, start = [ctypes.c_void_p(x.ctypes.data) for x in self.arrays], time.perf_counter()
        self.repeat(ctypes.c_long(count), *pointers)
        return (time.perf_counter() - start) / count, self.arrays[-1].copy()


def _exported(folder, loss, arguments, cpu):
    pa.jit(pa.grad(loss), shapes="static").lower(*arguments).export(folder / "f", cpu=cpu)
    return _FromC(folder, _OURS, ["f.o"], arguments)


def _generated(folder, loss, arguments):
    """As scalar expressions, which is CasADi's fastest form."""
    import casadi

    symbols = [casadi.SX.sym("x", x.size) for x in arguments]
    generator = casadi.CodeGenerator("f.c")
    generator.add(casadi.Function("f", symbols, [casadi.gradient(loss(casadi, *symbols), symbols[0])]))
    generator.generate(f"{folder}/")
    return _FromC(folder, _THEIRS, [], arguments)


def from_c(rounds):
    if not in_c.compiler():
        yield Result("exports, called from C", None, detail="no C compiler")
        return
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(size=(POINTS, FEATURES)), rng.poisson(2, POINTS)])
    problems = {
        "optimal control": (control, _control_in_casadi, [rng.normal(size=HORIZON), np.array([0, 0.3, 0, 0])]),
        "a likelihood": (likelihood, _likelihood_in_casadi, [rng.normal(0, 0.1, FEATURES), table]),
    }
    for name, (ours, theirs, arguments) in problems.items():
        with tempfile.TemporaryDirectory() as root:
            native, baseline, other = (Path(tempfile.mkdtemp(dir=root)) for _ in range(3))
            calls = {
                "jit": jitted("polyad", pa.grad(ours), arguments),  # It is too small for a second thread.
                "polyad": _exported(native, ours, arguments, "native"),
                "baseline": _exported(baseline, ours, arguments, None),
                "casadi": _generated(other, theirs, arguments),
            }
        seconds = race(name, calls, rounds)[1]
        yield speedup(f"{name} from C, against jit", seconds, "jit", target=1)
        yield speedup(f"{name} from C, against CasADi's C", seconds, "casadi", target=1)
        yield speedup(f"{name} from C, against the baseline CPU's", seconds, "baseline")
