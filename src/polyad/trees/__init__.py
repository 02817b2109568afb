"""Trees of arrays: the nested containers and objects that transformations take and give.

Containers are optree's business. An object is a leaf to optree, and is then opened into a node of its own, whose
children are its data and whose outline holds the rest.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import optree

from polyad.core.array import Array, borrow
from polyad.core.trace import Tracer
from polyad.core.values import Value, owned
from polyad.limits import too_deep
from polyad.settings import config
from polyad.threads import cached_property
from polyad.trees.arrangement import orders
from polyad.trees.instances import Slot, adopted, fields_of, is_instance, is_scipy_matrix
from polyad.trees.outlines import ARRAYS as ARRAYS
from polyad.trees.outlines import PARAMETERS as PARAMETERS
from polyad.trees.outlines import CannotOpen, Fixed, Opener, Outline, filled, places
from polyad.trees.paths import leaf_names as leaf_names
from polyad.trees.sorting import with_sorted_keys
from polyad.trees.wrappers import as_holder

Structure: TypeAlias = optree.PyTreeSpec
T = TypeVar("T")
IsLeaf: TypeAlias = Callable[[Any], bool] | None


@dataclass(frozen=True)
class _Object:
    """An opened object, as optree holds it."""

    outline: Outline

    @cached_property
    def paths(self) -> dict[int, str]:
        return {part: path for path, part in reversed(list(places(self.outline))) if isinstance(part, int)}

    def __repr__(self) -> str:
        shown = (f"{path}={'*' if isinstance(x, int) else repr(x.value)}" for path, x in places(self.outline))
        return f"{getattr(self.outline, 'cls', object).__name__}({', '.join(shown)})"


@dataclass
class _Opened:
    kept: _Object
    data: list[Any]


class _Field(optree.PyTreeEntry):
    def codify(self, node: str = "") -> str:
        kept, position = self.entry
        return f"{node}{kept.paths[position]}"


for _view in ARRAYS, PARAMETERS:
    optree.register_pytree_node(
        _Opened,  # type: ignore[arg-type]
        lambda node: ([0] * len(node.data), node.kept, [(node.kept, k) for k in range(len(node.data))]),  # type: ignore[attr-defined]
        lambda kept, data: filled(kept.outline, list(data)),  # type: ignore[union-attr]
        path_entry_type=_Field,
        namespace=_view,
    )


@dataclass
class _Wrapped:
    """An array of keys is a leaf among parameters. A derivative opens it, and treats what is inside as any integer."""

    array: Array


class _Inside(optree.PyTreeEntry):
    def codify(self, node: str = "") -> str:
        return node


def _is_wrapped(leaf: Any) -> bool:
    return isinstance(leaf, Array) and type(leaf) is not Array


def _unwrapped(leaf: Any) -> Any:
    return containers(leaf)[0][0] if _is_wrapped(leaf) else leaf


optree.register_pytree_node(
    _Wrapped,  # type: ignore[arg-type]
    lambda node: ([0], containers(node.array)[1]),  # type: ignore[attr-defined]
    lambda structure, inside: structure.unflatten(inside),  # type: ignore[union-attr]
    path_entry_type=_Inside,
    namespace=PARAMETERS,
)


def containers(tree: Any, is_leaf: IsLeaf = None, view: str = ARRAYS) -> tuple[list[Any], Structure]:
    """Flatten as JAX does, where an object of a class that is not registered is a leaf."""
    try:
        leaves, structure = optree.tree_flatten(tree, is_leaf, namespace=view)
    except RecursionError:
        raise too_deep("containers", optree.MAX_RECURSION_DEPTH, "Does one contain itself?") from None
    return leaves, with_sorted_keys(structure) if config.follows_jax else structure


def _with_matrices(tree: Any, is_leaf: IsLeaf = None, view: str = ARRAYS) -> tuple[list[Any], Structure]:
    """`containers`, which also opens SciPy's sparse matrices. One that is a field of an object stays a constant."""
    outer, structure = containers(tree, is_leaf, view)
    if not any(map(is_scipy_matrix, outer)):
        return outer, structure
    found = [containers(x if is_leaf and is_leaf(x) else adopted(x, view), is_leaf, view) for x in outer]
    parts = (part for _, part in found)
    return [x for leaves, _ in found for x in leaves], structure.transform(None, lambda _: next(parts))


