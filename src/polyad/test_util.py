"""test_util"""

__all__: list[str] = []
