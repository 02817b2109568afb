"""The words for a finding."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyad.control.derived import Derived
from polyad.core.primitive import Primitive
from polyad.core.values import NDArray
from polyad.diagnostics.source import Line
from polyad.nans.marks import Event, Kind, Marked, origin
from polyad.primitives.callbacks import Callback
from polyad.primitives.elementwise import Elementwise
from polyad.primitives.products import Contract
from polyad.primitives.reductions import Reduce
from polyad.primitives.support import interleaved

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_NAMES = {"contract": "matmul", "integer_pow": "power", "select": "where"}
_LIMIT = (
    "A zero slope met an infinite one, so the true derivative is a limit that the chain rule cannot find. Write the "
    "formula so that no slope is infinite there, or give it a rule with custom_jvp."
)
_ELUSIVE = (
    "Step by step on NumPy it does not appear, so it depends on rounding or on the order of a sum. Look for a value "
    "that nearly overflows, or that lies at the edge of a function's domain."
)


def finding(value: Marked, name: str) -> FloatingPointError:
    """The error for the first event that reached this value."""
    reached = np.unravel_index(value.marks.argmax(), value.marks.shape)
    event, index = origin(int(value.marks[reached]))
    place = _element(reached, name)
    if event.argument:
        lines = [f"a NaN reached {place}. It came in with {_element(index, f'the argument {event.argument}')}."]
    elif event.is_elusive:
        lines = [f"a NaN reached {place}. It was made by compiled code", *_where(event), _ELUSIVE]
    elif event.primitive is None:
        source = _element(index, "an array from outside") if event.kind is Kind.GIVEN else "a constant"
        lines = [f"a NaN reached {place}. It came in with {source}, and was first seen", *_where(event)]
    else:
        is_limit = event.line.phase != "forward" and event.primitive.name in ("mul", "div")
        lines = [
            f"a NaN reached {place}. It was made",
            *_where(event),
            f"  by {_operation(event.primitive, event.operands, event.shape, index)}"
            + f", at index {list(index)}" * bool(index),
            *[_LIMIT] * is_limit,
        ]
    return FloatingPointError("\n".join(lines))


def _element(index: Sequence[Any], name: str) -> str:
    if index:
        return f"index {list(map(int, index))} of {name}"
    return f"the {name}" if name.isidentifier() else name


def _quoted(line: Line) -> str:
    text = linecache.getline(line.file, line.number).strip()
    return f"{line}: {text}" if text else str(line)


def _where(event: Event) -> list[str]:
    line = event.line
    is_named = line.operation[:1].isalpha()  # A private name would tell the user nothing.
    operation = f" of {_NAMES.get(line.operation, line.operation)}" * is_named
    lines = [f"  in the {line.phase} pass{operation}, at {_quoted(line.forward)}"]
    if line[:2] != line.forward[:2]:
        lines.append(f"  in its rule, at {_quoted(line)}")
    return lines + [f"  in iteration {number} of the loop at {loop.forward}" for loop, number in event.trips]


def _operation(primitive: Primitive, operands: Sequence[NDArray], shape: Sequence[int], index: Sequence[int]) -> str:
    """The operation that gave one element, with the numbers that went into it."""
    name, whole = _NAMES.get(primitive.name, primitive.name), slice(None)
    match primitive:
        case Elementwise():
            operands = [np.broadcast_to(x, shape)[tuple(index)] for x in operands]
        case Reduce(combine, axes):
            name = {"add": "sum", "mul": "prod"}.get(combine, combine)
            operands = [operands[0][interleaved(list[Any](index), axes, [whole] * len(axes))]]
        case Contract(left, right, result):
            known = dict(zip(result, index, strict=True))
            pairs = zip(operands, (left, right), strict=True)
            operands = [x[tuple(known.get(label, whole) for label in labels)] for x, labels in pairs]
        case Derived():
            operands = [x[tuple(index[: operands[0].ndim - 2])] for x in operands]
        case Callback():
            name = f"{primitive.subject} "
    shown = list(map(_numbers, operands))
    return f" {_SIGNS[name]} ".join(shown) if name in _SIGNS else f"{name}({', '.join(shown)})"


def _numbers(x: NDArray) -> str:
    if not x.ndim:
        return str(x)
    text = np.array2string(x, sys.maxsize, threshold=9, edgeitems=2, formatter={"all": str}, separator=", ")
    infinite = np.count_nonzero(np.isinf(x)) if "..." in text else 0
    return " ".join(text.split()) + f" with {infinite} infinite" * bool(infinite)
