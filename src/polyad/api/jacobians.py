"""jacobians"""

__all__: list[str] = []
