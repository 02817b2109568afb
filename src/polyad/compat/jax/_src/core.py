"""`jax._src.core`."""

from polyad.compat.arrays import ShapedArray
from polyad.core.trace import ROOT, context

__all__ = ["ShapedArray", "trace_state_clean"]


def trace_state_clean() -> bool:
    """Whether no transformation is under way."""
    return context.trace is ROOT
