"""The hypergeometric functions, as solutions of their differential equations."""
