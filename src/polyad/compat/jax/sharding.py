"""`jax.sharding`."""

import enum

from polyad.backends.devices import Sharding, SingleDeviceSharding
from polyad.compat.sharding import NO_MESH, NamedSharding, PartitionSpec, refusing

__all__ = [
    "AbstractMesh", "AxisType", "Mesh", "NamedSharding", "PartitionSpec", "Sharding", "SingleDeviceSharding",
    "get_abstract_mesh", "reshard",
]  # fmt: skip

AbstractMesh, Mesh, reshard = map(refusing, ("AbstractMesh", "Mesh", "reshard"))
AxisType = enum.Enum("AxisType", "Auto Explicit Manual")


def get_abstract_mesh() -> object:
    return NO_MESH
