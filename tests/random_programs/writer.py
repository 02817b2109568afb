"""The state of a program while it is drawn, and ways to get a value of any type that an operation wants.

Programs stay well conditioned: each float has a rough bound, and one that has grown is squashed before its
next use. Sizes are polynomials that start from the least value they will take, so that `nonnegative` tells
which slices and indices are valid at every size.
"""

import math
from dataclasses import dataclass

from sampling import kind

from polyad.shapes.bounds import nonnegative
from polyad.shapes.polynomial import Symbol, atoms_of, substitute
from random_programs.syntax import Function, Statement, Type

LIMIT = 2.0
MOST_ARGUMENTS = 9
MOST_RANK = 4


class Unsuitable(Exception):
    """The operation cannot be applied to what was picked."""


def require(condition):
    if not condition:
        raise Unsuitable


def listed(items):
    """The text of a tuple."""
    items = list(map(str, items))
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def replaced(items, position, *new):
    return (*items[:position], *new, *items[position + 1 :])


def along(axis, index):
    return "[" + ":, " * axis + index + "]"


@dataclass(eq=False)
class Variable:
    name: str
    shape: tuple
    dtype: str
    bound: float = LIMIT
    below: object = None
    uses: int = 0

    def __str__(self):
        self.uses += 1
        return self.name

    @property
    def kind(self):
        return kind(self.dtype).replace("u", "i")

    @property
    def ndim(self):
        return len(self.shape)


