"""Annotations for the arguments of functions of arrays. Results are annotated `polyad.Array`."""

from typing import Any, Protocol, TypeAlias

import numpy as np

from polyad.core.array import Array

__all__ = ["ArrayLike", "DTypeLike"]


class _HasDType(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]: ...


# Lists are left out, since functions of arrays do not take them. `isinstance` accepts this union.
ArrayLike: TypeAlias = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex
DTypeLike: TypeAlias = str | type[Any] | np.dtype[Any] | _HasDType
