"""feeds"""

__all__: list[str] = []
