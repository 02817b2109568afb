"""`jax.experimental.sparse`, which libraries import. Polyad has sparse derivatives, but no sparse arrays."""

from polyad.compat.sharding import Refused

__all__ = ["BCOO"]


class BCOO(Refused):
    _advice = "use a dense array, or gather and then add with x.at[rows].add."
    fromdense = from_scipy_sparse = classmethod(Refused.__new__)
