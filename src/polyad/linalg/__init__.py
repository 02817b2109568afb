"""Factorisations and solves, over any leading batch axes."""
