"""What JAX's modules have beyond polyad's of the same names, or have differently. Each file here stands for one."""

from polyad.backends.devices import Device
from polyad.compat.arrays import FLOAT0 as float0
from polyad.compat.arrays import live_arrays, typeof
from polyad.compat.callbacks import pure_callback
from polyad.compat.closures import closure_convert, custom_gradient
from polyad.compat.compiling import clear_caches, jit, named_call, named_scope, pmap, vmap
from polyad.compat.devices import default_backend, device_count, devices, local_devices
from polyad.compat.jax.experimental.hijax import Ref, new_ref
from polyad.compat.programs import eval_shape, make_jaxpr
from polyad.compat.settings import config, setting
from polyad.compat.sharding import NamedSharding, set_mesh, shard_map
from polyad.compat.sharding import PartitionSpec as P

__all__ = [
    "Device", "NamedSharding", "P", "Ref", "__version__", "__version_info__", "check_tracer_leaks", "checking_leaks",
    "clear_caches", "closure_convert", "config", "custom_gradient", "debug_key_reuse", "default_backend",
    "default_matmul_precision", "default_prng_impl", "device_count", "devices", "effects_barrier", "enable_custom_prng",
    "enable_x64", "eval_shape", "float0", "jit", "live_arrays", "local_device_count", "local_devices", "log_compiles",
    "make_jaxpr", "named_call", "named_scope", "new_ref", "numpy_dtype_promotion", "numpy_rank_promotion", "pmap",
    "pure_callback", "set_mesh", "shard_map", "threefry_partitionable", "typeof", "vmap",
]  # fmt: skip

__version_info__ = 0, 10, 2  # The JAX whose interface this is. Libraries choose their code by it.
__version__ = ".".join(map(str, __version_info__))


check_tracer_leaks = checking_leaks = setting("check_tracer_leaks")
debug_key_reuse = setting("debug_key_reuse")
default_matmul_precision = setting("default_matmul_precision")
default_prng_impl = setting("default_prng_impl")
enable_custom_prng = setting("enable_custom_prng")
enable_x64 = setting("enable_x64")
log_compiles = setting("log_compiles")
numpy_dtype_promotion = setting("numpy_dtype_promotion")
numpy_rank_promotion = setting("numpy_rank_promotion")
threefry_partitionable = setting("threefry_partitionable")


local_device_count = device_count


def effects_barrier() -> None:
    """Effects are complete when a call returns."""
