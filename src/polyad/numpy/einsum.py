"""`einsum`, as a sequence of products of two arrays."""

from __future__ import annotations

import functools
import operator
import re
import string
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from polyad.core import dtypes
from polyad.core.array import Array, ShapeDtypeStruct, as_value
from polyad.core.types import same_size
from polyad.core.values import Value
from polyad.diagnostics.tracebacks import boundary
from polyad.numpy.arguments import dims, refuse, times
from polyad.numpy.matrices import diagonal_of
from polyad.numpy.products import factors
from polyad.primitives.combiners import at_least_single
from polyad.primitives.elementwise import convert
from polyad.primitives.products import Contract, Labels
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.support import without
from polyad.primitives.views import reshape, transpose
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, estimate

# A letter's label is its position here. The axes under an ellipsis get the next labels, last axis first.
_LETTERS = string.digits + string.ascii_uppercase + string.ascii_lowercase
_NUMBERED = _LETTERS[10:]
_TERM = re.compile(r"([0-9a-zA-Z]*)(\.\.\.)?([0-9a-zA-Z]*)")


class Term(NamedTuple):
    value: Value
    labels: Labels


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(label is ... or 0 <= operator.index(label) < len(_NUMBERED) for label in sublist):
        raise ValueError(f"einsum: a label is an integer from 0 to 51 or an ellipsis, but got {sublist}")
    return "".join("..." if label is ... else _NUMBERED[label] for label in sublist)


def _read_term(term: str, rank: int | None, hidden: int = 0) -> Labels:
    """The labels of an operand with `rank` axes, or of a result whose ellipsis hides so many."""
    if not (match := _TERM.fullmatch(term)):
        raise ValueError(f"einsum: {term!r} is not letters and digits with at most one ellipsis")
    before, dots, after = match.groups()
    if rank is not None:
        hidden = rank - len(before + after)
        if hidden < 0 or (hidden and not dots):
            raise ShapeError(f"einsum: the subscripts {term!r} do not fit an operand with {rank} axes")
    middle = range(len(_LETTERS), len(_LETTERS) + hidden)[::-1] if dots else ()
    return (*map(_LETTERS.index, before), *middle, *map(_LETTERS.index, after))


@functools.lru_cache(1 << 8)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(ranks):
        raise ValueError(f"einsum: {subscripts!r} names {len(terms)} operands, but got {len(ranks)}")
    inputs = tuple(map(_read_term, terms, ranks))
    used = [label for labels in inputs for label in labels]
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _read_term(right, None, len({label for label in used if label >= len(_LETTERS)}))
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise ValueError(f"einsum: the result in {subscripts!r} repeats a label, or has one that no operand has")
    return inputs, output


def _sizes(subscripts: str, terms: Sequence[Term]) -> dict[int, Dim]:
    """The size of each label. A size of 1 broadcasts between operands, but not along a diagonal."""
    sizes: dict[int, Dim] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
            if not (size == 1 or same_size(size, known)) or not same_size(size, x.shape[labels.index(label)]):
                shapes = ", ".join(str(term.value.shape) for term in terms)
                name = _LETTERS[label] if label < len(_LETTERS) else "..."
                raise ShapeError(f"einsum: in {subscripts!r} with shapes {shapes}, the sizes of {name} differ")
    return sizes


def _simplified(term: Term, sizes: dict[int, Dim]) -> Term:
    """The term with each label once and at its full size."""
    x, labels = term
    for label in term.labels:
        while len(axes := [k for k, other in enumerate(labels) if other == label][:2]) == 2:
            x, labels = diagonal_of(x, 0, *axes), (*without(labels, axes), label)
    ones = [k for k, label in enumerate(labels) if x.shape[k] == 1 and sizes[label] != 1]
    return Term(reshape(x, without(x.shape, ones)), without(labels, ones))


def _summed(term: Term, needed: Container[int]) -> Term:
    axes = [k for k, label in enumerate(term.labels) if label not in needed]
    combine = "or" if term.value.dtype == dtypes.BOOL else "add"
    return Term(reduce_axes(combine, term.value, axes), without(term.labels, axes))


