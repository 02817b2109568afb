"""Passes from tensors to tensors."""
