"""The algebra of sizes, its proofs, guards and specs, against plain integers."""

import collections
import contextlib
import itertools
import math
import operator
import random
from types import SimpleNamespace

import numpy as np
import pytest
from random_programs import specs

import polyad as pa
from polyad.core.types import same_shape, same_size
from polyad.ir.expressions import FALSE, TRUE, holds, index_variable, index_variables
from polyad.ir.layout import flatten, reshaped, unflatten
from polyad.shapes import (
    Poly,
    ShapeError,
    ShapeSyntaxError,
    UndefinedPoly,
    dims,
    guards,
    interning,
    parse_spec,
    s_,
    spec,
)
from polyad.shapes.atoms import floordiv, maximum, minimum, mod
from polyad.shapes.bounds import in_range, nonnegative
from polyad.shapes.guards import Guard, SizeScope
from polyad.shapes.polynomial import Symbol, from_terms, product, split_multiples, substitute

M, N, K = SYMBOLS = Symbol("m"), Symbol("n"), Symbol("k")
I = index_variable("i", M)
J = index_variable("j", N + 2)
INDICES = I, J, index_variable("c", 4), index_variable("t", I + 1), index_variable("h", floordiv(N + 2, 2))

# Each operation on sizes, and on ints.
RING = {"+": (operator.add,) * 2, "-": (operator.sub,) * 2, "*": (operator.mul,) * 2}
OPERATIONS = RING | {
    "//": (floordiv, operator.floordiv),
    "%": (mod, operator.mod),
    "min": (minimum, min),
    "max": (maximum, max),
}
SEEDS = range(3)


def draw_tree(rng, leaves, depth, operations=OPERATIONS):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(leaves) if rng.random() < 0.65 else rng.randint(-4, 9)
    name = rng.choice(["+", "-", *operations])
    left, right = (draw_tree(rng, leaves, depth - 1, operations) for _ in range(2))
    if name in ("//", "%") and rng.random() < 0.6:
        right = rng.choice([-3, -1, 1, 2, 2, 3, 4, 6])
    return name, left, right


def as_dim(tree):
    return OPERATIONS[tree[0]][0](*map(as_dim, tree[1:])) if isinstance(tree, tuple) else tree


def as_int(tree, point):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][1](as_int(tree[1], point), as_int(tree[2], point))
    return point.get(tree, tree)


def draw_point(rng, with_indices=False):
    """Values for the symbols, and for indices within their extents. Most are at an end of their range."""
    point = {symbol: rng.choice([0, 0, 1, 1, 2, 3, 4, 5, 7, 12, 100]) for symbol in SYMBOLS}
    if with_indices:
        point[M] += 1
        for index in INDICES:
            last = substitute(index.extent, point) - 1
            point[index] = rng.choice([0, last, rng.randint(0, last)])
    return point


def samples(rng, tree, count, with_indices=False):
    """Points where the tree does not divide by zero, with its value there."""
    for _ in range(count):
        point = draw_point(rng, with_indices)
        try:
            yield point, as_int(tree, point)
        except ZeroDivisionError:
            continue


