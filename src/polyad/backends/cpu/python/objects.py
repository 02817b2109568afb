"""Where the fields of Python and NumPy objects lie in this process, checked once against live objects."""

from __future__ import annotations

import ctypes
import sys
from typing import NamedTuple

import numpy as np

from polyad.backends.cpu.python.linker import capsule_pointer
from polyad.core.array import Array
from polyad.core.values import Computed, Concrete, Literal

HAS_GIL = "free-threading" not in sys.version
TYPE = object.__basicsize__ - 8
# In an ndarray, and in its dtype.
DATA, NDIM, SHAPE, DTYPE, FLAGS = (object.__basicsize__ + offset for offset in (0, 8, 16, 40, 48))
KIND, BYTE_ORDER, ITEM_SIZE = (object.__basicsize__ + offset for offset in (8, 10, 24))
CONTIGUOUS_AND_ALIGNED = 0x101
# Entries of NumPy's table of C functions.
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282
_NAMES = "_value", "data"


class Known(NamedTuple):
    """Addresses and offsets that differ between processes, so native code reads them from a table."""

    ndarray: int
    array: int
    computed: int
    concrete: int
    literal: int
    python_float: int
    python_int: int
    true: int
    false: int
    none: int
    value_name: int
    data_name: int
    value_offset: int
    data_offset: int
    weak_offset: int
    new_from_descr: int
    set_base_object: int


def _word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _slot_offset(cls: type, name: str) -> int:
    instance: object = object.__new__(cls)
    marker = object()
    setattr(instance, name, marker)
    return next(offset for offset in range(0, cls.__basicsize__, 8) if _word(id(instance) + offset) == id(marker))


def known() -> Known:
    sample = np.zeros((3, 5), ">f4")
    array, dtype = id(sample), id(sample.dtype)
    expected = {array + TYPE: id(np.ndarray), array + DATA: sample.ctypes.data, array + DTYPE: dtype}
    if not (
        all(_word(address) == value for address, value in expected.items())
        and _word(dtype + ITEM_SIZE) == 4
        and ctypes.c_int.from_address(array + NDIM).value == 2
        and ctypes.c_int.from_address(array + FLAGS).value == sample.flags.num
        and ctypes.string_at(dtype + KIND, 3) == b"ff>"
        and _word(_word(array + SHAPE) + 8) == 5
    ):
        raise RuntimeError(f"polyad does not know how NumPy {np.__version__} lays out its arrays")
    functions = capsule_pointer(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    return Known(
        *map(id, (np.ndarray, Array, Computed, Concrete, Literal, float, int, True, False, None, *_NAMES)),
        _slot_offset(Array, "_value"),  # type: ignore[call-arg]
        _slot_offset(Concrete, "data"),
        _slot_offset(Concrete, "weak"),
        _word(functions + 8 * _NEW_FROM_DESCR),
        _word(functions + 8 * _SET_BASE_OBJECT),
    )
