"""`jax._src.checkify`."""

from polyad.compat.sharding import refusing

__all__ = ["checkify", "user_checks"]

checkify = refusing("checkify", "use debug.callback.")
user_checks = frozenset[type]()
