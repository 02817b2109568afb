"""How work is divided for more cores than the tests have, by counting, and how many cores may be used."""

import ast
import os
import subprocess
import sys

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import quotas
from polyad.backends.cpu.llvm.machine import host
from polyad.compiler import pipeline
from polyad.ir.loops import Parallel, walk


def chunks(f, *shapes):
    program = (
        pa.jit(f, shapes="static").lower(*(pa.ShapeDtypeStruct(shape, "float64") for shape in shapes))._variant.program
    )
    loops = [s for s in walk(pipeline.to_loops(pipeline.lower(program), host()).body) if isinstance(s, Parallel)]
    return [min(loop.chunks, loop.variable.extent // loop.step) for loop in loops]


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (lambda x: pnp.sin(x), [(10**7,)]),
        (lambda x: pnp.exp(x).sum(), [(10**7,)]),
        (lambda x: x.sum(1), [(2, 10**8)]),
        (pa.nn.softmax, [(3, 10**8)]),
        (pa.grad(lambda w, x: pnp.tanh(x @ w).sum()), [(500,), (10**6, 500)]),
    ],
    ids=["map", "sum", "two rows", "softmax", "large total"],
)
def test_a_long_loop_has_work_for_64_threads(f, shapes):
    assert min(chunks(f, *shapes)) >= 2 * 64


_RESULTS = """
import hashlib, os, numpy as np, polyad as pa, polyad.numpy as pnp
rng = np.random.default_rng(0)
x, w, before = rng.normal(size=(40_000, 100)), rng.normal(size=100), len(os.listdir("/proc/self/task"))
gradient = pa.jit(pa.grad(lambda w, x: pnp.sin(x * w).sum()))
others = pa.jit(lambda x: [x.T @ x, pa.nn.softmax(x.reshape(2, -1)), pnp.fft.rfft(x), pnp.sort(x[:5000]), x.sum()])
results = [gradient(w, x), *others(x)]
np.testing.assert_allclose(results[0], (x * np.cos(x * w)).sum(0), atol=1e-9)
np.testing.assert_allclose(results[1], x.T @ x, atol=1e-8)
np.testing.assert_allclose(results[2].sum(1), 1)
digest = hashlib.sha256(b"".join(np.asarray(result).tobytes() for result in results)).hexdigest()
print((digest, len(os.listdir("/proc/self/task")) - before))
"""


def test_64_threads_give_the_bits_of_one():
    def run(threads):
        environment = os.environ | {"POLYAD_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
        return ast.literal_eval(subprocess.check_output([sys.executable, "-c", _RESULTS], env=environment, text=True))

    (one, _), (many, started) = run("1"), run("64")
    assert one == many and started == 63


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 0.5),
        ("0::/a", {"a/cpu.max": "max 100000"}, np.inf),
        (
            "3:cpu,cpuacct:/docker/1\n2:memory:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_the_quota_of_a_container(groups, files, expected, tmp_path):
    for name, text in {"groups": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert quotas.cpu_quota(tmp_path / "groups", tmp_path) == expected


def test_blas_keeps_to_the_quota():
    code = """
import numpy as np, threadpoolctl, polyad as pa
from polyad import quotas
quotas.cpu_quota = lambda: 0.5
pa.jit(pa.numpy.linalg.inv)(np.eye(20))
print(({library["num_threads"] for library in threadpoolctl.threadpool_info()}, quotas.thread_count()))
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "({1}, 1)"
