"""Libraries ask here to be left out of tracebacks. Polyad leaves out only its own frames."""

__all__ = ["include_frame", "register_exclusion"]


def register_exclusion(path: str) -> None:
    pass


def include_frame(frame: object) -> bool:
    return True
