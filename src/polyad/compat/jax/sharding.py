"""`jax.sharding`."""

from polyad.compat.sharding import NamedSharding, PartitionSpec, Sharding

__all__ = ["NamedSharding", "PartitionSpec", "Sharding"]
