"""`jax._src.tree_util`."""

from polyad.compat.sharding import refusing
from polyad.diagnostics.tracebacks import without_boundary
from polyad.tree_util import flatten_one_level, is_tree_node

__all__ = ["_registry", "flatten_one_level", "prefix_errors"]


class _Registry:
    """The types that are nodes, for `in`."""

    __contains__ = staticmethod(without_boundary(is_tree_node))


_registry = _Registry()
prefix_errors = refusing("prefix_errors", "tree.broadcast raises if one tree is no prefix of another.")
