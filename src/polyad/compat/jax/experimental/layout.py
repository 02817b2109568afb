"""`jax.experimental.layout`, only to be imported."""

from polyad.compat.sharding import refusing

__all__ = ["Format"]

Format = refusing("Format", "the compiler chooses the layout of every array.")
