"""Running programs on whatever XLA runs on, by way of StableHLO."""
