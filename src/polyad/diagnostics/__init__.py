"""Telling users where things happened, in terms of their own code."""
