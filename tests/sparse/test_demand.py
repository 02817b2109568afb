"""Patterns of functions whose intermediate arrays have dense ones. Only what reaches the result may be built."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csgraph, random_array, tril

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, sparse
from polyad.sparse import graphs


def running(x):
    return lax.scan(lambda total, term: (total + term,) * 2, 0.0, x)[1]


def in_blocks(x):
    return lax.scan(lambda total, block: (total + block[:70] + block.sum(),) * 2, np.zeros(70), x.reshape(-1, 100))[1]


def in_place(x):
    return lax.fori_loop(1, x.shape[0], lambda i, y: y.at[i].add(y[i - 1]), x)


def last_of_each(x):
    return lax.map(lambda row: pnp.cumsum(row)[-1], x.reshape(20, -1))


CASES = {
    "last": lambda x: pnp.cumsum(x)[-1],
    "picked": lambda x: pnp.sin(pnp.cumprod(1 + x / 9))[np.array([3, -2, 150])],
    "summed twice over": lambda x: pnp.append(2 * x, pnp.cumsum(pnp.cumsum(x[5:])).sum()),
    "backwards": lambda x: lax.cumsum(x.reshape(2, -1), 1, reverse=True)[:, 0],
    "head": lambda x: pnp.tile(lax.cumlogsumexp(x)[:70], 3),
    "few terms": lambda x: pnp.cumsum(pnp.cumsum(pnp.repeat(x[:20], x.shape[0] // 20))),
    "in a branch": lambda x: lax.cond(x[0] > 0, lambda: pnp.cumsum(x)[-1], lambda: x[1]),
    "in a loop": last_of_each,
    "scan": lambda x: running(x)[np.array([100, -1])],
    "scan of blocks": lambda x: in_blocks(x)[-2, :2],
    "loop in place": lambda x: in_place(x)[-3],
    "repeated trips": lambda x: lax.scan(lambda c, _: (c, c * c), x.sum(), length=x.shape[0])[1][-1],
    "sort": lambda x: pnp.sort(x).sum(),
    "fft": lambda x: pnp.fft.fft(x)[0].real,
}


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", CASES)
def test_the_pattern_is_exact_and_takes_linear_memory(name):
    f, x = CASES[name], np.linspace(0.5, 1, 400)
    dense = np.asarray(pa.jacrev(f)(x)).reshape(-1, len(x))
    assert np.array_equal(sparse.jacobian_pattern(f)(x).toarray(), dense != 0)
    x = np.ones(40_000 if name == "scan of blocks" else 10_000)
    tracemalloc.start()
    try:
        sparse.jacobian_pattern(f)(x)
        assert tracemalloc.get_traced_memory()[1] < 5000 * len(x)
    finally:
        tracemalloc.stop()


def test_a_whole_triangle_is_still_found():
    for f in (pnp.cumsum, running):
        assert np.array_equal(sparse.jacobian(f)(np.ones(200)).toarray(), np.tri(200))


@pytest.mark.parametrize(("count", "columns"), [(5, 300), (70, 3000), (300, 2)])
def test_what_a_graph_reaches(count, columns, monkeypatch):
    monkeypatch.setattr(graphs, "_TURN", 10)
    rng = np.random.default_rng(count)
    order, wanted = rng.permutation(300), rng.choice(300, count, replace=False)
    edges = tril(random_array((300, 300), density=0.02, rng=rng), -1, "csr").astype(bool)[order][:, order]
    sources = random_array((300, columns), density=0.02, rng=rng, format="csr").astype(bool)
    expected = np.isfinite(csgraph.shortest_path(edges))[wanted] @ sources.toarray()
    assert np.array_equal(graphs.reached(sources, edges, wanted).toarray(), expected)
