"""The primitives, a module per family. Each has all of its rules in one place."""
