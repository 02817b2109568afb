"""A derivative is an object like its argument, and must not keep the argument's numbers where they read as slopes."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable
from typing import Any

from polyad.core.size import Size
from polyad.trees import containers
from polyad.trees.instances import is_instance
from polyad.trees.outlines import PARAMETERS, Fixed, Opener, Outline, filled, places
from polyad.trees.reach import holds_floats
from polyad.trees.stand_ins import NoSlope


def _with_fixed(tree: Any, change: Callable[[str, Any], Any]) -> Any:
    """The tree with `change(name, value)` for each value of an object that is not data."""
    leaves, structure = containers(tree, view=PARAMETERS)
    if not any(map(is_instance, leaves)):
        return tree

    def changed(x: Any) -> Any:
        opener = Opener(PARAMETERS, True)
        outline = opener.outline(x)
        fixed = ((path, part) for path, part in places(outline, type(x).__name__) if type(part) is Fixed)
        instead = {id(part): new for path, part in fixed if (new := change(path, part.value)) is not part.value}
        return filled(outline, opener.data, instead) if instead else x

    return structure.unflatten(changed(x) if is_instance(x) else x for x in leaves)


def _unless_number(name: str, x: Any) -> Any:
    cls = type(x)
    if cls in (bool, str, NoSlope) or issubclass(cls, enum.Enum):
        return x
    if issubclass(cls, numbers.Integral | Size):
        why = f"is the int {x}. To differentiate it, write {x}.0 or annotate the field as a float"
    elif issubclass(cls, numbers.Number):
        why = f"is the constant {x!r}. To differentiate it, make it an array"
    elif holds_floats(x):
        why = f"is a {cls.__name__}, which is not opened. To differentiate its numbers, keep them in an array"
    else:
        return x
    return NoSlope(x, f"{name} has no slope, since in the argument it {why}. To update an object, use objects.map.")


def only_slopes(derivative: Any) -> Any:
    return _with_fixed(derivative, _unless_number)


def _lacks_a_slope(part: Outline) -> bool:
    if type(part) is Fixed:
        return type(part.value) is NoSlope
    return any(map(_lacks_a_slope, getattr(part, "children", ())))


def is_derivative(tree: Any) -> bool:
    """Whether something in it has no slope."""
    objects = filter(is_instance, containers(tree, view=PARAMETERS)[0])
    return any(_lacks_a_slope(Opener(PARAMETERS, True).outline(x)) for x in objects)


def with_numbers_back(tree: Any) -> Any:
    return _with_fixed(tree, lambda _, x: x._original if type(x) is NoSlope else x)