def flatten(
    tree: Any, is_leaf: IsLeaf = None, view: str = ARRAYS, tied: bool = False, root: str = "tree"
) -> tuple[list[Any], Structure]:
    """Flatten containers and objects. If `tied`, what one object reaches twice is one leaf."""
    outer, structure = _with_matrices(tree, is_leaf, view)
    if not any(map(is_instance, outer)):
        return outer, structure
    leaves, parts = [], list[Structure]()
    for x in outer:
        if not is_instance(x) or (is_leaf and is_leaf(x)):
            leaves.append(x)
            parts.append(optree.treespec_leaf(namespace=view))
            continue
        opener = Opener(view, tied)
        try:
            node = _Opened(_Object(opener.outline(x)), opener.data)
        except CannotOpen as error:
            error.path = leaf_names(structure, root)[len(parts)] + error.path
            raise
        leaves += opener.data
        parts.append(containers(node, view=view)[1])
    remaining = iter(parts)
    return leaves, structure.transform(None, lambda _: next(remaining))


def map_leaves(function: Callable[[Any], Any], tree: Any, view: str = ARRAYS, root: str = "tree") -> Any:
    """It opens objects, and keeps their ties."""
    leaves, structure = flatten(tree, view=view, tied=True, root=root)
    return structure.unflatten(map(function, leaves))


def holds_no_tracer(x: Any) -> bool:
    """An `is_leaf` for what only passes through: an object stays itself, unless arrays in it must be replaced."""
    if is_scipy_matrix(x):
        return True
    try:
        data = flatten(x)[0] if is_instance(x) else None
    except CannotOpen:
        return True
    return data is not None and not any(isinstance(a, Array) and isinstance(a._value, Tracer) for a in data)


_MATRIX = Fixed("a sparse matrix of SciPy's")


def reader(tree: Any) -> Callable[[Any], list[Any]]:
    """A quick way to the tied leaves of trees like this one. It raises `ValueError` for any other."""
    outer, structure = containers(tree)
    openers = [Opener(ARRAYS, True) for _ in outer]
    outlines = [opener.outline(x) if is_instance(x) else None for x, opener in zip(outer, openers, strict=True)]
    outlines = [_MATRIX if is_scipy_matrix(x) else outline for x, outline in zip(outer, outlines, strict=True)]
    routes = [opener.routes for opener in openers]

    def read(other: Any) -> list[Any]:
        leaves = []
        for x, outline, earlier in zip(structure.flatten_up_to(other), outlines, routes, strict=True):
            if outline is None:
                leaves.append(x)
                continue
            if outline is _MATRIX:
                if not is_scipy_matrix(x):
                    raise ValueError("a matrix has changed")
                leaves += containers(adopted(x, ARRAYS))[0]
                continue
            opener = Opener(ARRAYS, True, earlier)
            if opener.outline(x) != outline:
                raise ValueError("an object has changed")
            leaves += opener.data
        return leaves

    return read if any(outline is not None for outline in outlines) else structure.flatten_up_to


def register(cls: Any, view: str, fields: Sequence[str], kept: Callable[[Any], Any], make: Callable[..., Any]) -> None:
    """Let one view open a class. `make` rebuilds an instance from what was `kept` of it and from its `fields`."""
    optree.register_pytree_node(
        cls,
        lambda instance: ([getattr(instance, name) for name in fields], kept(instance), fields),
        lambda rest, children: make(rest, *children),
        path_entry_type=optree.GetAttrEntry,
        namespace=view,
    )


def view_of(structure: Structure) -> str:
    return structure.namespace or ARRAYS


def converted(leaf: Any, convert: Callable[[Any], T], name: Callable[[], str]) -> T:
    try:
        return convert(leaf)
    except TypeError as error:
        raise TypeError(f"{name()}: {error}") from None


