"""Registered classes, `flatten_util` and `dtypes`, against JAX's."""

import dataclasses
import functools

import jax
import jax.flatten_util
import numpy as np
import pytest

import polyad as pa
from polyad import dtypes, flatten_util, tree_util, typing


def nodes(util):
    """An instance of a new class for each way to register one."""

    @dataclasses.dataclass
    class Pair:
        a: object
        b: object
        label: str = pa.tree.static(default="pair")

        def tree_flatten(self):
            return (self.a, self.b), self.label

        def tree_flatten_with_keys(self):
            return iter([(util.GetAttrKey("a"), self.a), ("second", self.b)]), self.label

        @classmethod
        def tree_unflatten(cls, label, children):
            return cls(*children, label)

    ways = [
        util.register_pytree_node_class,
        util.register_pytree_with_keys_class,
        util.register_dataclass,
        lambda cls: util.register_dataclass(cls, ["b"], ["a", "label"]),
    ]
    found = [register(type("Pair", (Pair,), {}))(1.0, [2.0, None]) for register in ways]
    label = util.register_static(type("Label", (str,), {}))("static")
    return {"nodes": found, "label": label, "partial": util.Partial(functools.partial(max, 9.0), 3.0, key=None)}


OURS, THEIRS = nodes(tree_util), nodes(jax.tree_util)


@pytest.mark.parametrize(
    "use",
    [
        lambda u, x: [(u.keystr(p), u.keystr(p, simple=True, separator="/"), y) for p, y in u.tree_leaves_with_path(x)],
        lambda u, x: [u.keystr(p) for p, _ in u.tree_leaves_with_path(x, lambda p, _: len(p) == 3, True)],
        lambda u, x: repr(u.tree_map(lambda y: -y, x)["nodes"]),
        lambda u, x: [part.num_leaves for part in u.treedef_children(u.tree_structure(x))],
        lambda u, x: [u.treedef_is_leaf(u.tree_structure(y)) for y in (x, 1, None, [], x["label"])],
        lambda u, x: u.treedef_tuple([u.tree_structure(x)] * 2) == u.tree_structure((x, x)),
        lambda u, x: [u.is_tree_node(t) for t in (type(x["label"]), dict, str)],
        lambda u, x: [u.all_leaves([1, "a"]), u.all_leaves([1, x])],
        lambda u, x: [(list(c), rest) for c, rest in map(u.flatten_one_level, [*x["nodes"][:2], {"b": 1, "a": 2}])],
        lambda u, x: [(str(key), y) for key, y in u.flatten_one_level_with_keys(x["nodes"][2])[0]],
    ],
)
def test_agrees_with_jax(use):
    assert use(tree_util, OURS) == use(jax.tree_util, THEIRS)


def test_registered_classes_pass_through_transformations():
    loss = lambda x: sum(node.b[0] ** 2 for node in x["nodes"]) + len(x["label"])
    gradient = pa.jit(pa.grad(loss))(OURS)
    assert [(type(node), node.b[0], node.label) for node in gradient["nodes"]] == [
        (type(node), 4.0, "pair") for node in OURS["nodes"]
    ]
    assert pa.jit(lambda f, x: f(x))(tree_util.Partial(pa.numpy.subtract, 5.0), 2.0) == 3.0


def test_a_dataclass_must_account_for_its_fields():
    with pytest.raises(ValueError, match="each of"):
        tree_util.register_dataclass(dataclasses.make_dataclass("Pair", ["a", "b"]), ["a"], [])


@pytest.mark.parametrize("tree", [(), {"b": np.ones((2, 3)), "a": 2.0}, [np.int32([1, 2]), np.float32(3), np.ones(0)]])
def test_ravel_pytree(tree):
    vector, unravel = flatten_util.ravel_pytree(tree)
    expected, theirs = jax.flatten_util.ravel_pytree(tree)
    ours = [vector, *pa.tree.leaves(unravel(2 * vector))]
    for x, y in zip(ours, [expected, *jax.tree.leaves(theirs(2 * expected))], strict=True):
        np.testing.assert_array_equal(np.asarray(x), np.asarray(y), strict=True)
    assert hash(unravel) == hash(flatten_util.ravel_pytree(tree)[1])
    with pytest.raises(pa.ShapeError, match="vector like"):
        unravel(np.ones(99))


def test_ravel_pytree_traces_once():
    def reverse(*parts):
        vector, unravel = flatten_util.ravel_pytree(parts)
        return unravel(vector[::-1])

    compiled = pa.jit(reverse, shapes=("(m, 2)", "(n,)"))
    for m, n in (2, 3), (4, 1):
        first, second = compiled(np.arange(2.0 * m).reshape(m, 2), np.arange(n) + 2.0 * m)
        assert first.ravel().tolist() + second.tolist() == list(range(2 * m + n))[::-1]
    assert compiled.stats().traces == 1


def test_dtypes():
    for name in "bool", "uint8", "bfloat16", "float64", "complex64":
        for question in "canonicalize_dtype", "itemsize_bits":
            assert getattr(dtypes, question)(name) == getattr(jax.dtypes, question)(jax.numpy.dtype(name))
        assert dtypes.scalar_type_of(pa.numpy.ones(1, name)) is jax.dtypes.scalar_type_of(jax.numpy.ones(1, name))
    assert isinstance(1.0, typing.ArrayLike) and not isinstance([1.0], typing.ArrayLike)
