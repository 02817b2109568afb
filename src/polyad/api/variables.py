"""The variables that a derivative rule closes over, as they were at the call.

A rule runs when a derivative needs it, and by then a Python loop may have moved on to its next `k`. So the old values
are put back while it runs.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

from polyad.diagnostics.source import is_ours
from polyad.trees.wrappers import contents_of

_UNBOUND = object()


def _fill(cell: types.CellType, value: Any) -> None:
    if value is _UNBOUND:
        del cell.cell_contents
    else:
        cell.cell_contents = value


@functools.lru_cache(1 << 10)
def _assigned_by(code: types.CodeType) -> frozenset[str]:
    inner = (_assigned_by(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset(i.argval for i in dis.get_instructions(code) if i.opname == "STORE_DEREF").union(*inner)


class Variables:
    """Those of some functions, and of the functions that they close over. What any of them assigns to is left out."""

    def __init__(self, *functions: Any) -> None:
        found, assigned, seen, remaining = dict[int, tuple[types.CellType, Any]](), set[int](), set[int](), [*functions]
        for x in remaining:
            if id(x) in seen or not (callable(x) or type(x) is tuple) or isinstance(x, type):
                continue
            seen.add(id(x))
            if type(x) is types.FunctionType:
                for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
                    remaining.append(value := contents_of(cell, _UNBOUND))
                    if name in _assigned_by(x.__code__):
                        assigned.add(id(cell))
                    elif value is not _UNBOUND and not is_ours(x.__code__):
                        found[id(cell)] = cell, value
            elif type(x) is tuple:
                remaining += x if x and callable(x[0]) else ()
            elif isinstance(x, functools.partial):
                remaining += x.func, *x.args
            else:  # A transformed function, which may have rules of its own.
                remaining += map(getattr(x, "__dict__", {}).get, ("__wrapped__", "_jvp", "_vjp"))
        self._cells = [entry for key, entry in found.items() if key not in assigned]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        changed = [(cell, then, now) for cell, then in self._cells if (now := contents_of(cell, _UNBOUND)) is not then]
        for cell, then, _ in changed:
            _fill(cell, then)
        try:
            yield
        finally:
            for cell, _, now in changed:
                _fill(cell, now)
