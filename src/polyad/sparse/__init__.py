"""Sparse Jacobians and Hessians, with the pattern found from the program."""

from polyad.sparse.derivatives import hessian, hessian_pattern, jacobian, jacobian_pattern

__all__ = ["hessian", "hessian_pattern", "jacobian", "jacobian_pattern"]