@pytest.mark.parametrize("with_indices", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_simplifying_keeps_the_value(seed, with_indices):
    rng = random.Random(seed)
    for _ in range(150):
        tree = draw_tree(rng, SYMBOLS + INDICES * with_indices, 4)
        dim = as_dim(tree)
        for point, expected in samples(rng, tree, 6, with_indices):
            assert substitute(dim, point) == expected, (tree, dim, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_printing_keeps_the_value(seed):
    rng = random.Random(seed)
    for _ in range(150):
        tree = draw_tree(rng, SYMBOLS, 4)
        text = repr(as_dim(tree))
        for point, expected in samples(rng, tree, 3):
            assert eval(text, {symbol.name: value for symbol, value in point.items()}) == expected, text


@pytest.mark.parametrize("seed", SEEDS)
def test_equal_polynomials_are_identical(seed):
    rng = random.Random(seed)
    for _ in range(60):
        a, b, c = (as_dim(draw_tree(rng, SYMBOLS, 2)) for _ in range(3))
        assert a + b == b + a and a * b == b * a
        assert (a + b) + c == a + (b + c) and (a * b) * c == a * (b * c)
        assert a * (b + c) == a * b + a * c and (a + b) * (a - b) == a * a - b * b
        assert a - a == 0 and a * 0 == 0 and type(a + 1 - a) is int
        assert hash(a + b) == hash(b + a)


def test_symbols_with_one_name_differ():
    assert Symbol("n") != N and Symbol("n") - N != 0


@pytest.mark.parametrize("seed", SEEDS)
def test_substituting_polynomials_is_composition(seed):
    rng = random.Random(seed)
    for _ in range(80):
        tree = draw_tree(rng, SYMBOLS, 3)
        inner = {s: rng.choice([M, N, K, M + N, 2 * K + 1, M * N, floordiv(M, 2), 3]) for s in SYMBOLS}
        composed = substitute(as_dim(tree), inner)
        for _ in range(4):
            point = draw_point(rng)
            try:
                expected = as_int(tree, {symbol: substitute(dim, point) for symbol, dim in inner.items()})
            except ZeroDivisionError:
                continue
            assert substitute(composed, point) == expected, (tree, inner, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_long_division_recombines_and_finds_exact_quotients(seed):
    rng = random.Random(seed)
    for _ in range(100):
        dim, divisor = (as_dim(draw_tree(rng, SYMBOLS, depth, RING)) for depth in (3, 2))
        if divisor != 0:
            quotient, rest = split_multiples(dim, divisor)
            assert quotient * divisor + rest == dim
            assert split_multiples(dim * divisor, divisor) == (dim, 0)
            assert (floordiv(dim * divisor, divisor), mod(dim * divisor, divisor)) == (dim, 0)


@pytest.mark.parametrize("with_indices", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_is_proved_is_true(seed, with_indices):
    """The least value seen bounds what a sound proof may claim, so try to prove one more than that."""
    rng, tight = random.Random(seed), 0
    for _ in range(150):
        tree = draw_tree(rng, SYMBOLS + INDICES * 2 * with_indices, rng.randint(2, 4))
        dim = as_dim(tree)
        if values := [value for _, value in samples(rng, tree, 30, with_indices)]:
            assert not nonnegative(dim - min(values) - 1), (tree, dim, min(values))
            assert not nonnegative(max(values) - 1 - dim), (tree, dim, max(values))
            tight += not isinstance(dim, int) and nonnegative(dim - min(values))
    assert tight > 15, "a prover that proves nothing is sound too"


@pytest.mark.parametrize(
    "dim",
    [
        M * N,
        M - 1 - I,
        M * (N + 2) - 1 - (I * (N + 2) + J),
        I - INDICES[3],
        N - 2 * INDICES[4],
        N - floordiv(N, 2),
        N - 2 * floordiv(N, 2),
        2 * floordiv(N + 1, 2) - N,
        2 - mod(N, 3),
        N - mod(N, M + 1),
        N - minimum(M, N),
        minimum(M, N),
        M + N - maximum(M, N),
        maximum(N - 3, 0),
    ],
    ids=repr,
)
def test_facts_that_the_compiler_needs_are_proved(dim):
    assert nonnegative(dim) and holds(dim) is TRUE and holds(-1 - dim) is FALSE
    assert not nonnegative(dim - 1)


def test_division_undoes_a_flatten():
    position = I * (N + 2) + J
    assert (floordiv(position, N + 2), mod(position, N + 2)) == (I, J)
    assert in_range(position, M * (N + 2)) and not in_range(position, M * (N + 2) - 1)
    assert floordiv(floordiv(N, 2), 3) == floordiv(N, 6)
    assert floordiv(2 * N + 1, 4) == floordiv(N, 2)


def draw_shapes(rng):
    """Two shapes with the same factors, grouped differently."""
    factors = [rng.choice([1, 2, 2, 3, M, N, N + 1]) for _ in range(rng.randint(0, 4))]

    def grouped():
        order = rng.sample(factors, len(factors)) if rng.random() < 0.5 else factors
        cuts = sorted(rng.randint(0, len(order)) for _ in range(rng.randint(0, 3)))
        return tuple(product(order[a:b]) for a, b in itertools.pairwise([0, *cuts, len(order)]))

    return grouped(), grouped()


def places(indices, shape, sizes):
    """Each element's indices as ints, and the values that they give the index variables."""
    for place in np.ndindex(*(substitute(size, sizes) for size in shape)):
        yield place, sizes | {i: k for i, k in zip(indices, place, strict=True) if not isinstance(i, int)}


@pytest.mark.parametrize("seed", SEEDS)
def test_layout_matches_numpy(seed):
    rng = random.Random(seed)
    for _ in range(25):
        shape, other = draw_shapes(rng)
        indices, sizes = index_variables("i", shape), {M: rng.randint(1, 3), N: rng.randint(1, 3)}
        position, moved = flatten(indices, shape), reshaped(indices, shape, other)
        derived = {"back": unflatten(position, shape), "there and back": reshaped(moved, other, shape)}
        own, theirs = (tuple(substitute(size, sizes) for size in s) for s in (shape, other))
        for place, point in places(indices, shape, sizes):
            expected = np.arange(math.prod(own)).reshape(own)[place]
            assert substitute(position, point) == expected
            assert substitute(flatten(moved, other), point) == expected, (shape, other)
            assert tuple(substitute(i, point) for i in moved) == np.unravel_index(expected, theirs)
            for name, found in derived.items():
                assert tuple(substitute(i, point) for i in found) == place, (name, shape, other)


@pytest.mark.parametrize("shape", [(M, N), (M, 3, N), (2, N + 1, 4)], ids=repr)
def test_flatten_and_unflatten_cancel(shape):
    indices, position = index_variables("i", shape), index_variable("p", product(shape))
    assert unflatten(flatten(indices, shape), shape) == indices
    assert flatten(unflatten(position, shape), shape) == position


RELATIONS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}


@pytest.mark.parametrize("seed", SEEDS)
def test_guards_agree_with_integers(seed):
    rng = random.Random(seed)
    for _ in range(100):
        tree, relation = draw_tree(rng, SYMBOLS, 2), rng.choice(list(RELATIONS))
        guard = Guard(as_dim(tree), relation)
        try:
            decided = guards.decide(guard)
        except UndefinedPoly:
            decided = None
        for point, value in samples(rng, tree, 8):
            truth = RELATIONS[relation](value, 0)
            assert guard.at(point).proved() == truth
            assert guard.negated().at(point).proved() != truth
            assert decided in (None, truth), (guard, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_about_declared_sizes_hold_wherever_their_guards_do(seed):
    rng, accepted = random.Random(seed), 0
    for _ in range(100):
        scope = SizeScope(lambda: None)
        symbols = scope.declare("m"), scope.declare("n")
        trees = [draw_tree(rng, symbols, 2, {**RING, "min": None, "max": None}) for _ in range(2)]
        a, b = map(as_dim, trees)
        answer, high, low = guards.at_least(a, b), guards.larger(a, b), guards.smaller(a, b)
        for values in itertools.product([0, 1, 2, 5, 50], repeat=2):
            point = dict(zip(symbols, values, strict=True))
            if all(guard.at(point).proved() for guard in scope.guards):
                x, y = (as_int(tree, point) for tree in trees)
                assert answer == (x >= y)
                assert (substitute(high, point), substitute(low, point)) == (max(x, y), min(x, y))
                accepted += 1
    assert accepted > 1000


def test_a_declared_size_is_taken_to_be_large():
    scope = SizeScope(lambda: None)
    n = scope.declare("n")
    assert guards.at_least(n, 0) and not scope.guards
    assert guards.larger(n - 3, 0) == n - 3
    assert list(map(str, scope.guards)) == ["n >= 3"]


def test_a_size_that_depends_on_data_is_never_guarded():
    scope = SizeScope(lambda: None)
    n = scope.declare("n")
    assert guards.at_least(K, 1) is None and guards.at_least(n, K) is None
    assert [substitute(guards.larger(K, 1), {K: k}) for k in range(4)] == [1, 1, 2, 3]
    assert not scope.guards


def test_declared_sizes_are_the_same_only_by_proof():
    scope = SizeScope(lambda: None)
    m, n = scope.declare("m"), scope.declare("n")
    assert same_size(m + n, n + m) and same_shape((m, 3), (m, 3))
    assert not same_size(m, n) and not same_shape((m,), (m, 1))
    assert not scope.guards


def answers(a, b, ask, same_size=same_size):
    return [ask.at_least(a, b), same_size(a, b), ask.larger(a, b), ask.smaller(a, b)]


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_about_observed_sizes_hold_there_and_wherever_their_guards_do(seed):
    rng, elsewhere = random.Random(seed), 0
    plain = SimpleNamespace(at_least=operator.ge, larger=max, smaller=min)
    for _ in range(100):
        scope = SizeScope(lambda: None)
        symbols = [scope.declare(name, rng.choice([2, 3, 5, 50])) for name in "mn"]
        trees = [draw_tree(rng, symbols, 2, {**RING, "min": None, "max": None}) for _ in range(2)]
        found = answers(*map(as_dim, trees), guards)
        assert all(guard.at(scope.observed).proved() for guard in scope.guards)
        for values in itertools.product([0, 1, 2, 3, 5, 50], repeat=2):
            point = dict(zip(symbols, values, strict=True))
            if all(guard.at(point).proved() for guard in scope.guards):
                expected = answers(*(as_int(tree, point) for tree in trees), plain, operator.eq)
                assert [substitute(answer, point) for answer in found] == expected, (trees, point)
                elsewhere += point != scope.observed
    assert elsewhere > 1000


def test_an_observed_size_is_pinned_with_its_line_and_the_guards_before_it():
    scope = SizeScope(iter(["first line", "second line"]).__next__)
    n = scope.declare("n", 7)
    assert not guards.decide(Guard(n - 10, ">=")) and guards.pin(2 * n + 1) == 15
    assert [(str(guard), line) for guard, line in scope.guards.items()] == [("n <= 9", "first line")]
    assert scope.pins == {n: ("second line", tuple(scope.guards))}


def test_pinning_a_symbol_says_what_to_do():
    assert guards.pin(3) == 3
    with pytest.raises(UndefinedPoly, match="write _ for this axis"):
        guards.pin(SizeScope(lambda: None).declare("n") + 1)
    with pytest.raises(UndefinedPoly, match="depends on data"):
        guards.pin(K)


def parse(text):
    return spec.parse(text, lambda name: {"m": M, "n": N, "k": K}.get(name) or Symbol(name))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, ()) for text in ["", " ", "()", "[]"]),
        *((text, (N,)) for text in ["n", "n,", "(n)", "(n,)", "[n]", "((n))", " ( n , ) "]),
        ("m, n", (M, N)),
        ("(m + 2*n, _, 3)", (M + 2 * N, None, 3)),
        ("(m + 1)*n", (M * N + N,)),
        ("(m + 1), (n - 1)", (M + 1, N - 1)),
        ("m - n - 1", (M - N - 1,)),
        ("2*3 + 4, 0", (10, 0)),
        ("(m,\n\tn)", (M, N)),
    ],
)
def test_specs_are_read(text, expected):
    assert parse(text) == expected


