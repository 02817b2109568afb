"""`jax.experimental.hijax`, and mutable references. Libraries can define their classes on these, but not use them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, NoReturn

from polyad.compat.arrays import ShapedArray as AbstractValue
from polyad.compat.primitives import Primitive, instantiate_zeros
from polyad.compat.sharding import refusing

__all__ = [
    "AbstractValue", "HiPrimitive", "MutableHiType", "aval_method", "aval_property", "control_flow_allowed_effects",
    "instantiate_zeros", "register_hitype",
]  # fmt: skip

_ADVICE = "a transformed function cannot change its arguments. Return the new values."

AbstractRef, MutableHiType, Ref, new_ref = (
    refusing(name, _ADVICE) for name in ("AbstractRef", "MutableHiType", "Ref", "new_ref")
)
aval_method, aval_property = staticmethod, property
control_flow_allowed_effects = SimpleNamespace(add_type=lambda effect: None)


class HiPrimitive(Primitive):
    def bind(self, *args: Any, **params: Any) -> NoReturn:
        raise NotImplementedError(f"polyad has no hijax, which {self.name} needs: {_ADVICE}")


def register_hitype(cls: type, typeof: object) -> None:
    """Nothing can make an instance, since its primitives refuse."""
