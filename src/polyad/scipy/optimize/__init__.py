"""Minimising a smooth function of a vector."""

from polyad.scipy.optimize.bfgs import OptimizeResults, minimize

__all__ = ["OptimizeResults", "minimize"]
