"""`jax.experimental.sparse`: what is commonly used of it. The code is in `compat/sparse`."""

from polyad.compat.sparse.bcoo import BCOO, JAXSparse
from polyad.compat.sparse.bcsr import BCSR
from polyad.compat.sparse.functions import (
    bcoo_concatenate,
    bcoo_dot_general,
    bcoo_dot_general_sampled,
    bcoo_extract,
    bcoo_fromdense,
    bcoo_multiply_dense,
    bcoo_multiply_sparse,
    bcoo_reduce_sum,
    bcoo_reshape,
    bcoo_sort_indices,
    bcoo_sum_duplicates,
    bcoo_todense,
    bcoo_transpose,
    bcsr_dot_general,
    bcsr_fromdense,
    bcsr_todense,
    empty,
    eye,
    random_bcoo,
    todense,
)  # fmt: skip
from polyad.compat.sparse.transformations import grad, sparsify, value_and_grad

__all__ = [
    "BCOO", "BCSR", "JAXSparse", "bcoo_concatenate", "bcoo_dot_general", "bcoo_dot_general_sampled", "bcoo_extract",
    "bcoo_fromdense", "bcoo_multiply_dense", "bcoo_multiply_sparse", "bcoo_reduce_sum", "bcoo_reshape",
    "bcoo_sort_indices", "bcoo_sum_duplicates", "bcoo_todense", "bcoo_transpose", "bcsr_dot_general", "bcsr_fromdense",
    "bcsr_todense", "empty", "eye", "grad", "random_bcoo", "sparsify", "todense", "value_and_grad",
]  # fmt: skip
