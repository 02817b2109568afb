"""The functions of `jax.experimental.sparse` that make and combine arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad import random
from polyad.api.vmap import vmap
from polyad.compat.sparse import entries
from polyad.compat.sparse.bcoo import BCOO, JAXSparse, contract, of_entries
from polyad.compat.sparse.bcsr import BCSR
from polyad.compat.sparse.entries import Entries
from polyad.core.array import Array
from polyad.primitives.support import replaced

__all__ = [
    "bcoo_concatenate", "bcoo_dot_general", "bcoo_dot_general_sampled", "bcoo_extract", "bcoo_fromdense",
    "bcoo_multiply_dense", "bcoo_multiply_sparse", "bcoo_reduce_sum", "bcoo_reshape", "bcoo_sort_indices",
    "bcoo_sum_duplicates", "bcoo_todense", "bcoo_transpose", "bcsr_dot_general", "bcsr_fromdense", "bcsr_todense",
    "empty", "eye", "random_bcoo", "todense",
]  # fmt: skip

bcoo_fromdense, bcsr_fromdense = BCOO.fromdense, BCSR.fromdense


def todense(arr: Any) -> Array:
    return arr.todense() if isinstance(arr, JAXSparse) else pnp.asarray(arr)


def _labels(ranks: Sequence[int], dimension_numbers: Any) -> tuple[list[int], list[int], list[int]]:
    (summed, matched), (batch, paired) = dimension_numbers
    left, shared = list(range(ranks[0])), dict(zip([*matched, *paired], [*summed, *batch], strict=True))
    right = [shared.get(k, ranks[0] + k) for k in range(ranks[1])]
    return left, right, [*batch, *(k for k in left + right if k not in shared.values())]


def bcoo_dot_general(
    lhs: Any, rhs: Any, *, dimension_numbers: Any, precision: Any = None, preferred_element_type: Any = None
) -> Any:
    left, right, result = _labels([len(lhs.shape), len(rhs.shape)], dimension_numbers)
    found = contract(lhs, left, rhs, right, result)
    return found if preferred_element_type is None else found.astype(preferred_element_type)


def bcoo_dot_general_sampled(A: Any, B: Any, indices: Any, *, dimension_numbers: Any) -> Array:
    """The product of two dense arrays, only at these places."""
    left, right, result = _labels([A.ndim, B.ndim], dimension_numbers)
    if pnp.shape(indices)[1:] != (len(result),):
        raise NotImplementedError("bcoo_dot_general_sampled takes indices with no batch axes and no dense axes")

    def picked(x: Any, labels: list[int]) -> Array:
        order = [k for k in labels if k in result] + [k for k in left if k not in result]
        places = tuple(indices[:, result.index(k)] for k in order if k in result)
        return pnp.transpose(x, [labels.index(k) for k in order]).at[places].get(mode="fill", fill_value=0)  # type: ignore[no-any-return]

    terms = picked(A, left) * picked(B, right)
    return pnp.sum(terms, tuple(range(1, terms.ndim)))


def bcoo_extract(sparr: BCOO, arr: Any, *, assume_unique: bool | None = None) -> BCOO:
    pattern = sparr if assume_unique or sparr.unique_indices else sparr.sum_duplicates(sparr.nse, remove_zeros=False)
    return pattern.with_data(pattern._entries().picked(arr).reshape(pattern.data.shape))


def bcoo_multiply_dense(sp_mat: BCOO, v: Any) -> Array:
    return (sp_mat * v).data  # type: ignore[no-any-return]


def bcoo_multiply_sparse(lhs: BCOO, rhs: BCOO) -> BCOO:
    return lhs * rhs


def bcoo_reduce_sum(mat: BCOO, *, axes: Sequence[int]) -> BCOO:
    return of_entries(mat._entries().keeping([k for k in range(mat.ndim) if k not in axes]))


def bcoo_reshape(mat: BCOO, *, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None) -> BCOO:
    return (mat if dimensions is None else mat.transpose(dimensions)).reshape(new_sizes)


def bcoo_transpose(mat: BCOO, *, permutation: Sequence[int]) -> BCOO:
    return mat.transpose(permutation)


def bcoo_sum_duplicates(mat: BCOO, nse: int | None = None) -> BCOO:
    return mat.sum_duplicates(nse, remove_zeros=False)


def bcoo_concatenate(operands: Sequence[BCOO], *, dimension: int) -> BCOO:
    *starts, total = itertools.accumulate((x.shape[dimension] for x in operands), initial=0)
    if len(shapes := {replaced(x.shape, dimension, total) for x in operands}) != 1:
        raise ValueError(f"bcoo_concatenate: the shapes {[x.shape for x in operands]} differ on another axis")

    def shifted(x: BCOO, start: int) -> Entries:
        found = x._entries().wrapped()
        moved = pnp.where(found.is_inside(), found.places[dimension] + start, total)
        return found._replace(places=replaced(found.places, dimension, moved))

    return of_entries(entries.joined(list(map(shifted, operands, starts)), *shapes))


bcsr_dot_general, bcoo_sort_indices, bcoo_todense, bcsr_todense = bcoo_dot_general, BCOO.sort_indices, todense, todense


def _in_format(found: Entries, sparse_format: str) -> JAXSparse:
    if sparse_format not in ("bcoo", "bcsr"):
        raise ValueError(f"sparse_format is 'bcoo' or 'bcsr' here, not {sparse_format!r}")
    return of_entries(found, True) if sparse_format == "bcoo" else BCSR.from_bcoo(of_entries(found, True))


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, index_dtype: Any = "int32", sparse_format: str = "bcoo"
) -> JAXSparse:
    width = N if M is None else M
    steps = pnp.arange(max(min(N + min(k, 0), width - max(k, 0)), 0), dtype=index_dtype)
    return _in_format(
        Entries(pnp.ones(steps.shape, dtype), (steps - min(k, 0), steps + max(k, 0)), (N, width)), sparse_format
    )


def empty(
    shape: Sequence[int], dtype: Any = None, index_dtype: Any = "int32", sparse_format: str = "bcoo"
) -> JAXSparse:
    return _in_format(
        Entries(pnp.zeros(0, dtype), (pnp.zeros(0, index_dtype),) * len(shape), tuple(shape)), sparse_format
    )


def random_bcoo(
    key: Any,
    shape: Sequence[int],
    *,
    dtype: Any = float,
    indices_dtype: Any = None,
    nse: float = 0.2,
    n_batch: int = 0,
    n_dense: int = 0,
    unique_indices: bool = True,
    sorted_indices: bool = False,
    generator: Callable[..., Array] = random.uniform,
    **kwds: Any,
) -> BCOO:
    """`nse` is the number of entries, or below 1, their share of the places."""
    shape = tuple(shape)
    batch, sizes, dense = shape[:n_batch], shape[n_batch : len(shape) - n_dense], shape[len(shape) - n_dense :]
    count = math.ceil(nse * math.prod(sizes)) if 0 < nse < 1 else int(nse)

    def places(key: Any) -> Array:
        flat = random.choice(key, math.prod(sizes), (count,), replace=not unique_indices)
        return pnp.stack(pnp.unravel_index(flat, sizes), 1, dtype=indices_dtype or np.int32)

    keys = random.split(key, 1 + math.prod(batch))
    indices = vmap(places)(keys[1:]).reshape(*batch, count, len(sizes))
    found = BCOO((generator(keys[0], (*batch, count, *dense), dtype=dtype, **kwds), indices), shape=shape)
    return found.sort_indices() if sorted_indices else found
