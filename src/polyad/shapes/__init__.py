"""Symbolic sizes: polynomials, what is known about them, guards, and the grammar of shape specs."""

from polyad.shapes.errors import ShapeError, ShapeSyntaxError, UndefinedPoly
from polyad.shapes.poly import Poly, dims, parse_spec, s_

__all__ = ["Poly", "ShapeError", "ShapeSyntaxError", "UndefinedPoly", "dims", "parse_spec", "s_"]
