"""`jax.experimental.sparse`: what is commonly used of it. The code, and the other names, are in `compat/sparse`."""

from polyad.compat.sparse.bcoo import BCOO, JAXSparse
from polyad.compat.sparse.bcsr import BCSR
from polyad.compat.sparse.transformations import grad, sparsify, value_and_grad

__all__ = ["BCOO", "BCSR", "JAXSparse", "grad", "sparsify", "value_and_grad"]
