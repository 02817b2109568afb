"""Gradients written by hand in C, as the limit: one thread, sizes known to the compiler, nothing allocated."""

import ctypes
import os
import shutil
import subprocess
import tempfile

import numpy as np
from libraries import HERE

FLAGS = "-O3", "-march=native", "-shared", "-fPIC", "-Wno-psabi"


def compiler():
    return shutil.which(os.environ.get("CC", "cc"))


def _build(name, inputs, outputs, **constants):
    with tempfile.TemporaryDirectory() as folder:
        built = os.path.join(folder, name + ".so")
        defined = [f"-D{key}={value}" for key, value in constants.items()]
        subprocess.run([compiler(), *FLAGS, *defined, HERE / "c" / f"{name}.c", "-o", built, "-lm"], check=True)
        gradient = ctypes.CDLL(built).gradient
    pointers = [x.ctypes.data_as(ctypes.c_void_p) for x in (*inputs, *outputs)]

    def call():
        gradient(*pointers)
        return outputs

    return call


def lse(x):
    return _build("lse", [x], [np.empty_like(x)], N=len(x))


def gmm(parameters, x, m, gamma):
    leaves = [parameters[name] for name in sorted(parameters)]
    k, d = parameters["mu"].shape
    return _build("gmm", [*leaves, x], [np.empty_like(p) for p in leaves], N=len(x), K=k, D=d, M=m, GAMMA=gamma)


def lstm(main, extra, state, sequence):
    (length, width), out = sequence.shape, np.empty(main.size + extra.size)
    return _build("lstm", [main, extra, state, sequence], [out], LAYERS=len(main) // 2, LENGTH=length, WIDTH=width)


# By the name of the workload: each takes its inputs and gives a call without arguments.
VERSIONS = {"lse": lse, "gmm": gmm, "lstm": lstm}
