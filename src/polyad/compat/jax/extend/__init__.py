"""`jax.extend`, which has nothing in common with `polyad.extend`."""
