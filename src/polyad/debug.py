"""debug"""

__all__: list[str] = []
