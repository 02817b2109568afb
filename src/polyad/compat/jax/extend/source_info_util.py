"""`jax.extend.source_info_util`."""

from polyad.compat.jax._src.traceback_util import register_exclusion

__all__ = ["register_exclusion"]
