"""A key may be among the arguments or the results of a derivative, where it counts as an integer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
from polyad import random

KEY = random.key(3)
NOISE = np.array(random.normal(KEY, (2,)))


def noisy(state):
    return (state["w"] * random.normal(state["key"], (2,))).sum(), random.fold_in(state["key"], 1)


@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit], ids=["eager", "jit"])
def test_keys_pass_through_both_modes(wrap):
    def both(state):
        (_, key), pull = pa.vjp(noisy, state)
        direction = {"w": np.array([1.0, 0.0]), "key": np.zeros((), int)}
        return key, pull((1.0, key))[0]["w"], pa.jvp(noisy, (state,), (direction,))[1][0]

    key, gradient, slope = wrap(both)({"w": np.ones(2), "key": KEY})
    assert key == random.fold_in(KEY, 1)
    assert_allclose([*gradient, slope], [*NOISE, NOISE[0]])


def test_grad_takes_keys_only_with_allow_int():
    state, loss = {"w": np.ones(2), "key": KEY}, lambda state: noisy(state)[0]
    assert_allclose(pa.grad(loss, allow_int=True)(state)["w"], NOISE)
    with pytest.raises(TypeError, match=r"state\['key'\] is .*allow_int"):
        pa.grad(loss)(state)
