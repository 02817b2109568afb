"""What the benchmark makes of its times, and whether both sides of a cliff compute what they claim to."""

from xml.etree import ElementTree

import chart
import numpy as np
import pytest
import table
from measures import large_programs, programs

import polyad as pa


def row(group, steady, first):
    return {"group": group, "steady": {"polyad": 1} | steady, "first": {"polyad": 1, "jax": first}}


ROWS = {
    "gmm": row("kernels", {"jax": 16, "old-jax": 2}, first=6),
    "ode": row("kernels", {"jax": 4, "old-jax": 8}, first=6),
    "convnet": row("models", {"jax": 0.5, "old-jax": 1, "torch": 1.05}, first=2),
    "kalman": row("models", {"jax": 50, "old-jax": 4}, first=0.5),
}


@pytest.mark.parametrize(
    ("name", "value", "met"),
    [
        ("kernels, steady time, against JAX", 8, True),
        ("kernels, first call, against JAX", 6, True),
        ("models, steady time, against JAX", 5, True),
        ("models, first call, against JAX", 1, False),
        ("models, first call, against JAX, at worst", 0.5, False),
        ("steady time, against the faster JAX", 2, False),
        ("steady time, against the faster JAX, at worst", 0.5, False),
        ("convnet, against PyTorch", 1.05, False),
    ],
)
def test_summary(name, value, met):
    (result,) = (result for result in table.summary(ROWS) if result.name == name)
    assert (result.value, result.met) == (pytest.approx(value), met)


def test_no_figure_against_the_faster_jax_without_the_older_one():
    names = [result.name for result in table.summary({"gmm": row("kernels", {"jax": 16}, first=6)})]
    assert names
    assert not [name for name in names if "faster" in name]


def test_chart_has_each_group_with_its_best_first():
    svg = ElementTree.fromstring(chart.chart({"workloads": ROWS, "machine": {"jax": "", "processor": "", "cores": 2}}))
    labels = sorted((float(text.get("y")), text.text) for text in svg if text.get("text-anchor") == "end")
    assert [label for _, label in labels] == ["kernels", "gmm", "ode", "models", "kalman", "convnet"]


@pytest.mark.parametrize("guard", [False, True])
def test_history(guard):
    x, expected = np.linspace(1, 2, 5), np.zeros(5)
    for i in range(1, 5):
        expected[i] = np.sin(expected[i - 1]) + x[i]
    np.testing.assert_allclose(pa.jit(programs.history, static_argnums=1)(x, guard), expected, rtol=1e-14)


def test_the_block_is_called_once_per_layer():
    calls = []

    def counted(block):
        return lambda *arguments: calls.append(None) or block(*arguments)

    gradient, arguments = large_programs.deep(2, counted)
    pa.eval_shape(gradient, *arguments)
    assert len(calls) == 2
