"""Higher-order primitives. Their rules transform the programs that they hold, and bind one of the same kind."""