# "^" marks the character that the error must point at.
@pytest.mark.parametrize(
    "marked",
    [
        *("(n, 3^", "n, 3^)", "[n, 3^)", "(n ^m)", "n,^,", "^,", "n + ^", "n *^* 2", "n ^// 2", "2^n"),
        *("^-1", "1^.5", "_ ^+ 1", "1 + ^_", "[n] ^m", "(n, (m^, k))", "^?", "^...", "n,\n^$", "^\u0663"),
    ],
)
def test_a_syntax_error_points_at_the_character(marked):
    with pytest.raises(ShapeSyntaxError) as caught:
        parse_spec(marked.replace("^", ""))
    *_, shown, pointer = str(caught.value).split("\n")
    assert shown == "  " + marked.replace("^", "").replace("\n", " ")
    assert pointer == " " * (2 + marked.index("^")) + "^"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (3, "is a string"),
        ("n," * 1000, "at most 1000 characters"),
        ("(" * 100 + "n" + ")" * 100, "levels of parentheses"),
        ("*".join(["(m + n + k + 1)"] * 40), "at most 100 terms"),
    ],
    ids=["type", "length", "nesting", "terms"],
)
def test_a_spec_beyond_the_limits_is_refused(text, message):
    with pytest.raises(ShapeSyntaxError, match=message):
        parse(text)


