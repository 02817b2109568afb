"""Streaming values into and out of running code.

Effects run in the order in which the function performs them, so a token has nothing to carry. It is an empty
boolean array, which passes through every transformation and loop at no cost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from polyad.api.callbacks import declared_type
from polyad.backends.devices import CPU, Message
from polyad.core import dtypes
from polyad.core.array import Array, type_of
from polyad.core.primitive import Effect
from polyad.core.types import ArrayType
from polyad.core.values import NDArray
from polyad.diagnostics.tracebacks import boundary
from polyad.ir.expressions import DType
from polyad.primitives.callbacks import Callback
from polyad.primitives.views import zeros
from polyad.shapes.errors import ShapeError
from polyad.trees import Structure, convert_leaves, from_values, leaf_names, to_values

_TOKEN = ArrayType((0,), dtypes.BOOL)


@boundary
def create_token(_: Any = None) -> Array:
    """A token, to thread through `infeed` and `outfeed`."""
    return Array(zeros(_TOKEN))


def _check_token(who: str, token: Any) -> None:
    if getattr(token, "dtype", None) != _TOKEN.dtype or not type_of(token).matches(_TOKEN):
        found = type_of(token) if isinstance(token, Array) else f"a {type(token).__name__}"
        raise TypeError(f"{who} needs a token from lax.create_token, but got {found}")


@boundary
def after_all(*operands: Any) -> Array:
    """A token that comes after all of these."""
    for token in operands:
        _check_token("after_all", token)
    return create_token()


# These are dataclasses so that equal loops, traced twice, share their code.
@dataclass(frozen=True)
class _Infeed:
    subject = "infeed"
    structure: Structure
    dtypes: tuple[DType, ...]

    def __call__(self, *witnesses: NDArray) -> Sequence[NDArray]:
        """Each witness has the shape of one leaf, and then an empty axis."""
        structure, leaves = CPU.infeed.take()
        if structure != self.structure:
            raise ShapeError(f"infeed expected the structure {self.structure}, but was fed {structure}")
        for position, (leaf, witness, dtype) in enumerate(zip(leaves, witnesses, self.dtypes, strict=True)):
            if leaf.shape != witness.shape[:-1] or leaf.dtype != dtype:
                raise ShapeError(
                    f"infeed expected {leaf_names(structure, 'value')[position]} to be "
                    f"{ArrayType(witness.shape[:-1], dtype)}, but was fed {ArrayType(leaf.shape, leaf.dtype)}"
                )
        return leaves


@dataclass(frozen=True)
class _Outfeed:
    subject = "outfeed"
    structure: Structure

    def __call__(self, *leaves: NDArray) -> Sequence[NDArray]:
        CPU.outfeed.put(Message(self.structure, leaves))
        return []


@boundary
def infeed(token: Any, shape: Any) -> tuple[Any, Array]:
    """Wait for the next value from the device's `transfer_to_infeed`, and give it with a new token.

    `shape` is a `ShapeDtypeStruct` or a tree of them. A value that differs from it is dropped, and raises.
    """
    _check_token("infeed", token)
    types, structure = convert_leaves(shape, "shape", declared_type)
    read = Callback(_Infeed(structure, tuple(type.dtype for type in types)), tuple(types), Effect.READS)
    values = read.bind(*(zeros(ArrayType((*type.shape, 0), dtypes.BOOL)) for type in types))
    return from_values(structure, values), create_token()


@boundary
def outfeed(token: Any, xs: Any) -> Array:
    """Queue a copy of an array, or of a tree of them, for the device's `transfer_from_outfeed`."""
    _check_token("outfeed", token)
    values, structure = to_values(xs, "xs")
    Callback(_Outfeed(structure), (), Effect.WRITES).bind(*values)
    return create_token()
