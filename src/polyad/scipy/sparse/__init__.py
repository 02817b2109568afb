"""Solvers that need a matrix only as a function."""

from polyad.scipy.sparse import linalg

__all__ = ["linalg"]