def convert_leaves(
    tree: Any, root: str, convert: Callable[[Any], Any], view: str = ARRAYS, is_leaf: IsLeaf = None, tied: bool = False
) -> tuple[list[Any], Structure]:
    """Flatten and convert. If a leaf is no array, the error says which."""
    leaves, structure = flatten(tree, is_leaf, view, tied, root)
    if view == PARAMETERS and any(map(_is_wrapped, leaves)):
        parts = iter([containers(_Wrapped(x) if _is_wrapped(x) else 0, view=view)[1] for x in leaves])
        leaves, structure = list(map(_unwrapped, leaves)), structure.transform(None, lambda _: next(parts))
    name = lambda: leaf_names(structure, root)[len(found)]
    found: list[Any] = []
    for leaf in leaves:
        found.append(converted(leaf, convert, name))
    return found, structure


_ONE_ARRAY = optree.treespec_leaf()


def to_values(tree: Any, root: str, view: str = ARRAYS, tied: bool = False) -> tuple[list[Value], Structure]:
    if type(tree) is Array:
        return [tree._value], _ONE_ARRAY
    return convert_leaves(tree, root, lambda leaf: owned(borrow(leaf)), view, tied=tied)


def from_values(structure: Structure, values: Iterable[Value]) -> Any:
    return structure.unflatten(map(Array, values))


def template_of(structure: Structure) -> Any:
    return structure.unflatten(map(Slot, range(structure.num_leaves)))


def _parts(x: Any) -> dict[str, Any] | None:
    return dict(fields_of(x)) if is_instance(x) else holder[1] if (holder := as_holder(x)) else None


def side_by_side(outer: Any, other: Any, view: str, none_is_leaf: bool = False) -> Iterator[tuple[Any, Any]]:
    """Each leaf of `outer`, with whatever is at its place in `other`. Raises `ValueError` if that is not there."""
    seen: set[tuple[int, int]] = set()  # A method leads back to its object.

    def walk(outer: Any, other: Any, is_leaf: IsLeaf) -> Iterator[tuple[Any, Any]]:
        entries, structure = optree.tree_flatten(outer, is_leaf, none_is_leaf=none_is_leaf, namespace=view)
        for entry, part in zip(entries, structure.flatten_up_to(other), strict=True):
            if is_instance(entry) and type(entry) is not type(part):
                raise ValueError(f"expected a {type(entry).__name__}, but got {part!r}")
            if (ours := _parts(entry)) is None or (theirs := _parts(part)) is None:
                yield entry, part
            elif (id(entry), id(part)) not in seen and (is_instance(entry) or ours.keys() == theirs.keys()):
                seen.add((id(entry), id(part)))
                yield from walk(ours, theirs, lambda x: isinstance(x, functools.partial))

    return walk(outer, other, None)


def leaves_like(structure: Structure, tree: Any, name: str, other: str) -> list[Any]:
    """What `tree` has in the places of the leaves of `other`. Its own ties and fixed values do not matter."""
    view, found = view_of(structure), dict[int, Any]()
    leaves, closed = containers(tree, view=view)
    if any(map(is_scipy_matrix, leaves)):
        leaves, closed = containers(tree := closed.unflatten(adopted(x, view) for x in leaves), view=view)
    if closed == structure:
        return leaves
    try:
        opened = (map(_unwrapped, pair) for pair in side_by_side(template_of(structure), tree, view))
        pairs = [(x.position, y) for x, y in opened if type(x) is Slot]
        if not optree.all_leaves([leaf for _, leaf in pairs], namespace=view):
            raise ValueError
        if len({position for position, _ in pairs}) < structure.num_leaves:
            raise ValueError
    except ValueError:
        theirs = flatten(tree, view=view, root=name)[1]
        raise TypeError(f"{name} must have the structure of {other}, {structure}, but has {theirs}") from None
    for position, leaf in pairs:
        if (first := found.setdefault(position, leaf)) is not leaf and _differ(first, leaf):
            tied = leaf_names(structure, other)[position]
            raise ValueError(f"{tied} is one array in several places, but {name} has different values in those")
    return [found[position] for position in range(structure.num_leaves)]


def _differ(a: Any, b: Any) -> bool:
    data = [getattr(borrow(x), "data", None) for x in (a, b)]
    return all(x is not None for x in data) and data[0].tobytes() != data[1].tobytes()  # type: ignore[union-attr]


def _reads_spec(entry: Any, cls: type | None) -> bool:
    """The spec of a sparse matrix is of its shape, which none of its arrays has."""
    return isinstance(entry, str) and hasattr(cls, "_specs_of_leaves")


