"""`jax.api_util`."""

from polyad.compat.wrapped import debug_info, flatten_fun, flatten_fun_nokwargs

__all__ = ["debug_info", "flatten_fun", "flatten_fun_nokwargs"]
