"""The tables in which a `Primitive` keeps its rules."""
