"""`debug_nans`: an interpreter that knows, for each element, where its NaN came from."""
