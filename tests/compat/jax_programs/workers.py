"""Processes that start afresh. The test gives them a `sitecustomize` of their own, which must still run."""

import builtins
import multiprocessing
import subprocess
import sys

import jax.numpy as jnp


def describe():
    return type(x := jnp.ones(1)).__module__.partition(".")[0], x.dtype.name, builtins.customised


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(describe) == ("polyad", "float32", True)
    subprocess.run([sys.executable, "-c", "import sys; assert 'polyad' not in sys.modules"], check=True)
