"""`jax._src.checkify`, whose names flax uses in annotations."""

from typing import TypeVar

from polyad.checkify import CheckError as JaxException

__all__ = ["JaxException", "Out"]

Out = TypeVar("Out")
