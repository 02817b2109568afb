"""Loops, branches and calls. Each function is written once, over `lax` or over plain Python."""

from types import SimpleNamespace

import numpy as np

import polyad as pa
from laws.case import ANY, FLOAT, INEXACT, Case
from polyad import lax


def python_scan(step, carry, xs, reverse=False):
    # The extra step gives an empty result its type.
    ys = [step(carry, np.zeros(xs.shape[1:], xs.dtype))[1]]
    for x in xs[::-1] if reverse else xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.stack(ys)[:0:-1] if reverse else np.stack(ys)[1:]


def python_while(condition, body, value):
    while condition(value):
        value = body(value)
    return value


def python_fori(lower, upper, body, value):
    for i in range(lower, upper):
        value = body(i, value)
    return value


PYTHON = SimpleNamespace(
    cond=lambda choice, if_true, if_false, *operands: (if_true if choice else if_false)(*operands),
    switch=lambda index, branches, *operands: branches[min(max(index, 0), len(branches) - 1)](*operands),
    scan=python_scan,
    map=lambda f, xs: python_scan(lambda _, x: (None, f(x)), None, xs)[1],
    while_loop=python_while,
    fori_loop=python_fori,
    jit=lambda f: f,
    checkpoint=lambda f, policy=None: f,
    name=lambda x, _: x,
    put=lambda x, i, value: np.where(np.arange(len(x)) == i, value, x),
)
POLYAD = SimpleNamespace(
    **{name: getattr(lax, name) for name in ["cond", "switch", "scan", "map", "while_loop", "fori_loop"]},
    jit=pa.jit,
    checkpoint=pa.checkpoint,
    name=pa.checkpoint_name,
    put=lambda x, i, value: x.at[i].set(value),
)

CASES = []


def case(operands, dtypes=INEXACT, cancels=False):
    """Add a function whose first argument supplies the control flow. Its steps round one after another."""

    def add(f):
        functions = (lambda *arrays, flow=flow: f(flow, *arrays) for flow in (POLYAD, PYTHON))
        CASES.append(Case(f.__name__, *functions, operands, dtypes, slack=4, cancels=cancels))

    return add


@case("bool[]; T[n]; T[n]", ANY)
def cond_passing_through(flow, choice, x, y):
    return flow.cond(choice, lambda: (x, y), lambda: (y[::-1], y))


@case("bool[]; T[n]; T[]")
def cond(flow, choice, x, weight):
    return flow.cond(choice, lambda x: x * x * weight, lambda x: x + x.sum(), x)


@case("int32[] in -1, 4; T[n]", FLOAT)
def switch(flow, index, x):
    return flow.switch(index, [lambda x: x * x, lambda x: -x, lambda x: x * x[::-1]], x)


@case("T[n]; T[m, n]", ANY)
def scan_passing_through(flow, first, rows):
    return flow.scan(lambda carry, row: (row, carry), first, rows)


@case("T[n]; T[m, n]; T[]")
def scan(flow, first, rows, weight):
    return flow.scan(lambda carry, row: (carry * row / 2 + weight, (carry * row).sum()), first, rows)


@case("T[]; T[n]", FLOAT, cancels=True)
def scan_in_reverse(flow, first, xs):
    return flow.scan(lambda carry, x: (carry * x + 0.5, carry), first, xs, reverse=True)


@case("T[m, n]; T[n]")
def map_rows(flow, rows, weights):
    return flow.map(lambda row: row * (row * weights).sum(), rows)


@case("T[n]; T[]; int32[] in 0, 5")
def while_counting(flow, x, weight, trips):
    step = lambda state: (state[0] + 1, state[1] * x / 2 + weight)
    return flow.while_loop(lambda state: state[0] < trips, step, (0 * trips, x))


@case("T[n + 1] in 0.5, 1; T[] in 2, 8", FLOAT[:2])
def while_growing(flow, x, limit):
    return flow.while_loop(lambda y: (y * y).sum() < limit, lambda y: y * (1 + x), x / 4)


@case("T[n]", FLOAT)
def fori_over_a_size(flow, x):
    return flow.fori_loop(1, x.shape[0], lambda i, y: flow.put(y, i, y[i - 1] * x[i] + 0.5), x)


@case("T[n + 1]; int32[] in 0, n + 1; int32[] in 0, n + 2", FLOAT)
def fori_between_traced_bounds(flow, x, lower, upper):
    return flow.fori_loop(lower, upper, lambda i, total: total * x[i] + x[0], x[-1])


@case("T[m, n]; int32[] in 0, 3", FLOAT[:2], cancels=True)
def nested_loops(flow, rows, trips):
    def step(carry, row):
        y = flow.fori_loop(0, trips, lambda _, y: y * row / 2 + carry, row)
        return flow.cond(y.sum() > 0, lambda: carry * carry, lambda: (y * row).sum() / 16), y

    return flow.scan(step, rows.sum() / 64, rows)


@case("T[n]; T[n]")
def checkpoint(flow, x, y):
    return flow.checkpoint(lambda x: x * y * (x * x).sum())(x * y)


@case("T[n]; T[n]")
def checkpoint_with_a_policy(flow, x, y):
    policy = pa.checkpoint_policies.save_only_these_names("kept")
    return flow.checkpoint(lambda x: x * flow.name(x * x, "kept") * flow.name(y, "not"), policy=policy)(x * y)


@case("T[n]; T[]")
def nested_jit(flow, x, weight):
    inner = flow.jit(lambda x: (x * x * weight, x.sum()))
    return inner(inner(x)[0][::2])
