"""Runs a program for JAX with everything that it compiles sent to XLA: python -m polyad run all_on_xla.py PROGRAM

If the program has a `call`, its result is printed.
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

DEVICE, PROGRAM = pa.devices("xla")[0], Path(sys.argv[1])


def run_program(program, arrays):
    """A loop or a branch outside `jit`."""
    return [x.data for x in devices._run(program, DEVICE, [Concrete(array, False) for array in arrays])]


Jitted._device, hooks.run_program = lambda *_: DEVICE, run_program
sys.path.insert(0, str(PROGRAM.parent))
if call := runpy.run_path(str(PROGRAM), run_name="__main__").get("call"):
    print(json.dumps([np.asarray(x).tolist() for x in jax.tree.leaves(call())]))
assert "jaxlib" not in sys.modules and jax.jit(abs)(-1.0).device is DEVICE
