"""slicing"""

__all__: list[str] = []
