"""The few of JAX's private names that libraries use."""
