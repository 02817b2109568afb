"""Factorisations and solves, over any leading batch axes. Some hold a formula, which is why they are here."""
