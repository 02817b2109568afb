"""Each rank passes its own replicas, and holds what it gets to its part of a named vmap over them all."""

import functools
import sys
from pathlib import Path

import numpy as np

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

sys.path.insert(0, str(Path(__file__).parents[1]))
from collective_cases import CASES, REPLICAS, SHAPE

pa.distributed.initialize()
rank, ranks = pa.process_index(), pa.process_count()
own = slice(*{2: (0, 4, 6), 3: (0, 1, 4, 6)}[ranks][rank : rank + 2])
rng = np.random.default_rng(0)
x, w = (pnp.asarray(rng.uniform(0.2, 1, shape)) for shape in [(REPLICAS, *SHAPE), SHAPE[1]])
close = functools.partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-12)


def derivatives(mapper, f, x):
    mapped = functools.partial(mapper, axis_name="i", in_axes=(0, None))
    y, pull_back = pa.vjp(mapped(f), x, w)
    return y, *pull_back(y)


for name, case in CASES.items():
    f = functools.partial(case, lax)
    (y, dx, dw), (all_y, all_dx, all_dw) = derivatives(pa.pmap, f, x[own]), derivatives(pa.vmap, f, x)
    close(y, all_y[own], err_msg=name), close(dx, all_dx[own], err_msg=name), close(dw, all_dw, err_msg=name)


def mean_loss(mapper, w, x):
    return mapper(lambda x: lax.pmean(pnp.sin(x @ w), "i"), axis_name="i", out_axes=None)(x)


# Under jit, with a closed-over value and a result that all share. The ranks' sizes vary, and so do their traces.
step = pa.jit(pa.value_and_grad(functools.partial(mean_loss, pa.pmap)))
for k in range(4):
    counts = [3 + k * r for r in range(ranks - 1)] + [k]
    rows = rng.normal(size=(sum(counts), SHAPE[1]))
    found = step(w, np.split(rows, np.cumsum(counts))[rank])
    for a, b in zip(found, pa.value_and_grad(functools.partial(mean_loss, pa.vmap))(w, rows), strict=True):
        close(a, b)

# Inside: one replica on each rank, with data of its own length.
data = [rng.normal(size=(5 + 4 * r, SHAPE[1])) for r in range(ranks)]
loss = lambda w, x: (pnp.tanh(x @ w) ** 2).sum()
total = pa.pmap(lambda w, x: lax.psum(pa.grad(loss)(w, x), "i"), "i", in_axes=(None, 0), out_axes=None)
close(total(w, data[rank][None]), pa.grad(loss)(w, np.concatenate(data)))

# XLA calls back on a thread of its own, once a program is this large.
square = pa.pmap(lambda x: lax.psum(x @ x, "i"), "i", backend="xla")
close(square(np.full((1, 200, 200), rank))[0], 200 * sum(r * r for r in range(ranks)))

extremes = pa.pmap(lambda x: (lax.pmax(x, "i"), lax.psum(x.astype("bfloat16"), "i"), lax.psum(x > 0, "i")), "i")
found = extremes(np.array([[rank, np.nan if rank == 1 else 0.0]]))
close(np.array(found, float)[:, 0], [[ranks - 1, np.nan], [sum(range(ranks)), np.nan], [ranks - 1, 0]])
print(f"rank {rank} of {ranks} agrees")
