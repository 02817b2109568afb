"""Primitives that hold programs. Their rules transform those programs, and bind a primitive of the same kind."""
