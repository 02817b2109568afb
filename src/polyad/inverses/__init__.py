"""Running programs backwards."""
