"""`jax._src.ad_util`."""

from polyad.compat.jax.lax import stop_gradient_p

__all__ = ["stop_gradient_p"]
