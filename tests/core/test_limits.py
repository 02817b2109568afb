"""What is within a limit works, and what is beyond it is refused with an error that names the limit."""

import dataclasses

import numpy as np
import optree
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, limits


def nested(wrap, depth, inner):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


@pytest.mark.parametrize("run", [lambda f: f, pa.jit], ids=["eager", "jit"])
def test_rank(run):
    def widened(rank):
        return run(lambda x: pnp.sin(pnp.reshape(x, (1,) * (rank - 1) + (2,))).T * 2)

    assert widened(limits.MOST_AXES)(np.zeros(2)).shape == (2,) + (1,) * 63
    for f, x in (widened(65), np.zeros(2)), (widened(5000), np.zeros(2)), (pa.vmap(widened(64)), np.zeros((3, 2))):
        with pytest.raises(pa.ShapeError, match="at most 64 axes"):
            f(x)


def test_nested_lists_as_an_array():
    assert pnp.asarray(nested(lambda x: [x], 64, 1.0)).ndim == 64
    endless = []
    endless.append(endless)
    for make in pnp.asarray, pnp.block:
        for nest in nested(lambda x: [x], 65, 1.0), endless:
            with pytest.raises(pa.ShapeError, match="at most 64 axes"):
                make(nest)


@dataclasses.dataclass
class Box:
    inside: object


@pytest.mark.parametrize(
    ("wrap", "most", "slack"),
    [(lambda x: {"key": x}, optree.MAX_RECURSION_DEPTH, 5), (lambda x: Box([x]), limits.MOST_NESTED_OBJECTS, 0)],
    ids=["containers", "objects"],
)
def test_trees(wrap, most, slack):
    """Containers have some slack, since a call's arguments are in tuples too."""
    for f in pa.jit(lambda tree: tree), pa.vmap(lambda tree: tree), pa.grad(lambda tree: 1.0):
        for _ in range(2):
            assert type(f(tree := nested(wrap, most - slack, np.ones(2)))) is type(tree)
        for depth in most + 1, 5000:
            with pytest.raises(ValueError, match=f"nested more than {most} deep"):
                f(nested(wrap, depth, np.ones(2)))


def test_a_list_that_contains_itself():
    endless = [1.0]
    endless.append(endless)
    for f in pa.jit(len), pa.tree.leaves, lambda tree: pa.tree.map(abs, tree):
        with pytest.raises(ValueError, match="contain itself"):
            f(endless)


def test_static_tuples():
    f = pa.jit(lambda static: len(static), static_argnums=0)
    assert f(nested(lambda x: (x,), 64, 0)) == 1
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        f(nested(lambda x: (x,), 2000, 0))


# Each leaves a function of a scalar as it is, and counts as so many levels.
TRANSFORMATIONS = {
    "jit": (lambda f: pa.jit(lambda x: f(x)), 1),
    "vmap": (lambda f: lambda x: pa.vmap(f)(pnp.reshape(x, (1,)))[0], 1),
    "jvp": (lambda f: lambda x: pa.jvp(f, [x], [1.0])[0], 1),
    "grad": (lambda f: lambda x: pa.value_and_grad(f)(x)[0], 2),
}
CONTROL = {
    "cond": lambda f: lambda x: lax.cond(x > 0, f, pnp.negative, x),
    "scan": lambda f: lambda x: lax.scan(lambda y, _: (f(y), None), x, length=1)[0],
    "while_loop": lambda f: lambda x: lax.while_loop(lambda s: s[0], lambda s: (False, f(s[1])), (True, x))[1],
    "checkpoint": pa.checkpoint,
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations(name):
    wrap, levels = TRANSFORMATIONS[name]
    most = limits.MOST_NESTED_TRACES // levels
    assert nested(wrap, most, lambda x: x + 2)(1.0) == 3
    for depth in most + 1, 1000:
        with pytest.raises(ValueError, match="nested more than 48 deep"):
            nested(wrap, depth, lambda x: x + 2)(1.0)


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", CONTROL)
def test_control_flow(name):
    double = lambda x: x * 2
    assert pa.jit(pa.grad(nested(CONTROL[name], limits.MOST_NESTED_PROGRAMS, double)))(1.0) == 2
    for depth in limits.MOST_NESTED_PROGRAMS + 1, 1000:
        with pytest.raises(ValueError, match=r"nested more than (32|48) deep"):
            pa.jit(nested(CONTROL[name], depth, double))(1.0)


def test_nesting_that_is_traced_a_level_at_a_time():
    f = pnp.sin
    with pytest.raises(ValueError, match="nested more than 32 deep"):
        for _ in range(1000):
            f = pa.jit(CONTROL["cond"](f), shapes="static")
            f.lower(1.0)


def test_a_function_that_calls_itself_is_told_what_to_write():
    def factorial(n):
        return lax.cond(n > 0, lambda: n * factorial(n - 1), lambda: 1)

    with pytest.raises(ValueError, match=r"calls itself.*while_loop"):
        pa.jit(factorial)(5)
    assert pa.grad(pnp.sin)(0.0) == 1


@pytest.mark.parametrize("shapes", [None, ("(n, 0)",)])
def test_positions_from_arange_do_not_wrap_round(shapes):
    last = pa.jit(lambda x: pnp.arange(x.shape[0])[-1], shapes=shapes)
    pa.config.update("enable_x64", False)
    try:
        assert [last(np.ones((n, 0))) for n in (3, 4, 2**31 - 1)] == [2, 3, 2**31 - 2]
        with pytest.raises(OverflowError, match="does not fit"):
            last(np.ones((2**31 + 5, 0)))
    finally:
        pa.config.update("enable_x64", True)