def test_any_text_is_a_spec_or_a_syntax_error():
    outcomes = collections.Counter(map(specs.check_spec, range(1000)))
    assert min(outcomes[outcome] for outcome in ("refused", "unsolvable", "solved")) > 50


@pytest.mark.parametrize("seed", SEEDS)
def test_solving_recovers_the_sizes(seed):
    rng = random.Random(seed)
    for _ in range(60):
        order, point, patterns = rng.sample(SYMBOLS, 3), draw_point(rng), []
        for position, symbol in enumerate(order):  # Each entry brings in one more unknown.
            known = [1, *order[:position]]
            slope = rng.choice([1, 1, 2, 3, -1, rng.choice(known) + 1])
            patterns.append(slope * symbol + as_dim(draw_tree(rng, known, 2, RING)))
        patterns += rng.sample([M * N, K * K, M + N + K, 5], rng.randint(0, 2))
        rng.shuffle(patterns)
        assert spec.solve(patterns, [substitute(dim, point) for dim in patterns]) == point, patterns


def test_solving_prefers_an_entry_that_is_not_multiplied_by_zero():
    assert spec.solve([M * N, M, 2 * N], [0, 0, 14]) == {M: 0, N: 7}


def test_sizes_may_be_symbolic_themselves():
    a, b = Symbol("a"), Symbol("b")
    assert spec.solve([M + 1, 2 * N + M], [a + 3, a + 2 + 4 * b]) == {M: a + 2, N: 2 * b}


