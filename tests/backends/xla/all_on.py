"""Runs a program for JAX with all that it compiles sent to one back end: python -m polyad run all_on.py xla PROGRAM

If the program has a `call`, its result is printed, and its tolerance.
"""

import json
import runpy
import sys
from pathlib import Path

import jax
import numpy as np

import polyad as pa
from polyad.api import devices
from polyad.api.jit import Jitted
from polyad.core.hooks import hooks
from polyad.core.values import Concrete

DEVICE, PROGRAM = pa.devices(sys.argv[1])[0], Path(sys.argv[2])


def run_program(program, arrays):
    """A loop or a branch outside `jit`."""
    return [x.data for x in devices._run(program, DEVICE, [Concrete(array, False) for array in arrays])]


Jitted._device, hooks.run_program = lambda *_: DEVICE, run_program
sys.path.insert(0, str(PROGRAM.parent))
names = runpy.run_path(str(PROGRAM), run_name="__main__")
if "call" in names:
    print(json.dumps([np.asarray(names["call"]()).tolist(), names["TOLERANCE"]]))
assert "jaxlib" not in sys.modules and jax.jit(abs)(-1.0).device is DEVICE
