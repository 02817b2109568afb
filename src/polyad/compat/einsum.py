"""`einsum` with another function in the place of `lax.dot_general`, which is how libraries quantise their products."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import polyad.numpy as pnp
from polyad import lax
from polyad.core.array import Array, as_value
from polyad.core.primitive import Primitive
from polyad.core.trace import Trace, under
from polyad.core.values import Value
from polyad.primitives.elementwise import convert
from polyad.primitives.products import Contract
from polyad.primitives.views import transpose


def _as_dot_general(dot_general: Callable[..., Any], product: Contract, x: Value, y: Value) -> Value:
    left, right = product.left, product.right
    summed, batch = ([k for k in left if k in right and (k in product.result) == kept] for kept in (False, True))
    numbers = tuple((tuple(map(left.index, labels)), tuple(map(right.index, labels))) for labels in (summed, batch))
    order = [*batch, *(k for k in left if k not in right), *(k for k in right if k not in left)]
    result = convert(as_value(dot_general(Array(x), Array(y), numbers)), x.dtype)
    return transpose(result, tuple(map(order.index, product.result)))


class _Replacing(Trace):
    def __init__(self, dot_general: Callable[..., Any]) -> None:
        super().__init__()
        self._dot_general = dot_general

    def process(self, primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
        if not isinstance(primitive, Contract):
            return self.delegate(primitive, operands)
        with under(self.parent):
            return [_as_dot_general(self._dot_general, primitive, *operands)]


@functools.wraps(pnp.einsum)
def einsum(*args: Any, _dot_general: Callable[..., Any] = lax.dot_general, **options: Any) -> Array:
    if _dot_general is lax.dot_general:
        return pnp.einsum(*args, **options)
    passed = {name: options.get(name) for name in ("precision", "preferred_element_type")}
    with under(_Replacing(functools.partial(_dot_general, **passed))):
        result = as_value(pnp.einsum(*args, **options))
    return Array(result)