@pytest.mark.parametrize("patterns", [[M + N], [N * N], [M * N, M + N]], ids=repr)
def test_an_unsolvable_spec_names_its_unknowns(patterns):
    with pytest.raises(ShapeError, match=r"cannot work out (m, )?n from the shapes"):
        spec.solve(patterns, [4] * len(patterns))


# The public interface.

POLYS = dict(zip(SYMBOLS, dims("m n k"), strict=True))
ARITHMETIC = {name: OPERATIONS[name] for name in ["+", "-", "*", "//", "%"]}
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def draw_polys(rng, count, depth):
    """Polys that Python's operators made, each with named points and its value there as a plain int."""
    for _ in range(count):
        tree = draw_tree(rng, SYMBOLS, depth, ARITHMETIC)
        points = [({s.name: v for s, v in point.items()}, value) for point, value in samples(rng, tree, 12)]
        if points and isinstance(poly := as_int(tree, POLYS), Poly):
            yield poly, points


@pytest.mark.parametrize("seed", SEEDS)
def test_a_poly_evaluates_as_integers_do_and_stays_within_its_bounds(seed):
    bounded = 0
    for poly, points in draw_polys(random.Random(seed), 25, 3):
        low, high = poly.bounds()
        bounded += (low is not None) + (high is not None)
        for point, value in points:
            assert poly.evaluate(point) == value, (poly, point)
            assert (low is None or low <= value) and (high is None or value <= high), (poly, point)
    assert bounded > 5


