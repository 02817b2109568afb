"""Past one CPU: ranks of an MPI job, and XLA's best device."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from catalogue import WORKLOADS
from libraries import HERE, awaited, load
from results import Result, listed, speedup
from timing import check_agreement, race, timed

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

# On a GPU every workload runs. Without one, these show that the measure works.
WITHOUT_GPU = "dense", "attention", "convnet", "softmax", "gmm", "forces", "hello", "particle"


def training_step_seconds():
    """A network's gradient on 40,000 rows, which the ranks share out."""
    pa.distributed.initialize()
    rng, loss = np.random.default_rng(0), lambda w, x: (pnp.tanh(pnp.tanh(x @ w[0]) @ w[1]) ** 2).sum()
    weights, rows = [rng.normal(0, 0.1, (64, 64)) for _ in range(2)], rng.normal(size=(40_000, 64))
    share = pnp.asarray(np.array_split(rows, pa.process_count())[pa.process_index()][None])
    step = pa.pmap(lambda w, x: lax.psum(pa.grad(loss)(w, x), "i"), "i", in_axes=(None, 0), out_axes=None)
    seconds = min(timed(lambda: step(weights, share))[0] for _ in range(20))
    if pa.process_index() == 0:
        print(json.dumps(seconds))


def ranks(rounds):
    code = "from measures import devices; devices.training_step_seconds()"
    environment = os.environ | {"POLYAD_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds = {}
    for count in ["1", "2"] * max(rounds // 2, 1):
        command = [Path(sys.executable).with_name("mpiexec"), "-n", count, sys.executable, "-c", code]
        found = json.loads(subprocess.check_output(command, cwd=HERE, env=environment))
        seconds[count] = min(found, seconds.get(count, found))
    one, two = seconds.values()
    yield Result("two single-threaded ranks against one", one / two, 1.6, detail=listed({"one": one, "two": two}))


def _changing_lengths(where):
    import jax

    rng, seconds, results = np.random.default_rng(0), {}, {}
    w, data = rng.random(3), [rng.normal(size=(n, 4)) for n in rng.choice(range(100, 5001), 200, replace=False)]
    ours = pa.jit(pa.grad(load("measures.programs", "polyad").mean_loss), backend="xla")
    theirs = jax.jit(jax.grad(load("measures.programs", "jax").mean_loss))
    for name, f in ("polyad", ours), ("jax", theirs):
        seconds[name], results[name] = timed(awaited("jax", lambda f=f: [f(w, x) for x in data]))
    check_agreement("200 lengths", results)
    return speedup(f"{where}, 200 lengths with compiling, against JAX", seconds, target=10)


def _fixed_shape(name, device, rounds):
    workload = WORKLOADS[name]
    static, inputs = workload.static(), enumerate(workload.inputs())
    placed = (x if position in static else pa.device_put(x, device) for position, x in inputs)
    ours = pa.jit(functools.partial(workload.source("polyad").derivative), static_argnums=static)
    ours = awaited("jax", ours, *placed)  # It waits as JAX's arrays do.
    return race(name, {"polyad": ours, "jax": workload.call("jax")}, rounds)[1]


def xla(rounds):
    """The targets are for a GPU. JAX has its default device, and the same precision in products as we do.

    A workload that fails does not keep the others from running.
    """
    import jax

    device, errors = pa.devices("xla")[0], []
    where, on_gpu = f"XLA on {device.device_kind}", device.platform == "gpu"
    with jax.default_matmul_precision("highest"):
        yield _changing_lengths(where)
        for name in [name for name, workload in WORKLOADS.items() if workload.on_jax] if on_gpu else WITHOUT_GPU:
            try:
                seconds = _fixed_shape(name, device, rounds)
            except Exception as error:
                error.add_note(f"in the workload {name}")
                errors.append(error)
            else:
                yield speedup(f"{where}, {name}, against JAX", seconds, target=0.9 if on_gpu else None)
    if errors:
        raise ExceptionGroup("workloads failed on XLA", errors)
