"""The primitives as users call them, with the signatures of `jax.lax`."""

from polyad.lax.control import cond, fori_loop, map, scan, switch, while_loop

__all__ = ["cond", "fori_loop", "map", "scan", "switch", "while_loop"]
