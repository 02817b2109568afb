"""`jax.random`."""

from __future__ import annotations

from typing import Any

from polyad import random
from polyad.compat.settings import config

__all__ = ["PRNGKey"]


def PRNGKey(seed: Any, **options: Any) -> Any:
    """The two words of a key, or with `jax_enable_custom_prng`, a typed key."""
    return (random.key if config.jax_enable_custom_prng else random.PRNGKey)(seed, **options)
