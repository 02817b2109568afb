"""Scaled dot-product attention."""

from __future__ import annotations

import functools
import operator
from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import boundary
from polyad.scipy import special
from polyad.shapes.errors import ShapeError


def _per_example(lengths: Any) -> Array:
    return pnp.reshape(lengths, (-1, 1, 1, 1))


@boundary
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    scale: Any = None,
    is_causal: bool = False,
    query_seq_lengths: Any = None,
    key_value_seq_lengths: Any = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """`softmax(scale * query @ key.T + bias) @ value`, for each head.

    The arrays have the axes (batch, position, head, feature), of which the first is optional. `key` and `value`
    may have fewer heads, each shared by a group of consecutive query heads. `bias` and the boolean `mask` broadcast
    to (batch, head, query position, key position). `local_window_size` is how far a query sees to its left and right.
    With `return_residual`, the logarithm of each softmax's denominator comes too.
    """
    if implementation not in (None, "xla"):
        raise NotImplementedError(f"there is no {implementation!r} attention. Leave out implementation.")
    given = [pnp.asarray(x) for x in (query, key, value)]
    q, k, v = (x[(None,) * max(4 - x.ndim, 0)] for x in given)
    if q.ndim != 4 or k.shape[:3] != v.shape[:3] or k.shape[::3] != q.shape[::3] or q.shape[2] % k.shape[2]:
        raise ShapeError(
            "attention takes a query of shape (batch, t, heads, d), and a key and a value of shape (batch, s, k, d) "
            f"where k divides heads, but got {[x.shape for x in given]}"
        )
    (batch, targets, heads, depth), (sources, groups) = q.shape, k.shape[1:3]
    wide = pnp.promote_types(q.dtype, pnp.float32)
    grouped = q.reshape(batch, targets, groups, heads // groups, depth)
    logits = pnp.einsum("btkgd,bskd->bkgts", grouped.astype(wide), k.astype(wide))
    logits = logits.reshape(batch, heads, targets, sources)
    logits = logits * (pnp.asarray(depth, wide) ** -0.5 if scale is None else scale)
    if bias is not None:
        logits = logits + bias

    target, source = pnp.arange(targets)[:, None], pnp.arange(sources)
    allowed = [] if mask is None else [pnp.asarray(mask)]
    if allowed and allowed[0].dtype != bool:
        raise TypeError(f"attention takes a boolean mask, not {allowed[0].dtype}. Pass numbers as bias.")
    if is_causal:
        allowed.append(source <= target)
    if local_window_size is not None:
        left, right = (local_window_size,) * 2 if isinstance(local_window_size, int) else local_window_size
        allowed.append((target - left <= source) & (source <= target + right))
    for position, lengths in (target, query_seq_lengths), (source, key_value_seq_lengths):
        if lengths is not None:
            allowed.append(position < _per_example(lengths))
    if allowed:  # A finite floor, so that a query that may see nothing gives no NaN.
        seen = functools.reduce(operator.and_, allowed, pnp.ones((1, 1, 1, 1), bool))
        logits = pnp.where(seen, logits, -0.7 * float(pnp.finfo(wide).max))
        blind = ~seen.any(-1, keepdims=True)  # Such a query takes the mean of all values, unless it is padding.
        if query_seq_lengths is not None:
            blind = blind & (target < _per_example(query_seq_lengths))
        v = pnp.where((seen | blind).any((1, 2))[..., None, None], v, 0)  # What no query sees has no slope.

    weights = special.softmax(logits, -1).astype(v.dtype).reshape(batch, groups, heads // groups, targets, sources)
    result = pnp.einsum("bkgts,bskd->btkgd", weights, v).reshape(batch, targets, heads, v.shape[3])
    if query_seq_lengths is not None:
        result = pnp.where(target[..., None] < _per_example(query_seq_lengths), result, 0)
    result = result.reshape(*given[0].shape[:-1], v.shape[3])
    if not return_residual:
        return result
    residual = pnp.swapaxes(special.logsumexp(logits, -1), 1, 2)
    return result, residual.reshape(given[0].shape[:-1]).astype(result.dtype)
