"""A bound method pickles, as a process pool needs, however its class came by it."""

import inspect
import pickle

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import random, sparse

MAKERS = {
    "array": lambda: pnp.ones(2),
    "ragged": lambda: pa.Ragged(pnp.ones(3), pnp.array([1, 2])),
    "key": lambda: random.key(0),
    "matrix": lambda: sparse.csr_array(np.eye(2)),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_bound_methods_survive_pickling(kind):
    x = MAKERS[kind]()
    public = [name for name, _ in inspect.getmembers(type(x), inspect.isfunction) if not name.startswith("_")]
    for name in [*public, "__add__", "__rmul__", "__neg__", "__getitem__"]:
        method = getattr(x, name)
        assert pickle.loads(pickle.dumps(method)).__name__ == method.__name__, name
