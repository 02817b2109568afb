"""general_reduce"""

__all__: list[str] = []
