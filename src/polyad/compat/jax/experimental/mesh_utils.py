"""`jax.experimental.mesh_utils`, only to be imported."""

from polyad.compat.sharding import refusing

__all__ = ["create_device_mesh"]

create_device_mesh = refusing("create_device_mesh")
