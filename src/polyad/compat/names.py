"""Where JAX's names differ from polyad's."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad.api.custom_rules import custom_jvp, custom_vjp
from polyad.api.devices import devices
from polyad.api.inspection import make_program
from polyad.compat import arrays, closures, compiling, keys, segments, settings, sharding
from polyad.core.errors import ConcretizationTypeError, UnexpectedTracerError

_VERSION = (0, 10, 2)  # The JAX whose interface this is. Libraries choose their code by it.
_NAMESPACES = "dtypes", "flatten_util", "image", "lax.linalg", "nn", "random", "scipy", "tree_util", "typing"
_CLOSURES = {"closure_convert": closures.closure_convert, "custom_gradient": closures.custom_gradient}
_FLOAT0 = np.dtype([("float0", np.void, 0)])

# The module of polyad behind each of JAX's. Modules in the `__all__` of these follow by themselves.
SOURCES = {
    "jax": "polyad",
    **{f"jax.{name}": f"polyad.{name}" for name in _NAMESPACES},
    "jax._src.flatten_util": "polyad.flatten_util",  # blackjax imports this.
}

# Names that are not forwarded, since polyad's differ.
DIFFERENT = {"jax.config", "jax.extend", "jax.jit", "jax.lax.cond", "jax.pmap"}

# What each module of JAX has besides the names that are forwarded.
ADDED: dict[str, dict[str, Any]] = {
    "jax": {
        "__version__": ".".join(map(str, _VERSION)),
        "__version_info__": _VERSION,
        "Device": type(devices()[0]),
        "NamedSharding": sharding.NamedSharding,
        "P": sharding.PartitionSpec,
        "clear_caches": compiling.clear_caches,
        "config": settings.config,
        **_CLOSURES,
        "default_backend": lambda: devices()[0].platform,
        "device_count": lambda backend=None: len(devices(backend)),
        "effects_barrier": lambda: None,  # Effects are complete when a call returns.
        "float0": _FLOAT0,
        "jit": compiling.jit,
        "local_device_count": lambda backend=None: len(devices(backend)),
        "local_devices": lambda *, backend=None: devices(backend),
        "make_jaxpr": make_program,
        "named_call": compiling.named_call,
        "named_scope": compiling.named_scope,
        "pmap": compiling.pmap,
        "shard_map": sharding.shard_map,
        "typeof": arrays.typeof,
        **settings.CONTEXTS,
    },
    "jax._src": {},
    "jax.core": {"ShapedArray": arrays.ShapedArray, "Tracer": arrays.Tracer},
    "jax.custom_derivatives": {"custom_jvp": custom_jvp, "custom_vjp": custom_vjp, **_CLOSURES},
    "jax.dtypes": {"float0": _FLOAT0},
    "jax.errors": {
        "UnexpectedTracerError": UnexpectedTracerError,
        **dict.fromkeys(["ConcretizationTypeError", "TracerArrayConversionError"], ConcretizationTypeError),
        **dict.fromkeys(["TracerBoolConversionError", "TracerIntegerConversionError"], ConcretizationTypeError),
    },
    "jax.lax": {"cond": compiling.cond, "dtype": arrays.dtype},
    "jax.ops": {name: getattr(segments, name) for name in segments.__all__},
    "jax.sharding": {
        "NamedSharding": sharding.NamedSharding,
        "PartitionSpec": sharding.PartitionSpec,
        "Sharding": sharding.Sharding,
    },
}


def adapted(name: str, ours: Any) -> Any:
    """What JAX's `name` is, given polyad's."""
    if name in keys.MOVED:
        return keys.moving_keys(ours, keys.MOVED[name])
    return sharding.taking_out_sharding(ours) if name.startswith("jax.random.") else ours