@pytest.mark.parametrize("seed", SEEDS)
def test_a_comparison_of_polys_is_right_or_raises(seed):
    rng, answered = random.Random(seed), 0
    for (poly, points), compare in itertools.product(draw_polys(rng, 80, 2), COMPARISONS):
        other = rng.randint(-3, 6)
        with contextlib.suppress(UndefinedPoly):
            assert {compare(poly, other)} == {compare(value, other) for _, value in points}, (poly, other)
            assert {compare(other, poly)} == {compare(other, value) for _, value in points}, (poly, other)
            answered += 1
    assert answered > 50


def test_polys_by_example():
    m, n = dims("m, n")
    assert repr((m + 1) * (m - 1) + 1 - m * m) == "0" and {m + n: 1}[dims("n")[0] + m] == 1
    assert divmod(6 * m * n + 2 * n + 1, 2) == (3 * m * n + n, 1) and divmod(m * n, n) == (m, 0)
    assert [part.evaluate({"n": 3}) for part in divmod(np.int64(7), n + 1)] == [1, 3]
    assert [poly.bounds() for poly in (n, 5 - n, m - n, n % 4 + 2, n - n)] == [
        (0, None), (None, 5), (None, None), (2, 5), (0, 0),
    ]  # fmt: skip
    assert n + 1 and not n - n and n != "n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, n: m < n, UndefinedPoly, "cannot tell whether m < n"),
        (lambda m, n: m == n, UndefinedPoly, "cannot tell whether m == n"),
        (lambda m, n: bool(n), UndefinedPoly, "cannot tell whether n != 0"),
        (lambda m, n: (m + n).evaluate({"m": 1}), UndefinedPoly, "no value is given for n"),
        (lambda m, n: n.evaluate({"n": -1}), ValueError, "n is -1"),
        (lambda m, n: n.evaluate({"n": 1.5}), TypeError, "integer"),
        (lambda m, n: (m // n).evaluate({"m": 1, "n": 0}), ZeroDivisionError, "by zero"),
        (lambda m, n: m % (n - n), ZeroDivisionError, "by zero"),
        (lambda m, n: n + 0.5, TypeError, "unsupported operand"),
        (lambda m, n: dims("m 2n"), ShapeSyntaxError, "'2n' is not a name"),
        (lambda m, n: dims("_"), ShapeSyntaxError, "'_' is not a name"),
        (lambda m, n: s_["m", "n +"], ShapeSyntaxError, "expected a name or an integer"),
    ],
)
def test_a_poly_that_is_misused_says_how(call, error, message):
    with pytest.raises(error, match=message):
        call(*dims("m n"))


def test_a_parsed_spec_is_made_of_polys_and_serves_as_its_text():
    m, n = dims("m n")
    parsed = parse_spec("(m + 2*n, _, 3)")
    assert parsed == (m + 2 * n, None, 3) == s_["m + 2*n", "_", 3] == s_[m + 2 * n, "_", "3"]
    assert parse_spec(repr(parsed)) == parsed == parse_spec(parsed)
    assert (s_["n"], s_[()], repr(s_["n"])) == ((n,), (), "(n,)")
    total = pa.jit(lambda x: x.sum(), shapes=(s_["2*n", 3],))
    assert [total(np.ones((rows, 3))) for rows in (4, 10)] == [12, 30] and total.stats().traces == 1
    with pytest.raises(ShapeError, match="axis 0 has size 5"):
        total(np.ones((5, 3)))


def test_a_shape_error_is_what_numpy_raises_and_what_jax_does():
    assert pa.ShapeError is ShapeError and issubclass(ShapeError, TypeError) and issubclass(ShapeError, ValueError)


def test_interning_forgets_what_is_dead_and_keeps_what_is_alive():
    n = Symbol("n")
    kept, before = 7 * n + 3, len(interning._table)
    for k in range(200_000):
        from_terms([((n,), 1), ((), k + 1)])
    assert len(interning._table) < 2 * before + 50_000
    assert from_terms([((), 3), ((n,), 7)]) is kept
