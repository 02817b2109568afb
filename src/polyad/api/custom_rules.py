"""custom_rules"""

__all__: list[str] = []
