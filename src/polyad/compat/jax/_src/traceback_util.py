"""Libraries ask here to be left out of tracebacks. Polyad leaves out only its own frames."""

from typing import Any

__all__ = ["_exclude_paths", "api_boundary", "include_frame", "register_exclusion"]

_exclude_paths: list[str] = []


def api_boundary(fun: Any, **_: Any) -> Any:
    return fun


def register_exclusion(path: str) -> None:
    pass


def include_frame(frame: object) -> bool:
    return True
