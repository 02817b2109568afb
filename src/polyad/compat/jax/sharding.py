"""`jax.sharding`."""

from polyad.backends.devices import Sharding, SingleDeviceSharding
from polyad.compat.sharding import NO_MESH, NamedSharding, PartitionSpec, refusing

__all__ = [
    "AbstractMesh", "Mesh", "NamedSharding", "PartitionSpec", "Sharding", "SingleDeviceSharding", "get_abstract_mesh",
]  # fmt: skip

AbstractMesh, Mesh = refusing("AbstractMesh"), refusing("Mesh")


def get_abstract_mesh() -> object:
    return NO_MESH
