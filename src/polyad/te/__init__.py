"""Index notation: write an operator as on paper, and get fast code and every derivative."""

from polyad.te.formulas import formula
from polyad.te.jacobians import jacobian
from polyad.te.notation import compute, max, min, prod, reduce, sum

__all__ = ["compute", "formula", "jacobian", "max", "min", "prod", "reduce", "sum"]
