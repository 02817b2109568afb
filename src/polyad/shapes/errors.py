"""Errors about shapes."""


class ShapeError(TypeError, ValueError):
    """Shapes do not fit. NumPy raises `ValueError` for this and JAX `TypeError`, so it is both."""


class ShapeSyntaxError(ShapeError):
    """A shape spec cannot be read."""


class UndefinedPoly(ShapeError):
    """A question about a symbolic size has no answer that holds for every size."""
