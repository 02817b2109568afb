"""A function that reads its vector constants from a table.

For Arm, LLVM builds each in a general register, 16 bits at a time, and then copies it to the lanes. A loop does that
once, but a maths function would do it on each call, in more instructions than its arithmetic takes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from polyad.backends.cpu.llvm.builder import Function, Module, constant_text
from polyad.backends.cpu.llvm.operands import Like, Operand, Type

_REGISTER_BYTES = 16
# A number with so few significant bits is part of an instruction.
_IMMEDIATE_BITS = 5


class TabledFunction(Function):
    def __init__(self, module: Module, name: str, result: Type, parameters: Sequence[Type]) -> None:
        super().__init__(module, name, result, parameters)
        self._table, self._rows, self._state = f"{name}.constants", dict[bytes, int](), self.token()

    def operand(self, value: Like, type: Type) -> Operand:
        constant = super().operand(value, type)
        if constant is value or constant.known is None or type.kind != "f" or type.lanes == 1:
            return constant
        if math.ldexp(math.frexp(constant.known)[0], _IMMEDIATE_BITS).is_integer():
            return constant
        row = type.times(8 * _REGISTER_BYTES // type.bits)
        raw = np.full(row.lanes, constant.known, f"<f{type.bits // 8}").tobytes()
        place = self.address(self._table).offset(self._rows.setdefault(raw, len(self._rows)), row)
        self.module.globals[self._table] = constant_text(self._table, b"".join(self._rows))
        return self.load(row, place, unchanging=self._state).shuffle([k % row.lanes for k in range(type.lanes)])