def spread(prefix: Any, structure: Structure, what: str) -> list[Any]:
    """One entry of `prefix` for each leaf of `structure`. An entry stands for its whole subtree."""
    view = view_of(structure)
    is_one = optree.tree_is_leaf(prefix, none_is_leaf=True, namespace=view) and not is_instance(prefix)
    if is_one and not _reads_spec(prefix, structure.type):
        return [prefix] * structure.num_leaves
    try:
        pairs = list(side_by_side(prefix, template_of(structure), view, none_is_leaf=True))
    except ValueError:
        raise ValueError(f"{what} is {prefix!r}, which does not fit the structure {structure}") from None
    # What a method leads to has the method's entry only if it has none of its own.
    entries = {k: entry for methods in (True, False) for entry, part in pairs for k in _slots(part, view, methods)}
    for entry, part in pairs:
        if _reads_spec(entry, type(part)):
            positions = list(_slots(part, view, False))
            name = re.sub(r"\D+", "_", f"{what} {positions[0]}")
            entries.update(zip(positions, part._specs_of_leaves(entry, f"entries{name}"), strict=True))
    if len(entries) < structure.num_leaves:
        raise ValueError(f"{what} is {prefix!r}, which does not fit the structure {structure}")
    return [entries[position] for position in range(structure.num_leaves)]


def _slots(template: Any, view: str, methods: bool) -> Iterator[int]:
    remaining, seen = [template], set[int]()
    while remaining:
        for x in containers(remaining.pop(), view=view)[0]:
            if type(x) is Slot:
                yield x.position
            elif id(x) not in seen and (methods or not callable(x) or is_instance(x)):
                seen.add(id(x))
                remaining.append(_parts(x))


def order_in(found: Structure, wanted: Structure) -> list[int] | None:
    """Where each leaf of `wanted` is in `found`, if they differ only in the order in which objects got their fields."""
    if found == wanted:
        return list(range(wanted.num_leaves))
    outer = [containers(template_of(structure), view=view_of(wanted))[1] for structure in (found, wanted)]
    if outer[0] != outer[1] or changed_field(found, wanted, "") or changed_field(wanted, found, ""):
        return None
    try:
        slots = leaves_like(wanted, template_of(found), "", "")
    except TypeError:
        return None
    return [slot.position for slot in slots] if all(type(slot) is Slot for slot in slots) else None


def sketch(structure: Structure) -> str:
    """A structure for a message, with a star for each array."""
    if structure.is_leaf():
        return "one array"
    return re.sub(r"^PyTreeSpec\((.*?)(, NoneIsLeaf)?(, namespace=.*)?\)$", r"\1", str(structure), flags=re.DOTALL)


def changed_field(before: Structure, after: Structure, root: str) -> str | None:
    """Words for the first fixed value in an object that differs, if there is one."""

    def fixed(structure: Structure) -> dict[str, Fixed]:
        outer, closed = containers(template_of(structure), view=view_of(structure))
        objects = ((name, x) for name, x in zip(leaf_names(closed, root), outer, strict=True) if is_instance(x))
        found = (pair for name, x in objects for pair in places(Opener(ARRAYS, False).outline(x), name))
        # A gradient may take the place of an object like its argument.
        return {path: part.original() for path, part in found if isinstance(part, Fixed)}

    old, new = fixed(before), fixed(after)
    for path in (path for path in old if old[path] != new.get(path)):
        now = repr(new[path].value) if path in new else "data"
        return f"{path} is {old[path].value!r} and then {now}. Only arrays and floats may differ, so make it an array."
    return None


class FlatFunction:
    """A function of trees as a function of values. Once called, it knows the structure of its result."""

    result: Structure
    given: list[Array]  # The function's handles on its arguments,
    received: Any  # and the containers that it got them in.

    def __init__(self, function: Callable[..., Any], arguments: Structure, tied: bool = True) -> None:
        self.function, self.arguments, self.tied = function, arguments, tied
        self.results: dict[tuple[Any, ...], Structure] = {}  # By the orders that its dicts have had.

    def __call__(self, *values: Value) -> list[Value]:
        self.given = list(map(Array, values))
        self.received = self.arguments.unflatten(self.given)
        result = self.function(*self.received)
        results, self.result = to_values(result, "result", tied=self.tied)
        self.results[orders(result, ARRAYS)] = self.result
        return results
