"""A gradient outside jit has the same bits whether its operations come from the rules or from the tape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.transforms import tape

RNG = np.random.default_rng(0)
W = RNG.normal(size=(6, 6))
FUNCTIONS = {
    "elementwise": lambda x: pnp.sum(pnp.tanh(x) ** 2 + 0.5 * pnp.sin(x) * x + (x + 1) * x * (x * x)),
    "broadcasts": lambda x: (x[:, None] * x + x.mean() - x.max()).var(),
    "products": lambda x: pnp.maximum(x @ W.astype(x.dtype), 0.1) @ x + x @ x,
    "pieces": lambda x: x[0] * x[1] + (x[1:] - x[:-1] ** 2).sum() + x[np.array([2, 2, 5])].sum() + x.at[1].set(x[3])[1],
    "rules": lambda x: pa.nn.relu(x).sum() * pnp.linalg.norm(x) + pnp.logaddexp(x, 2 * x).sum(),
    "control": lambda x: lax.fori_loop(0, 2, lambda _, y: y * x, pnp.cos(x)).sum() * pa.jit(pnp.exp)(x).sum(),
    "stopped": lambda x: (lax.stop_gradient(x) * x + pnp.floor(x) + (x > 0)).sum(),
    "absent": lambda x: pnp.where(x > 0, pnp.sqrt(x), 0).sum(),
    "complex": lambda x: abs(pnp.exp(1j * x) * x + pnp.fft.fft(x)).sum(),
    "inner": lambda x: pa.grad(lambda y: pnp.sin(y * x).sum())(x * 2).sum(),
    "constant": lambda x: pnp.sum(pnp.zeros_like(x)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_call_gives_the_bits_of_the_rules(name, dtype):
    tape._known.clear()
    for x in RNG.normal(size=(4, 6)).astype(dtype):
        value, pull = pa.vjp(FUNCTIONS[name], x)
        found = pa.value_and_grad(FUNCTIONS[name])(x)
        assert_array_equal(found[0], value, strict=True)
        assert_array_equal(found[1], pull(pnp.ones_like(value))[0], strict=True)


def test_a_warm_gradient_runs_no_rule(monkeypatch):
    gradient, x = pa.grad(FUNCTIONS["elementwise"]), RNG.normal(size=6)
    expected = [gradient(x) for _ in range(3)][-1]
    monkeypatch.setattr("polyad.transforms.jvp.in_jvp", None)
    monkeypatch.setattr(tape._Backpropagation, "_by_rules", None)
    assert_array_equal(gradient(x), expected)


@pytest.mark.parametrize(
    "f", [lambda x: x * x + 2, lambda x: x * np.float32(3) * x, lambda x: pnp.exp(x) * np.ones(())]
)
def test_weakness_does_not_depend_on_the_cache(f):
    tape._known.clear()
    assert len({(g.dtype, g.weak_type) for g in (pa.grad(f)(1.5) for _ in range(4))}) == 1


def test_constants_that_compare_equal_are_told_apart():
    for _ in range(3):
        found = [pa.value_and_grad(lambda x, c=c: 1 / (x * c))(1.0)[0] for c in (0.0, -0.0)]
        assert found == [np.inf, -np.inf]


def test_a_tracer_that_escapes_from_the_tape_is_refused_with_its_line():
    kept = []
    for _ in range(3):
        assert_allclose(pa.grad(lambda x: kept.append(x * 2) or kept[-1])(1.0), 2)
    with pytest.raises(Exception, match=f"was used outside it. It was made at {__file__}"):
        kept[-1] + 1
