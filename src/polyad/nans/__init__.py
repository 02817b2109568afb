"""`debug_nans`: code runs as usual, and an interpreter finds out afterwards where a NaN came from."""
