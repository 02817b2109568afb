"""The pass from tensors to loops, and those from loops to loops."""