def _aligned(term: Term, labels: Labels) -> Value:
    """The value with an axis for each of `labels`, of size 1 where it had none."""
    sizes = dict(zip(term.labels, term.value.shape, strict=True))
    moved = transpose(term.value, [term.labels.index(label) for label in labels if label in sizes])
    return reshape(moved, tuple(sizes.get(label, 1) for label in labels))


def _multiplied(a: Term, b: Term, needed: Labels) -> Term:
    a, b = _summed(a, needed + b.labels), _summed(b, needed + a.labels)
    result = tuple(label for label in dict.fromkeys(needed) if label in a.labels + b.labels)
    if set(a.labels) <= set(result):
        return Term(times(_aligned(a, result), _aligned(b, result)), result)
    return Term(Contract(a.labels, b.labels, result)(a.value, b.value), result)


@functools.lru_cache(1 << 8)
def _cheap_path(inputs: tuple[Labels, ...], output: Labels, shapes: Any, strategy: Any) -> Sequence[Labels]:
    import opt_einsum

    *left, right = ("".join(map(opt_einsum.get_symbol, labels)) for labels in (*inputs, output))
    return list(opt_einsum.contract_path(f"{','.join(left)}->{right}", *shapes, shapes=True, optimize=strategy)[0])


def _path(terms: Sequence[Term], output: Labels, optimize: Any) -> Sequence[Labels]:
    """Groups of positions in the list of terms. Each group leaves the list, and its product joins the end."""
    if len(terms) < 3 or optimize is False:
        return [tuple(range(len(terms)))]
    if isinstance(optimize, list | tuple):
        return [tuple(group) for group in optimize if group != "einsum_path"]
    shapes = tuple(tuple(max(round(estimate(size)), 1) for size in term.value.shape) for term in terms)
    return _cheap_path(tuple(term.labels for term in terms), output, shapes, optimize)


@boundary
def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: None = None,
    optimize: Any = "auto",
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Array:
    """A sum of products in Einstein's notation, such as `einsum("ij,jk->ik", a, b)`.

    Three or more operands are multiplied in a cheap order. `optimize` is one of opt_einsum's strategies, a
    path, or False to go from left to right. Precision is always full.
    """
    refuse("einsum", out=out, out_sharding=out_sharding)
    if not isinstance(subscripts, str):
        given = (subscripts, *operands)
        result = "->" + _spelled(given[-1]) if len(given) % 2 else ""
        subscripts, operands = ",".join(map(_spelled, given[1::2])) + result, given[:-1:2]
    inputs, output = _parse(subscripts, tuple(as_value(x).ndim for x in operands))
    values = factors(*operands, preferred_element_type=preferred_element_type)
    dtype = values[0].dtype  # A partial result may overflow in half precision.
    terms = list(map(Term, (convert(x, at_least_single(dtype), x.type.weak) for x in values), inputs))
    sizes = _sizes(subscripts, terms)
    terms = [_simplified(term, sizes) for term in terms]
    for group in _path(terms, output, optimize):
        waiting, terms = [terms[k] for k in group], list(without(terms, group))
        if len(set(group)) < len(group) or min(group, default=-1) < 0:
            raise ValueError(f"einsum: {group} in the path {optimize} is not a set of positions")
        total = waiting.pop(0)
        while waiting:
            factor = waiting.pop(0)
            total = _multiplied(total, factor, sum((term.labels for term in terms + waiting), output))
        terms.append(total)
    if len(terms) > 1:
        raise ValueError(f"einsum: the path {optimize} leaves {len(terms)} operands unmultiplied")
    return Array(convert(_aligned(_summed(terms[0], output), output), dtype, terms[0].value.type.weak))


@boundary
def einsum_path(subscripts: Any, /, *operands: Any, optimize: Any = "auto") -> tuple[list[tuple[int, ...]], Any]:
    """A cheap order for `einsum` to take as `optimize`, and opt_einsum's account of its cost."""
    import opt_einsum

    def outline(x: Any) -> Any:
        if isinstance(x, str | list | tuple):
            return x
        return ShapeDtypeStruct([round(estimate(size)) for size in dims(x)], float)

    strategy = "optimal" if optimize is True else optimize
    path, account = opt_einsum.contract_path(*map(outline, (subscripts, *operands)), optimize=strategy)
    return list(path), account
