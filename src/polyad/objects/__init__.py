"""Plain objects as trees, and derivatives of functions from one of your classes to another."""

# isort: skip_file
# fmt: off

from polyad.objects.derivatives import (
    forward_derivative, primal_and_forward_derivative, primal_and_reverse_derivative, reverse_derivative,
)
from polyad.objects.parameters import flatten, map, ravel

__all__ = [
    "flatten", "forward_derivative", "map", "primal_and_forward_derivative", "primal_and_reverse_derivative", "ravel",
    "reverse_derivative",
]
