"""bits"""

__all__: list[str] = []
