"""Random index expressions. Each runs as a Python loop too, which is the oracle for its values and differences."""

import functools
import itertools
import math
import random

import numpy as np
import pytest
from sampling import assert_near, largest

import polyad as pa
import polyad.numpy as pnp
from polyad import sparse, te


class Loops:
    """The notation, by its definition."""

    sin, tanh, maximum, minimum = math.sin, math.tanh, max, min

    def where(condition, a, b):
        return a() if condition else b

    def compute(shape, body):
        return np.array([body(*i) for i in np.ndindex(shape)], float).reshape(shape)

    def reduce(name, extent, body, where):
        terms = [body(j) for j in range(extent) if where(j)]
        return {"sum": sum(terms), "prod": math.prod(terms), "max": max(terms, default=-math.inf)}[name]


class Notation:
    sin, tanh, maximum, minimum, compute = pnp.sin, pnp.tanh, pnp.maximum, pnp.minimum, te.compute

    def where(condition, a, b):
        return pnp.where(condition, a(), b)

    def reduce(name, extent, body, where):
        return getattr(te, name)(extent, body, where)


class Writer:
    """Source text for a function of `x`, of shape (n, m), and `at`, which holds integers."""

    def __init__(self, seed):
        self.seed, self.random, self.names = seed, random.Random(seed), map("j{}".format, itertools.count())

    def index(self, scope):
        pick, number = lambda: self.random.choice(scope), lambda low, high: self.random.randint(low, high)
        forms = [
            *[pick, pick, lambda: f"{number(-3, 3)}*{pick()} + {number(-2, 3)}*{pick()} + {number(-2, 2)}"] * 2,
            lambda: f"({pick()} + {number(-2, 2)}) {self.random.choice(['//', '%'])} {self.random.choice('23nm')}",
            lambda: f"{pick()}*{self.random.choice('nm')} + {pick()}",
            lambda: f"n - 1 - {pick()}",
            lambda: f"lib.minimum({pick()} + 1, m - 1)",
            lambda: f"at[{pick()} % 5]",
        ]
        return self.random.choice(forms)()

    def condition(self, scope):
        return f"({self.index(scope)}) {self.random.choice(['==', '==', '!=', '<', '>='])} ({self.index(scope)})"

    def value(self, scope, arrays, depth):
        inner = lambda more=(): self.value([*scope, *more], arrays, depth - 1)
        kind = self.random.choice(["unary", "binary", "binary", "where", "reduce", "reduce"]) if depth else "read"
        if kind == "read":
            name = self.random.choice(list(arrays))
            indices = [self.index(scope) for _ in arrays[name]]
            inside = " & ".join(f"({i} >= 0) & ({i} < {size})" for i, size in zip(indices, arrays[name], strict=True))
            return f"lib.where({inside}, lambda: {name}[{', '.join(indices)}], {self.random.choice([0.0, 0.5])})"
        if kind == "unary":
            return f"lib.{self.random.choice(['sin', 'tanh'])}({inner()})"
        if kind == "binary":
            return f"({inner()} {self.random.choice('+-**')} {inner()})"
        if kind == "where":
            return f"lib.where({self.condition(scope)}, lambda: {inner()}, {self.random.choice(['0.0', inner()])})"
        j, name = next(self.names), self.random.choice(["sum", "sum", "sum", "prod", "max"])
        extent = self.random.choice(["2", "3", "m", "n", f"{scope[0]} + 1", f"m - {scope[-1]}"])
        where = self.random.choice([f"{j} >= 0", self.condition([*scope, j])])
        total = f"lib.reduce('{name}', {extent}, lambda {j}: {inner([j])}, lambda {j}: {where})"
        return f"lib.maximum({total}, -9.0)" if name == "max" else total

    def source(self):
        arrays, lines = {"x": ["n", "m"]}, ["def f(lib, x, at):", "n, m = x.shape"]
        for name in "yz"[: self.random.randint(1, 2)]:
            shape = self.random.choice([["n"], ["n", "m"], ["n*m"], ["m + 1", "2"], ["(n + 1)//2", "m"]])
            scope = ["i", "k"][: len(shape)]
            body = self.value(scope, arrays, self.random.randint(0, 3))
            lines.append(f"{name} = lib.compute(({', '.join(shape)},), lambda {', '.join(scope)}: {body})")
            arrays[name] = shape
        return "\n    ".join([*lines, f"return {name}"])


def check(seed):
    source, scope, rng = Writer(seed).source(), {}, np.random.default_rng(seed)
    exec(source, scope)
    f, loops = (lambda x, at, lib=lib: scope["f"](lib, x, at) for lib in (Notation, Loops))
    close = functools.partial(assert_near, rtol=1e-10, of_largest=1e-10, err_msg=source)

    def everything(x, at, weights):
        y, pull = pa.vjp(lambda x: f(x, at), x)
        cotangent = weights[pnp.arange(y.size)].reshape(y.shape)
        return y, cotangent, pull(cotangent)[0], [d(f)(x, at) for d in (te.jacobian, pa.jacfwd, pa.jacrev)]

    compiled = pa.jit(everything, shapes="static" if seed % 3 == 0 else ("n, m", None, None))
    for shape in [(5, 3)] if seed % 3 == 0 else [(5, 3), (2, 9)]:
        x, at, step = rng.normal(size=shape), rng.integers(-1, 6, 5), 1e-6 * rng.normal(size=shape)
        y, cotangent, pulled, (jacobian, *others) = compiled(x, at, rng.normal(size=64))
        close(y, loops(x, at))
        difference = (loops(x + step, at) - loops(x - step, at)) / 2e-6
        close(np.tensordot(jacobian, step) * 1e6, difference, rtol=1e-6, of_largest=1e-6, terms=largest(y) / 100)
        close(pulled, np.tensordot(cotangent, jacobian, y.ndim))
        close(others, [jacobian] * 2)
    matrix = np.reshape(jacobian, (y.size, x.size))
    assert sparse.jacobian_pattern(f)(-x, at).toarray()[matrix != 0].all(), source
    close(sparse.jacobian(f)(x, at).toarray(), matrix)


@pytest.mark.sampled(6, seed="seed")
@pytest.mark.parametrize("seed", range(30))
def test_random_index_expressions(seed):
    check(seed)
