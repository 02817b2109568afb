"""Small sizes that are hot get fixed code again, and others do not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp

RNG = np.random.default_rng(0)
ENERGIES = {
    "symbolic": lambda x: pnp.exp(-((x[:, None] - x) ** 2).sum(-1)).sum(),
    "pinned": lambda x: pnp.exp(-((x[:, None] - x) ** 2).sum(-1)).sum() / len(x.T),
}


def compiled(f):
    code = [c for variant in f._dispatcher._descriptions for c in variant.compiled.values()]
    return [special.executable.input_types[-1].shape for c in code for special in c.special.values()]


@pytest.mark.parametrize("name", ENERGIES)
def test_a_hot_small_size_is_compiled_without_a_trace(name):
    f, points = pa.jit(lambda x: ENERGIES[name](x)), {d: RNG.normal(size=(300, d)) for d in (2, 3, 40)}
    expected = {d: ENERGIES[name](pnp.asarray(x)) for d, x in points.items()}
    for d in 2, 3, 40:
        f(points[d])
    traces = f.stats().traces
    for d in [40, 3, 2] * 3 + [3] * 20 + [40] * 20:
        assert_allclose(f(points[d]), expected[d])
    assert compiled(f) == [(300, 3)] and f.stats().traces == traces


def test_a_long_axis_stays_symbolic_beside_it():
    f = pa.jit(lambda x: ENERGIES["symbolic"](x))
    for n, d in [(200, 2), *((n, 3) for n in range(300, 330))]:
        assert_allclose(f(x := RNG.normal(size=(n, d))), ENERGIES["symbolic"](pnp.asarray(x)))
    ((rows, columns),) = compiled(f)
    assert columns == 3 and not isinstance(rows, int)


def test_light_calls_and_declared_sizes_compile_nothing_more():
    light, declared = pa.jit(lambda x: x.sum()), pa.jit(ENERGIES["symbolic"], shapes=("(n, d)",))
    for k in range(20_000):
        assert light(np.ones(n := 2 + k % 9)) == n
    for _ in range(10):
        declared(np.ones((300, 3)))
    assert not compiled(light) and not compiled(declared)
