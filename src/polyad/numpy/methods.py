"""The operators and methods of `Array`."""

from __future__ import annotations

from polyad.core.array import Array
from polyad.numpy import elementwise as e

for _name, _function in {"add": e.add, "sub": e.subtract, "mul": e.multiply, "truediv": e.divide}.items():
    setattr(Array, f"__{_name}__", _function)
    setattr(Array, f"__r{_name}__", lambda x, y, f=_function: f(y, x))
for _name, _function in {"lt": e.less, "gt": e.greater, "neg": e.negative}.items():
    setattr(Array, f"__{_name}__", _function)
