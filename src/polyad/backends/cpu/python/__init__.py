"""All that knows CPython: the way into compiled code, and the ways back."""
