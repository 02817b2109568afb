"""Transformed functions pickle and copy as plain ones do."""

import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp


def loss(x, power=2):
    return pnp.sum(pnp.sin(x) ** power)


@pa.jit
@pa.grad
def decorated(x):
    return loss(x)


@pa.custom_jvp
def steep(x):
    return x


steep.defjvps(lambda tangent, result, x: 10 * tangent)


class Model:
    @pa.vmap
    def doubled(x):
        return 2 * x


@pytest.mark.parametrize(
    "function",
    [
        *(transform(loss) for transform in (pa.jit, pa.grad, pa.value_and_grad, pa.vmap, pa.jacfwd, pa.checkpoint)),
        pa.jit(static_argnames="power", shapes=("(n,)",))(pa.vmap(pa.grad(loss), out_axes=-1)),
        pa.checkpoint(static_argnames="other")(pa.hessian(loss)),
        pa.jacrev(decorated),
        pa.jacrev(steep),
        pa.jit(pnp.sin),
        pa.vmap(pnp.cumsum, in_axes=None, axis_size=2),
    ],
)
def test_a_function_is_made_again(function):
    x = np.arange(3.0)
    expected = function(x)  # What it has compiled is left behind.
    for found, leaf in zip(*map(pa.tree.leaves, (pickle.loads(pickle.dumps(function))(x), expected)), strict=True):
        np.testing.assert_array_equal(found, leaf)
    assert copy.deepcopy(function) is function


@pytest.mark.parametrize("function", [decorated, steep, Model.doubled])
def test_a_decorated_function_goes_by_its_name(function):
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_transformed_function_keeps_its_name_and_signature():
    assert (pa.grad(loss).__name__, inspect.signature(pa.grad(loss))) == ("loss", inspect.signature(loss))


def test_what_was_stored_in_the_first_format_opens():
    """The file was written by the first release, and must never be written again."""
    stored = pickle.loads((Path(__file__).parents[1] / "data" / "format_1.pickle").read_bytes())
    np.testing.assert_array_equal(stored["array"], np.arange(6, dtype="f4").reshape(2, 3), strict=True)
    assert stored["weak"].weak_type and stored["weak"] == 1.5 and stored["bfloat16"].dtype == pnp.bfloat16
    assert [row.tolist() for row in stored["ragged"].to_list()] == [[1, 1], [], [0, 1, 2]]
    assert pa.random.key_data(stored["key"]).tolist() == [0, 7] and stored["key"].dtype == stored["key dtype"]
    assert stored["dtype"] is pnp.float32 and stored["shape"] == pa.ShapeDtypeStruct((2, 3), "int32")
