"""Integrals of sampled functions."""

from polyad.numpy.calculus import trapezoid

__all__ = ["trapezoid"]
