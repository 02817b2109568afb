"""`jax.extend.linear_util`."""

from polyad.compat.wrapped import WrappedFun, wrap_init

__all__ = ["WrappedFun", "wrap_init"]
