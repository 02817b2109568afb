"""`polyad.tree` against `jax.tree`."""

import collections
import operator

import jax
import pytest

import polyad as pa

Point = collections.namedtuple("Point", "x y")
UNREGISTERED = object()

TREES = [
    1,
    None,
    [],
    (1, [2, None], {"b": 3, "a": (4, 5)}),
    Point(1, {2: 3, 1: Point(4, ())}),
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(list, b=1, a=[2]),
    ["text", {1, 2}, UNREGISTERED],
]


def _is_tuple(x):
    return isinstance(x, tuple)


def _spelled(pairs):
    return [("".join(map(str, path)), leaf) for path, leaf in pairs]


USES = {
    "leaves": lambda t, x: (t.leaves(x), t.leaves(x, _is_tuple), t.leaves(x, lambda leaf: leaf is None)),
    "flatten": lambda t, x: (t.flatten(x)[0], t.flatten(x)[1] == t.structure(x)),
    "structure": lambda t, x: (t.structure(x).num_leaves, t.structure(x) == t.structure([x])),
    "unflatten": lambda t, x: t.unflatten(t.structure(x), range(len(t.leaves(x)))),
    "map": lambda t, x: (t.map(str, x, is_leaf=_is_tuple), t.map(operator.eq, x, t.map(lambda a: [a], x))),
    "reduce": lambda t, x: (t.reduce(lambda a, b: (a, b), x, 0), t.reduce(lambda a, b: (a, b), [0, x])),
    "reduce_associative": lambda t, x: t.reduce_associative(operator.add, t.map(str, x), identity=""),
    "static": lambda t, x: dict(t.static(default=0, metadata={"unit": "m"}).metadata),
    "all": lambda t, x: (t.all(x), t.all([x, 0])),
    "transpose": lambda t, x: t.transpose(t.structure({"p": 0, "q": 0}), None, {"p": x, "q": x}),
    "broadcast": lambda t, x: t.broadcast((7, 8), (x, [x])),
    "flatten_with_path": lambda t, x: _spelled(t.flatten_with_path(x)[0]),
    "leaves_with_path": lambda t, x: _spelled(t.leaves_with_path(x, _is_tuple)),
    "map_with_path": lambda t, x: t.map_with_path(lambda path, a, b: _spelled([(path, (a, b))]), x, x),
}


@pytest.mark.parametrize("name", pa.tree.__all__)
def test_agrees_with_jax(name):
    for tree in TREES:
        found, expected = (USES[name](module, tree) for module in (pa.tree, jax.tree))
        assert found == expected
        assert jax.tree.structure(found) == jax.tree.structure(expected)


@pytest.mark.parametrize("other", [[1], (1, 2), {"a": 1, "b": 2}, None])
def test_map_refuses_another_structure(other):
    with pytest.raises(ValueError, match=r"(?i)mismatch|expected"):
        pa.tree.map(operator.add, [1, 2], other)


def test_unflatten_counts_the_leaves():
    with pytest.raises(ValueError, match="leaves"):
        pa.tree.unflatten(pa.tree.structure([1, 2]), [1])
