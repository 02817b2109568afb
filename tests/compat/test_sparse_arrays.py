"""`jax.experimental.sparse`, against JAX itself."""

import json

import numpy as np
from test_compat import PROGRAMS, python, run


def test_sparse_arrays_give_what_those_of_jax_do(pytestconfig):
    arguments = PROGRAMS / "sparse_arrays.py", "all" if pytestconfig.getoption("full") else "common"
    ours, theirs = (json.loads(launch(*arguments).stdout) for launch in (run, python))
    for name, results in theirs.items():
        for (kind, found), (wanted, expected) in zip(ours[name], results, strict=True):
            assert kind == wanted and np.shape(found) == np.shape(expected), name
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=name)
