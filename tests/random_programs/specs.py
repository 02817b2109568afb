"""Random shape specs, sound and damaged, with Python's own parser and integers as the oracle."""

import ast
import itertools
import random
import re

from polyad import limits
from polyad.core.dtypes import FLOAT64
from polyad.core.types import ArrayType
from polyad.dispatch.declared import Declaration
from polyad.shapes import parse_spec
from polyad.shapes.errors import ShapeError, ShapeSyntaxError

NAMES = ["m", "n", "k", "n1", "_a", "if", "\u03bb", "\u540d"]
NUMBERS = ["0", "1", "2", "3", "17", "007", str(2**63), "9" * 40]
DEBRIS = [*"()[],+-*_ \n\t\0/%.^{}'\"\\#\u00b2\u0663\u00a0\u0301\ud800", "**", "//", "...", "(" * 25, "n," * 300]


def _dimension(rng, depth):
    if depth == 0:
        return rng.choice(NAMES[: rng.choice([2, 8])] if rng.random() < 0.6 else NUMBERS[: rng.choice([5, 5, 8])])
    left, right = _dimension(rng, depth - 1), _dimension(rng, rng.randrange(depth))
    return rng.choice(["{}", "({})"]).format(left + rng.choice([" + ", "+", "-", "*", " * ", " + -"]) + right)


def draw(rng):
    depths = rng.choices([0, 1, 2, 4, 9], [8, 4, 2, 1, 0.3], k=rng.randrange(5))
    dimensions = ["_" if rng.random() < 0.1 else _dimension(rng, depth) for depth in depths]
    text = rng.choice(["{}", "({})", "[{}]", " ( {},\n) "]).format(rng.choice([",", ", "]).join(dimensions))
    for _ in range(rng.choice([0, 0, 1, 3])):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice([*DEBRIS, *[""] * 8]) + text[start + rng.randrange(3) :]
    return text


def meaning(text, values):
    """Each dimension's value, None for `_`. Text that is no spec raises `SyntaxError`."""
    tokens, names = re.findall(r"[0-9]+|\w+|\S", text), {}
    for position, token in enumerate(tokens):
        if token.isascii() and token.isdigit():
            tokens[position] = str(int(token))
        elif token.isidentifier() and token != "_":  # Python would refuse its keywords, and normalise the rest.
            tokens[position] = names.setdefault(token, f"name{len(names)}")
        elif token not in tuple("()[],+-*_"):
            raise SyntaxError(token)
    known = {alias: values(name) for name, alias in names.items()}

    def value(node):
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if node.id in known:
                return known[node.id]
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()):
                a, b = value(node.left), value(node.right)
                return {ast.Add: a + b, ast.Sub: a - b, ast.Mult: a * b}[type(node.op)]
        raise SyntaxError(ast.dump(node))

    # The brackets round the whole list are optional, and there is one pair at most.
    depths = list(itertools.accumulate((token in "([") - (token in ")]") for token in tokens))
    if tokens[:1] + tokens[-1:] in (["(", ")"], ["[", "]"]) and 0 not in depths[:-1]:
        tokens = tokens[1:-1]
    if min(depths, default=0) < 0 or re.search(r"\( _ \)|[\[\]]", source := " ".join(tokens)):
        raise SyntaxError(text)
    if re.search(r"(^|, )- \d+( ,|$)", source):  # A size of -1 is a mistake for _.
        raise SyntaxError(text)
    items = ast.parse(f"[{source}]", mode="eval").body.elts
    return [None if isinstance(item, ast.Name) and item.id == "_" else value(item) for item in items]


def check_spec(seed):
    """Raise unless this seed's spec is read, printed and solved rightly, or rightly refused. Says how far it got."""
    rng, values = random.Random(seed), {}
    text = draw(rng)
    context = f"seed {seed}: {text!r}"
    try:
        expected = meaning(text, lambda name: values.setdefault(name, rng.choice([0, 1, 2, 7, 1000])))
    except SyntaxError:
        expected = None
    try:
        spec = parse_spec(text)
    except ShapeSyntaxError as error:
        assert expected is None or "at most" in str(error), context
        return "refused"
    assert [dim.evaluate(values) if hasattr(dim, "evaluate") else dim for dim in spec] == expected, context
    assert meaning(repr(spec), values.get) == expected, context
    if len(repr(spec)) > limits.MOST_SPEC_CHARACTERS:
        return "read"
    assert repr(parse_spec(spec)) == repr(spec), context
    if any(size is not None and not 0 <= size <= limits.MOST_ELEMENTS for size in expected):
        return "read"

    given = ArrayType(tuple(5 if size is None else size for size in expected), FLOAT64)
    try:
        (declared,), sizes = Declaration(spec).match([spec], [given], str)
    except ShapeError as error:
        # A name that must be found from its product with zero is taken to be zero, which may not fit elsewhere.
        assert "cannot work out" in str(error) or ("*" in text and 0 in expected and "= 0" in str(error)), context
        return "unsolvable"
    assert declared.with_sizes(sizes) == given and min(sizes.values(), default=0) >= 0, context
    return "solved"
