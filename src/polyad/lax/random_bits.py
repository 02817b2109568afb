"""random_bits"""

__all__: list[str] = []
