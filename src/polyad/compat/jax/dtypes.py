"""`jax.dtypes`."""

from polyad.compat.arrays import FLOAT0 as float0
from polyad.core import dtypes

__all__ = ["bfloat16", "float0"]

bfloat16 = dtypes.bfloat16().type  # It makes NumPy's scalars, where that of `jax.numpy` makes arrays.
