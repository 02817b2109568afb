"""Primitives whose derivatives are given, and not derived from their bodies."""
