"""Measurements that need a fresh process: peak memory, a thread count, an import."""

import ctypes
import gc
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from libraries import HERE, awaited, own_arrays
from timing import warm_up

STATUS = Path("/proc/self/status")


def python(code, **environment):
    """The JSON that some code prints."""
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.check_output(command, cwd=HERE, env=os.environ | environment))


def in_child(function, *arguments, **environment):
    """The result of a module's function on literal arguments."""
    module = function.__module__
    return python(
        f"import json, {module}; print(json.dumps({module}.{function.__name__}(*{arguments!r})))", **environment
    )


def can_measure_memory():
    return STATUS.exists() and hasattr(ctypes.CDLL(None), "malloc_trim")


def _resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", STATUS.read_text())[1])


def peak_growth(call):
    """How many bytes more the process holds at the peak of a call than before it, the result included."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = _resident("VmRSS")
    call()
    return max(_resident("VmHWM") - before, 0)


def first_run_memory(library, function, arguments, static=()):
    """The peak growth of a function's first run. Later ones could hide memory in blocks that the library kept.

    The compiler's memory is left out: JAX compiles beforehand, and polyad finds its code in the disk cache, where
    the parent process must have put it.
    """
    warm_up(library, large=False)
    arguments = own_arrays(library, arguments, static)
    compiled = importlib.import_module(library).jit(function, static_argnums=static)
    lowered = compiled.lower(*arguments)
    if library == "jax":
        compiled, arguments = lowered.compile(), [x for i, x in enumerate(arguments) if i not in static]
    return peak_growth(awaited(library, compiled, *arguments))
