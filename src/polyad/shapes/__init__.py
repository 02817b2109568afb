"""Symbolic sizes: polynomials, what is known about them, guards, and the grammar of shape specs."""

from polyad.shapes.errors import ShapeError, ShapeSyntaxError, UndefinedPoly

__all__ = ["ShapeError", "ShapeSyntaxError", "UndefinedPoly"]
