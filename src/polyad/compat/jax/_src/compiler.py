"""`jax._src.compiler`."""

from polyad.backends.devices import Device

__all__ = ["backend_compile_and_load"]


def backend_compile_and_load(backend: Device) -> None:
    """`jit` calls this before it compiles. chex replaces it, to forbid some platforms."""
