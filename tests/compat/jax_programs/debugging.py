"""JAX's switches for debugging reach polyad's."""

import traceback

import jax
import jax.numpy as jnp


def failure(function, *args):
    try:
        function(*args)
    except FloatingPointError as error:
        return error
    return None


log = jax.jit(jnp.log)
with jax.debug_nans(True):
    assert jax.config.jax_debug_nans
    assert "log(-1.0)" in str(failure(log, -1.0))
assert failure(log, -1.0) is None

jax.config.update("jax_debug_nans", True)
assert len(traceback.extract_tb(failure(log, -1.0).__traceback__)) == 1
jax.config.update("jax_traceback_filtering", "off")
assert len(traceback.extract_tb(failure(log, -1.0).__traceback__)) > 1
with jax.debug_nans(False):
    assert failure(log, -1.0) is None
jax.config.update("jax_debug_nans", False)
assert failure(log, -1.0) is None
