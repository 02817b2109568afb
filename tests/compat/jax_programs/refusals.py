"""What polyad lacks raises and says so, and the installed JAX is never reached."""

import sys

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec  # noqa: F401

REFUSED = {
    "jax.make_mesh": "has no jax.make_mesh",
    "jnp.absent": "has no jax.numpy.absent",
    "from jax.lax import absent": "has no jax.lax.absent",
    "import jax.experimental.pallas": "has no jax.experimental.pallas",
    "import jaxlib": "has no jaxlib",
    "NamedSharding(None, PartitionSpec('x'))": "one device",
    "jax.new_ref(jnp.ones(2))": "cannot change its arguments",
    "jnp.ones(2, jnp.float8_e5m2)": "float8_e5m2",
    "jax.jit(abs, out_shardings='x')": "one device",
    "jax.random.normal(jax.random.key(0), out_sharding='x')": "one device",
    "jnp.where(True, jax.random.key(0), 0)": "not a number",
    "jax.config.update('jax_threefry_partitionable', False)": "can be True",
    "jax.closure_convert(abs, 1.0)[0](jnp.ones(2))": "structure of the examples",
    "jax.config.update('jax_absent', 1)": "no setting",
    "jax.config.jax_enable_x64 = True": "jax.config.update",
}
for statement, message in REFUSED.items():
    try:
        exec(statement)
    except Exception as error:
        assert message in str(error), error
    else:
        raise AssertionError(f"{statement} did not raise")

assert not hasattr(jax, "make_mesh") and jnp.sin is sys.modules["polyad.numpy"].sin
assert not any(name.startswith("jaxlib") for name in sys.modules)
