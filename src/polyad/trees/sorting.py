"""JAX rebuilds a dict with its keys sorted, where optree gives them their first order again."""

from __future__ import annotations

from typing import Any

from optree import PyTreeSpec

# optree has no public way to read that order. These are places in each node of a structure's pickled state.
_DATA, _FIRST_ORDER = 2, 7


def _sorted(node: tuple[Any, ...]) -> tuple[Any, ...]:
    data, order = node[_DATA], node[_FIRST_ORDER]
    keys = data if type(data) is list else data[1]  # A defaultdict has its factory first.
    if keys == list(order):
        return node
    return *node[:_FIRST_ORDER], type(order)(dict.fromkeys(keys)), *node[_FIRST_ORDER + 1 :]


def with_sorted_keys(structure: PyTreeSpec) -> PyTreeSpec:
    """An equal structure, which makes dicts whose keys are in the order of the leaves."""
    state: Any = structure.__getstate__()
    nodes, *rest = state
    changed = {k: new for k, node in enumerate(nodes) if node[_FIRST_ORDER] and (new := _sorted(node)) is not node}
    if not changed:
        return structure
    result = PyTreeSpec.__new__(PyTreeSpec)
    result.__setstate__((tuple(map(changed.get, range(len(nodes)), nodes)), *rest))  # type: ignore[attr-defined]
    return result
