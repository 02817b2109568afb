"""`jax.experimental.layout`, only to be imported."""

from polyad.compat.sharding import refusing

__all__ = ["Format", "Layout"]

Format, Layout = (refusing(name, "the compiler chooses the layout of every array.") for name in __all__)
