"""Primitives that no public function puts into a compiled program by itself."""

import numpy as np

from laws.case import FLOAT, INEXACT, Case
from polyad.control.call import Call
from polyad.core.array import Array, as_value
from polyad.core.constants import embed
from polyad.core.staging import stage_closed
from polyad.core.values import Concrete
from polyad.primitives.transcendental import pow_less_one, power


def on_values(function):
    return lambda *arrays: Array(function(*map(as_value, arrays)))


def call(x, y):
    return Call(stage_closed(lambda x, y: [x * y * y], [x.type, y.type])).bind(x, y)[0]


CASES = [
    Case("call", on_values(call), lambda x, y: x * y * y, "T[3]; T[]", FLOAT),
    Case("constant", on_values(lambda x: x * embed(Concrete(np.arange(3).astype(x.dtype)))),
         lambda x: x * np.arange(3), "T[n, 3]", FLOAT),
    Case("pow_less_one", on_values(lambda x, y: pow_less_one(x, y, power(x, y))), lambda x, y: x ** (y - 1),
         "T[n] in 0.2, 4; T[n] in -2, 2", INEXACT),
]  # fmt: skip
