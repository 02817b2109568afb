"""Libraries import this, and ask it for what only XLA needs."""
