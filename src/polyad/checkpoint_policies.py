"""What a `checkpoint` may save for the backward pass, besides its arguments.

A policy is asked about each operation, as `policy(primitive, *operands, **parameters)`, with the shapes and dtypes of
the operands. A result that it allows is saved only if the backward pass needs it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from polyad.control.call import Policy
from polyad.core.primitive import Primitive
from polyad.diagnostics.tracebacks import boundary
from polyad.primitives.markers import Named
from polyad.primitives.products import Contract

__all__ = [
    "checkpoint_dots", "checkpoint_dots_with_no_batch_dims", "dots_saveable", "dots_with_no_batch_dims_saveable",
    "everything_saveable", "nothing_saveable", "save_any_names_but_these", "save_anything_except_these_names",
    "save_from_both_policies", "save_only_these_names",
]  # fmt: skip


@boundary
def everything_saveable(*_: Any, **__: Any) -> bool:
    """Save what would be saved with no checkpoint."""
    return True


@boundary
def nothing_saveable(*_: Any, **__: Any) -> bool:
    """Compute everything again, as with no policy."""
    return False


@boundary
def dots_saveable(primitive: Primitive, /, *_: Any, **__: Any) -> bool:
    """Save matrix products and convolutions."""
    return isinstance(primitive, Contract)


@boundary
def dots_with_no_batch_dims_saveable(primitive: Primitive, /, *_: Any, **__: Any) -> bool:
    """Save the products in which no axis of the result is on both operands: those with weights, but not attention."""
    return isinstance(primitive, Contract) and not set(primitive.result).intersection(primitive.left, primitive.right)


checkpoint_dots, checkpoint_dots_with_no_batch_dims = dots_saveable, dots_with_no_batch_dims_saveable


@dataclass(frozen=True)
class _ByName:
    """Saves the values with the `names` if `listed`, or else with other names, and those with none if `unnamed`."""

    names: tuple[str, ...]
    listed: bool
    unnamed: bool

    def __post_init__(self) -> None:
        if not all(isinstance(name, str) for name in self.names):
            raise TypeError(f"a policy takes each name as a str of its own, but got {self.names}")

    def __call__(self, primitive: Primitive, /, *_: Any, **__: Any) -> bool:
        return (primitive.label in self.names) == self.listed if isinstance(primitive, Named) else self.unnamed


@boundary
def save_only_these_names(*names: str) -> Policy:
    """Save the values to which `checkpoint_name` gave these names."""
    return _ByName(names, listed=True, unnamed=False)


@boundary
def save_any_names_but_these(*names: str) -> Policy:
    """Save the values to which `checkpoint_name` gave any other name."""
    return _ByName(names, listed=False, unnamed=False)


@boundary
def save_anything_except_these_names(*names: str) -> Policy:
    """Save all but the results of `checkpoint_name` with these names. Its operand has no name, and so may be saved."""
    return _ByName(names, listed=False, unnamed=True)


@dataclass(frozen=True)
class _Either:
    first: Policy
    second: Policy

    def __call__(self, /, *args: Any, **kwargs: Any) -> bool:
        return self.first(*args, **kwargs) or self.second(*args, **kwargs)


@boundary
def save_from_both_policies(policy_1: Policy, policy_2: Policy) -> Policy:
    """Save what either would."""
    return _Either(policy_1, policy_2)
