"""`jax.ad_checkpoint`."""

from polyad import checkpoint_policies
from polyad.api.checkpointing import checkpoint, checkpoint_name, remat

__all__ = ["checkpoint", "checkpoint_name", "checkpoint_policies", "remat"]
