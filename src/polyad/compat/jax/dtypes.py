"""`jax.dtypes`."""

from polyad.compat.arrays import FLOAT0 as float0

__all__ = ["float0"]
