"""tree"""

__all__: list[str] = []
