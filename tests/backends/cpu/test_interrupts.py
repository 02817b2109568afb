"""Ctrl-C stops compiled code, and the process stays usable. The benchmark measures how soon."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, threading, time
import numpy as np, polyad as pa, polyad.numpy as pnp
from polyad import lax

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts out ignoring it.

def spin(x):
    return lax.while_loop(lambda y: y > 0, lambda y: pnp.sqrt(y) + 1, x)

def heavy(x):
    return lax.while_loop(lambda y: y[0] > 0, lambda y: pnp.sqrt(y) + 1, x)

def unrolled(x):
    for _ in range(1100):
        x = x.at[1].add(x[2])
    return spin(x[0]) + x

def nested(n):
    return lax.fori_loop(0, n, lambda k, y: lax.fori_loop(0, k % 7, lambda _, z: z / 2 + 1, y), 0.0)

def powers(a):
    return lax.while_loop(lambda b: b[0, 0] > 0, lambda b: b @ a, a)

def pairs(x):
    return pnp.exp(x[:, None] * x).sum()

def reduction(n):
    return pnp.sin(pnp.arange(n) * 0.5).sum()

def few_long_rows(n):
    return (pnp.arange(n) % 7 * pnp.arange(3)[:, None]).max(1)

def few_grids(x):
    return pnp.exp(pnp.arange(2.0)[:, None, None] * x[:, None] * x).max(2).sum(1)

def feed(n):
    read = lambda _, x: x + lax.infeed(lax.create_token(), pa.ShapeDtypeStruct((), "float64"))[0]
    return lax.fori_loop(0, n, read, 0.0)

def interrupt(ready):
    ready.acquire()
    time.sleep(0.05)
    signal.raise_signal(signal.SIGINT)

last_only = np.zeros((8, 200_000))
last_only[-1] = 1
# A function, an argument with which it returns at once, and one with which it does not.
CASES = {
    "while": (spin, 0.0, 1.0),
    "counted": (lambda n: lax.fori_loop(0, n, lambda _, y: pnp.cos(y), 0.0), 1, 2**60),
    "nested": (nested, 1, 2**60),
    "products": (powers, np.zeros((200, 200)), np.eye(200)),
    "on a worker": (pa.pmap(heavy), 0 * last_only, last_only),
    "in a part": (unrolled, np.zeros(3), np.ones(3)),
    "nest": (pairs, np.zeros(2000), np.zeros(20_000_000)),
    "reduction": (reduction, 1, 2**50),
    "few long rows": (few_long_rows, 1, 2**50),
    "few grids": (few_grids, np.zeros(2000), np.zeros(20_000_000)),
    "infeed": (feed, 0, 1),
}
for name, (function, brief, endless) in CASES.items():
    compiled = pa.jit(function, shapes=("n",) if name in ("nest", "few grids") else None)
    expected = compiled(brief)
    (ready := threading.Lock()).acquire()
    threading.Thread(target=interrupt, args=[ready]).start()
    try:
        ready.release()
        compiled(endless)
    except KeyboardInterrupt:
        print(name, "stopped" if np.array_equal(compiled(brief), expected) else "broke", flush=True)

if not hasattr(signal, "setitimer"):  # Windows has no alarms.
    sys.exit()

# The signal arrives while native code runs between callbacks, so Python meets it as it enters the next.
def step(_, y):
    y = lax.fori_loop(0, 3000, lambda _, z: pnp.cos(z), y)
    return pa.pure_callback(np.negative, y, y)
compiled, caught, dropped = pa.jit(lambda n: lax.fori_loop(0, n, step, 0.0)), 0, []
compiled(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
sys.unraisablehook = dropped.append
for _ in range(30):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        compiled(100_000)
    except KeyboardInterrupt:
        caught += 1
print("callbacks", "stopped" if caught == 30 and not dropped else "went on")

calls = []
def alarm(*_):
    calls.append(pa.jit(pnp.sin)(0.0))
    if len(calls) == 3:
        raise TimeoutError
signal.signal(signal.SIGALRM, alarm)
compiled = pa.jit(spin)
compiled(0.0), pa.jit(pnp.sin)(0.0)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.1)
try:
    compiled(1.0)
except TimeoutError:
    signal.setitimer(signal.ITIMER_REAL, 0)
    print("a handler of the user's stopped")
"""


@pytest.fixture(scope="module")
def stopped():
    command, environment = [sys.executable, "-c", PROGRAM], os.environ | {"POLYAD_NUM_THREADS": "2"}
    return subprocess.check_output(command, env=environment, text=True, timeout=200).splitlines()


LOOPS = "while", "counted", "nested", "products", "on a worker", "in a part"
NESTS = "nest", "reduction", "few long rows", "few grids"


@pytest.mark.parametrize("name", [*LOOPS, *NESTS, "infeed", "callbacks", "a handler of the user's"])
def test_a_signal_stops(stopped, name):
    assert f"{name} stopped" in stopped
