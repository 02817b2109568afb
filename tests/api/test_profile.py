import inspect

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return __file__, first + next(k for k, line in enumerate(lines) if text in line)


def loss(w, x):
    scores = x @ w
    ranked = pnp.sort(scores, axis=0)
    return (pnp.tanh(ranked) * (ranked < 1)).sum()


def test_kernels_have_their_lines_phases_and_bytes():
    rng = np.random.default_rng(0)
    found = pa.profile(pa.grad(loss), rng.normal(size=(50, 40)), rng.normal(size=(3000, 50)))
    products = {k.phases: k for k in found.kernels if k.kind == "matmul"}
    assert {phases: k.written for phases, k in products.items()} == {("forward",): 960_000, ("backward",): 16_000}
    assert all(k.lines == (line_of(loss, "@"),) and k.runs == 1 for k in products.values())
    assert [k.lines for k in found.kernels if k.kind == "argsort"] == [(line_of(loss, "sort"),)]
    assert any(line_of(loss, "tanh") in k.lines for k in found.kernels)
    times = [k.seconds for k in found.kernels]
    assert times == sorted(times, reverse=True) and 0 < sum(times) <= found.seconds
    assert 960_000 <= max(k.held for k in found.kernels) <= found.peak
    assert "scores = x @ w" in str(found) and "(ranked &lt; 1)" in found._repr_html_()


def test_a_heavy_loop_is_opened_and_a_light_one_is_a_kernel():
    def f(x, *, steps):
        x = lax.fori_loop(0, steps, lambda _, y: y / y.sum(), x)
        return lax.fori_loop(0, 1000, lambda _, y: pnp.cos(y), x[0])

    found = pa.profile(pa.jit(f, static_argnames="steps"), np.ones(20_000), steps=7)
    assert {k.runs for k in found.kernels if line_of(f, "y.sum") in k.lines} == {7}
    assert [(k.kind, k.runs) for k in found.kernels if line_of(f, "cos") in k.lines] == [("loop", 1)]


def test_an_effect_happens_once():
    seen = []
    found = pa.profile(lambda x: pa.debug.callback(seen.append, x + 1), 1.0)
    assert seen == [2] and [k.kind for k in found.kernels] == ["callback"]


def test_it_needs_real_arrays():
    with pytest.raises(TypeError, match="outside jit"):
        pa.jit(lambda x: pa.profile(pnp.sin, x))(1.0)
