"""NumPy's interface, on arrays that can be traced."""

from polyad.numpy import methods  # noqa: F401
from polyad.numpy.elementwise import exp, log, maximum, sin, tanh, where

__all__ = ["exp", "log", "maximum", "sin", "tanh", "where"]
