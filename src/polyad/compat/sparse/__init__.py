"""JAX's sparse arrays, on those of `polyad.sparse`."""