class Writer:
    def __init__(self, rng, sizes, constants, floats, most_elements):
        self.rng, self.constants, self.floats, self.most_elements = rng, constants, floats, most_elements
        least = {name: min(point[name] for point in sizes) for name in "mn"}
        excess = {name: Symbol(name) for name in "mn"}
        self.symbolic = [excess[name] + least[name] for name in "mn"]
        self._shown = {excess[name]: excess[name] - least[name] for name in "mn"}
        self._points = [{excess[name]: point[name] - least[name] for name in "mn"} for point in sizes]
        self.types, self.arguments, self.visible, self.statements = {}, [], [], []
        self.repeats = 1  # How often the function being written runs, as a loop's body or under vmap.

    def chance(self, probability):
        return self.rng.random() < probability

    def size(self, dim):
        text = str(substitute(dim, self._shown))
        return text if text.isalnum() else f"({text})"

    def sizes(self, shape):
        return listed(substitute(dim, self._shown) for dim in shape)

    def count(self, *dims):
        return max(math.prod(max(1, substitute(dim, point)) for dim in dims) for point in self._points)

    def draw_size(self):
        return self.rng.choice(self.symbolic if self.chance(0.65) else self.constants)

    def draw_shape(self):
        return tuple(self.draw_size() for _ in range(self.rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 3])))

    def draw_dtype(self, kinds):
        choices = {"f": self.floats * 12, "i": ["int64"] * 3 + ["int32", "int8", "uint8"], "b": ["bool"] * 2}
        return self.rng.choice([dtype for letter in kinds for dtype in choices[letter]])

    def variable(self, shape, dtype, bound=LIMIT, below=None):
        require(len(shape) <= MOST_RANK and self.count(*shape) * self.repeats <= self.most_elements)
        name = f"v{len(self.types)}"
        dims = ", ".join(str(substitute(dim, self._shown)) for dim in shape)
        self.types[name] = Type(dtype, dims, None if below is None else self.size(below))
        return Variable(name, tuple(shape), dtype, bound, below)

    def like(self, x):
        return self.variable(x.shape, x.dtype)

    def assign(self, targets, expression, results, functions=()):
        self.statements.append(Statement(targets, expression, tuple(functions)))
        for result in results:
            result.uses = 0
        self.visible += results

    def emit(self, expression, shape, dtype, bound=LIMIT, below=None):
        result = self.variable(shape, dtype, bound, below)
        self.assign(result.name, expression, [result])
        return result

    def derive(self, x, expression, shape):
        """Emit an operation that only moves the elements of `x`."""
        return self.emit(expression, shape, x.dtype, x.bound)

    def function(self, parameters, write, repeats=1):
        """An inner function. `write` emits its lines, and gives the text to return and its results."""
        outer = self.visible, self.statements, self.repeats
        self.visible, self.statements, self.repeats = [*self.visible, *parameters], [], self.repeats * repeats
        try:
            returns, results = write()
            names = ", ".join(parameter.name for parameter in parameters)
            self.types[name := f"f{len(self.types)}"] = None
            return Function(name, names, tuple(self.statements), returns), results
        finally:
            self.visible, self.statements, self.repeats = outer

    def tame(self, x):
        if x.kind != "f" or x.bound <= LIMIT:
            return x
        if x.bound > 4 * LIMIT:
            return self.emit(f"{x} / pnp.sqrt(1 + {x} * {x})", x.shape, x.dtype, 1)
        text = self.rng.choice([f"{x} * {1 / x.bound:.2f}"] * 2 + [f"pnp.tanh({x})", f"pnp.sin({x})"])
        return self.emit(text, x.shape, x.dtype, 1)

    def argument(self, shape, dtype):
        """A new argument, if there is room and a shape spec can describe it."""
        plain = all(isinstance(atom, Symbol) for dim in shape for atom in atoms_of(dim))
        if plain and len(self.arguments) < MOST_ARGUMENTS:
            self.arguments.append(self.variable(shape, dtype, 1))
            return self.arguments[-1]
        return None

    def choose(self, wanted):
        """A variable in scope, most likely a recent one that nothing uses yet."""
        every = [*self.arguments, *self.visible]
        weights = [
            bool(wanted(x)) * (1 if x.uses else 6) * (1 + 8 * 0.6 ** (len(every) - position))
            for position, x in enumerate(every)
        ]
        return self.tame(self.rng.choices(every, weights)[0]) if any(weights) else None

    def pick(self, kinds="fib", rank=0):
        found = self.choose(lambda x: x.kind in kinds and x.ndim >= rank)
        if found is None or self.chance(0.05):
            shape = self.draw_shape()
            return self.obtain(
                shape + tuple(self.draw_size() for _ in range(rank - len(shape))), self.draw_dtype(kinds)
            )
        return found

    def obtain(self, shape, dtype, new=0.3):
        """A value of exactly this type: one in scope, an argument, or another value made to fit."""
        found = self.choose(lambda x: (x.shape, x.dtype) == (shape, dtype)) if self.chance(0.6) else None
        if found is None and (self.chance(new) or not self.arguments):
            found = self.argument(shape, dtype)
        if found is None:
            require(other := self.choose(lambda x: True))
            found = self.fit(other, shape, dtype)
        return found

    def broadcastable(self, shape, dtype):
        if self.chance(0.35):
            shape = tuple(1 if self.chance(0.3) else dim for dim in shape[self.rng.randint(0, len(shape)) :])
        return self.obtain(shape, dtype)

    def may_jump(self, x):
        """Whether a threshold on `x` is unlikely to lie within its rounding error."""
        return x.kind != "f" or "float32" not in self.floats or self.count(*x.shape) * self.repeats <= 200

    def cast(self, x, dtype):
        if x.dtype == dtype:
            return x
        match x.kind + kind(dtype).replace("u", "i"):
            case "fi":
                require(self.may_jump(x))
                text = f"({x} * 3.1 + 7.37).astype('{dtype}')"
            case "fb":
                require(self.may_jump(x))
                text = f"{x} > 0.0137"
            case "if":
                text = f"({x} % 7).astype('{dtype}') * 0.23"
            case "ib":
                text = f"{x} % 3 == 1"
            case _:
                text = f"{x}.astype('{dtype}')"
        return self.emit(text, x.shape, dtype, x.bound if x.kind == "f" else 1.4)

    def reduce(self, x, axes, keep=False):
        dims = [x.shape[axis] for axis in axes]
        shape = tuple(1 if k in axes else dim for k, dim in enumerate(x.shape) if keep or k not in axes)
        where = f"axis={listed(axes)}" + ", keepdims=True" * keep
        terms = self.size(math.prod(dims) + 1)
        choices = {
            "f": [f"pnp.sum({{}}, {where}) / {terms}"] * 4 + [f"pnp.prod(1 + {{}} / {terms}, {where}) * 0.25"],
            "i": [f"pnp.{name}({{}}, {where}, dtype='{x.dtype}')" for name in ("sum", "sum", "prod")],
            "b": [f"pnp.{name}({{}}, {where})" for name in ("any", "all")],
        }[x.kind]
        if all(nonnegative(dim - 1) for dim in dims) and self.may_jump(x):
            choices += [f"pnp.{name}({{}}, {where})" for name in ("max", "min")]
        return self.derive(x, self.rng.choice(choices).format(x), shape)

    def resize(self, x, axis, size):
        have, shape = x.shape[axis], replaced(x.shape, axis, size)
        if nonnegative(have - size):
            start = self.rng.choice([0, have - size])
            return self.derive(x, f"{x}" + along(axis, f"{self.size(start)}:{self.size(start + size)}"), shape)
        if nonnegative(have - 1) and self.chance(0.7):
            return self.derive(x, f"{x}" + along(axis, f"pnp.arange({self.size(size)}) % {self.size(have)}"), shape)
        extra = size - have if nonnegative(size - have) else size
        widths = replaced(["(0, 0)"] * x.ndim, axis, self.sizes(self.rng.sample([0, extra], 2)))
        x = self.derive(x, f"pnp.pad({x}, {listed(widths)})", replaced(x.shape, axis, have + extra))
        return x if x.shape == shape else self.resize(x, axis, size)

    def fit(self, x, shape, dtype):
        """Turn any value into one of the given type, keeping the axes that already have the right size."""
        sources = {}
        for exact in (True, False):
            for position, size in enumerate(shape):
                spare = [k for k in range(x.ndim) if k not in sources.values() and (x.shape[k] == size) >= exact]
                if position not in sources and spare and (exact or self.chance(0.7)):
                    sources[position] = self.rng.choice(spare)
        kept = sorted(sources.values())
        if len(kept) < x.ndim:
            x = self.reduce(x, [k for k in range(x.ndim) if k not in kept])
        order = [kept.index(sources[position]) for position in sorted(sources)]
        if order != sorted(order):
            x = self.derive(x, f"{x}.transpose{listed(order)}", [x.shape[k] for k in order])
        for axis, position in enumerate(sorted(sources)):
            if x.shape[axis] != shape[position]:
                x = self.resize(x, axis, shape[position])
        if x.ndim < len(shape):
            index = ", ".join(":" if position in sources else "None" for position in range(len(shape)))
            x = self.derive(x, f"pnp.broadcast_to({x}[{index}], {self.sizes(shape)})", shape)
        return self.cast(x, dtype)

    def index(self, shape, size):
        """The text of an integer array whose elements are valid indices into `size`."""
        require(nonnegative(size - 1))
        counter = self.choose(lambda x: x.shape == shape and x.below is not None and nonnegative(size - x.below))
        if counter and self.chance(0.8):
            return self.rng.choice(
                [f"{counter}", f"{counter}", f"{self.size(size - 1)} - {counter}", f"{counter} // 2"]
            )
        raw = self.obtain(shape, self.rng.choice(["int64", "int64", "int32"]), new=0.6)
        return f"{raw} % {self.size(size)}" + f" - {self.size(size)}" * self.chance(0.2)
