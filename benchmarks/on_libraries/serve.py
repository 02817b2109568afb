"""For each line of input, call one of the programs here, and print the seconds, its tolerance and its result."""

import importlib
import sys
import time

import jax
import numpy as np

program = importlib.import_module(sys.argv[1])
jax.jit(lambda x: jax.numpy.tanh(x @ x).sum())(np.ones((64, 64))).block_until_ready()  # What any first call pays.
print("ready", flush=True)
for _ in sys.stdin:
    start = time.perf_counter()
    result = np.asarray(program.call())
    print(time.perf_counter() - start, program.TOLERANCE, *result.ravel(), flush=True)
