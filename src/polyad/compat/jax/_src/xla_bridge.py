"""`jax._src.xla_bridge`."""

__all__ = ["_backends"]

# XLA's clients that have started, after which a program may not change `XLA_FLAGS`. Polyad's CPU needs none.
_backends: dict[str, object] = {}
