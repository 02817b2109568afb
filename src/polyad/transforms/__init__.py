"""The transformations, a module each. They work on flat lists of values, and on programs."""
