"""Rank 1 goes wrong in the way that the argument names, while rank 0 waits for it."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import polyad as pa
from polyad import lax

pa.distributed.initialize()
wrong = sys.argv[1] if pa.process_index() == 1 else None
if wrong == "exception":
    raise ValueError("bad data")
if wrong == "death":
    os.kill(os.getpid(), signal.SIGKILL)
if wrong == "exit":
    sys.exit(0)
total = pa.pmap(lambda x, i: lax.psum(x[i], "i"), "i")
if wrong == "thread":
    ThreadPoolExecutor().submit(total, np.ones((1, 2, 3)), np.array([0])).result()
total(np.ones((1, 2, 4 if wrong == "shape" else 3)), np.array([7 if wrong == "index" else 0]))
print("finished")
