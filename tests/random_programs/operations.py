"""Operations on arrays. Each takes a `Writer`, picks its operands and emits a line or a few."""

import math

from polyad.shapes.atoms import floordiv
from polyad.shapes.bounds import nonnegative
from random_programs.indexing import INDEXING
from random_programs.writer import LIMIT, along, listed, replaced, require

# Each form has a bound on its result, given those of its operands. Thresholds are odd numbers, since
# values that are equal in theory may round differently.
UNARY = {
    "f": {
        "-{0}": lambda a: a,
        "0.7 * {0} - 0.3": lambda a: 0.7 * a + 0.3,
        "{0} ** 2": lambda a: a * a,
        "pnp.sin({0})": lambda a: 1,
        "pnp.cos({0})": lambda a: 1,
        "pnp.tanh({0})": lambda a: 1,
        "pnp.exp({0} - 1)": lambda a: math.exp(a - 1),
        "pnp.log1p({0} * {0})": lambda a: a,
        "pnp.sqrt({0} * {0} + 1)": lambda a: a + 1,
    },
    "i": dict.fromkeys(["-{0}", "~{0}", "{0} + 1", "{0} * 3", "{0} // 3", "{0} % 5", "abs({0})", "{0} >> 1"], abs),
    "b": {"~{0}": abs},
}
BINARY = {
    "f": {
        "{0} + {1}": lambda a, b: a + b,
        "{0} - {1}": lambda a, b: a + b,
        "{0} * {1}": lambda a, b: a * b,
        "{0} * {1} + {0}": lambda a, b: a * b + a,
        "{0} / (1.5 + {1} * {1})": lambda a, b: a,
    },
    "i": dict.fromkeys(["{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} ^ {1}", "{0} // ({1} % 3 + 1)"], max),
    "b": dict.fromkeys(["{0} & {1}", "{0} | {1}", "{0} ^ {1}"], max),
}
KINKED = dict.fromkeys(["pnp.maximum({0}, {1})", "pnp.minimum({0}, {1})"], max)


def unary(w):
    x = w.pick()
    text, bound = w.rng.choice(list(UNARY[x.kind].items()))
    w.emit(text.format(x), x.shape, x.dtype, bound(min(x.bound, LIMIT)))


def binary(w):
    x = w.pick()
    a, b = w.rng.sample([x, w.broadcastable(x.shape, x.dtype)], 2)
    text, bound = w.rng.choice(list((BINARY[x.kind] | (KINKED if w.may_jump(x) else {})).items()))
    w.emit(text.format(a, b), x.shape, x.dtype, bound(a.bound, b.bound))


def outer(w):
    x, size = w.pick("fi"), w.draw_size()
    y = w.obtain((size,), x.dtype)
    w.emit(f"{x}[..., None] {w.rng.choice('*-')} {y}", (*x.shape, size), x.dtype, 2 * LIMIT)


def where(w):
    x = w.pick()
    y = w.broadcastable(x.shape, x.dtype)
    if x.kind != "b" and w.may_jump(x) and w.chance(0.5):
        condition = f"{x} {w.rng.choice(['<', '>='])} {y} + {0.0137 if x.kind == 'f' else 1}"
    else:
        condition = w.broadcastable(x.shape, "bool")
    w.emit(f"pnp.where({condition}, {x}, {y})", x.shape, x.dtype, max(x.bound, y.bound))


def cast(w):
    w.cast(w.pick(), w.draw_dtype("fib"))


def count_up(w):
    size = w.draw_size()
    w.emit(f"pnp.arange({w.size(size)})", (size,), "int64", below=size)


def fill(w):
    shape, dtype = w.draw_shape(), w.draw_dtype("fib")
    w.emit(f"pnp.{w.rng.choice(['zeros', 'ones'])}({w.sizes(shape)}, '{dtype}')", shape, dtype, 1)


def mask_by_position(w):
    x = w.pick("fi", rank=2)
    rows, columns = (f"pnp.arange({w.size(dim)})" for dim in x.shape[-2:])
    relation = w.rng.choice(["<", ">=", "==", "+ 1 >"])
    w.derive(x, f"pnp.where({rows}[:, None] {relation} {columns}, {x}, 0)", x.shape)


def broadcast(w):
    x, size = w.pick(), w.draw_size()
    axis = w.rng.randint(0, x.ndim)
    shape = (*x.shape[:axis], size, *x.shape[axis:])
    w.derive(x, f"pnp.broadcast_to(pnp.expand_dims({x}, {axis}), {w.sizes(shape)})", shape)


def reshape(w):
    x, factors = w.pick(rank=1), []
    for dim in x.shape:
        divisors = [d for d in [2, 3, 4, 5, *w.symbolic] if dim != 0 and floordiv(dim, d) * d == dim != d]
        factors += [d := w.rng.choice(divisors), floordiv(dim, d)] if divisors else [dim]
    if w.chance(0.4):
        w.rng.shuffle(factors)
    cuts = [0, *sorted(w.rng.randint(0, len(factors)) for _ in range(w.rng.randint(0, 2))), len(factors)]
    shape = [math.prod(factors[cuts[k] : cuts[k + 1]]) for k in range(len(cuts) - 1)]
    w.derive(x, f"{x}.reshape({w.sizes(shape)})", shape)


def transpose(w):
    x = w.pick(rank=2)
    order = w.rng.sample(range(x.ndim), x.ndim)
    w.derive(x, f"{x}.transpose{listed(order)}", [x.shape[axis] for axis in order])


def some_axes(w, x):
    return sorted(w.rng.sample(range(x.ndim), w.rng.choice([1, w.rng.randint(1, x.ndim)])))


def flip(w):
    x = w.pick(rank=1)
    w.derive(x, f"pnp.flip({x}, {listed(some_axes(w, x))})", x.shape)


def roll(w):
    x = w.pick(rank=1)
    axis = w.rng.randrange(x.ndim)
    require(nonnegative(x.shape[axis] - 1))
    parts = [f"{x}{along(axis, index)}" for index in w.rng.choice([("1:", ":1"), ("-1:", ":-1")])]
    w.derive(x, f"pnp.concatenate({listed(parts)}, {axis})", x.shape)


def stencil(w):
    x = w.pick("fi", rank=1)
    axis = w.rng.randrange(x.ndim)
    require(nonnegative(x.shape[axis] - 1))
    text = f"{x}{along(axis, '1:')} - {x}{along(axis, ':-1')}"
    w.emit(text, replaced(x.shape, axis, x.shape[axis] - 1), x.dtype, 2 * x.bound)


def pad(w):
    x, widths, shape = w.pick(rank=1), [], []
    for dim in x.shape:
        low, high, interior = (w.rng.choice(c) for c in ([0, 0, 1, 3, -1], [0, 0, 1, 2], [0, 0, 0, 1, 2]))
        if not nonnegative(dim - 1):
            low, interior = abs(low), 0
        widths.append((low, high, interior))
        shape.append(low + high + dim + (dim - 1) * interior)
    w.emit(f"lax.pad({x}, {w.obtain((), x.dtype)}, {widths})", shape, x.dtype)


def concatenate(w):
    x = w.pick(rank=1)
    axis = w.rng.randrange(x.ndim)
    sizes = [w.rng.choice([x.shape[axis], w.draw_size()]) for _ in range(w.rng.randint(1, 2))]
    parts = [x, *(w.obtain(replaced(x.shape, axis, size), x.dtype) for size in sizes)]
    w.rng.shuffle(parts)
    shape = replaced(x.shape, axis, x.shape[axis] + sum(sizes))
    w.emit(f"pnp.concatenate({listed(parts)}, {axis})", shape, x.dtype, max(part.bound for part in parts))


def stack(w):
    x = w.pick()
    parts, axis = ([x, *(w.obtain(x.shape, x.dtype) for _ in range(w.rng.randint(1, 2)))], w.rng.randint(0, x.ndim))
    shape = (*x.shape[:axis], len(parts), *x.shape[axis:])
    w.emit(f"pnp.stack({listed(parts)}, {axis})", shape, x.dtype, max(part.bound for part in parts))


def reduce(w):
    x = w.pick(rank=1)
    w.reduce(x, some_axes(w, x), keep=w.chance(0.3))


def normalise(w):
    """A reduction that is read back along the axes it ran over, as in softmax: what fusing by rows is for."""
    x = w.pick("f", rank=1)
    total = w.reduce(x, some_axes(w, x), keep=True)
    w.emit(w.rng.choice(["{} - {}", "{} * {}", "pnp.sin({} + {})"]).format(x, total), x.shape, x.dtype, 2 * LIMIT)


def softmax(w):
    x = w.pick("f", rank=1)
    axis = w.rng.choice([x.ndim - 1, w.rng.randrange(x.ndim)])
    require(nonnegative(x.shape[axis] - 1))
    kept, where = replaced(x.shape, axis, 1), f"{axis}, keepdims=True"
    peak = w.derive(x, w.rng.choice(["{}", "lax.stop_gradient({})"]).format(f"pnp.max({x}, {where})"), kept)
    terms = w.emit(f"pnp.exp({x} - {peak})", x.shape, x.dtype, 1)
    total = w.emit(f"pnp.sum({terms}, {where})", kept, x.dtype)
    text, shape = w.rng.choice([(f"{terms} / {total}", x.shape), (f"{peak} + pnp.log({total})", kept)])
    w.emit(text, shape, x.dtype, LIMIT + math.log(w.count(x.shape[axis])))
    # Only the result is well conditioned, and has the derivative that finite differences find.
    w.visible = [y for y in w.visible if y not in (peak, terms, total)]


def locate(w):
    x = w.pick("ib", rank=1)
    axis = w.rng.randrange(x.ndim)
    require(nonnegative(x.shape[axis] - 1))
    name = w.rng.choice(["argmax", "argmin"])
    w.emit(f"pnp.{name}({x}, {axis})", replaced(x.shape, axis), "int64", below=x.shape[axis])


def running_total(w):
    x = w.pick("fi", rank=1)
    axis = w.rng.randrange(x.ndim)
    where, terms = f"{axis}, reverse={w.chance(0.4)}", w.size(x.shape[axis] + 1)
    choices = [f"lax.cumsum({{}}, {where})", f"lax.cumprod({{}}, {where})"]
    if x.kind == "f":
        choices = [f"{choices[0]} / {terms}"] * 3 + [f"lax.cumprod(1 + {{}} / {terms}, {where}) * 0.25"]
    # Among tied elements, JAX shares out the derivative of a running maximum in another way.
    if w.may_jump(x) and not (w.portable and x.kind == "f"):
        choices += [f"lax.cummax({{}}, {where})", f"lax.cummin({{}}, {where})"]
    w.derive(x, w.rng.choice(choices).format(x), x.shape)


def sort(w):
    x = w.pick("fi", rank=1)
    require(w.may_jump(x))
    w.derive(x, f"lax.sort({x}, {w.rng.randrange(x.ndim)})", x.shape)


def contract(w):
    x = w.pick("f" if w.chance(0.9) else "i", rank=w.rng.choice([1, 2, 2]))
    axes = w.rng.sample(range(x.ndim), x.ndim)
    summed = [axes.pop() for _ in range(min(x.ndim, w.rng.choice([1, 1, 1, 1, 2, 0])))]
    batch = [axes.pop()] if axes and w.chance(0.3) else []
    own = [w.draw_size() for _ in range(w.rng.choice([0, 1, 1, 1, 1, 2]))]
    layout = [*((axis, x.shape[axis]) for axis in summed + batch), *((None, size) for size in own)]
    w.rng.shuffle(layout)
    partners = [axis for axis, _ in layout]
    y = w.obtain(tuple(size for _, size in layout), x.dtype, new=0.7)
    numbers = tuple((tuple(group), tuple(map(partners.index, group))) for group in (summed, batch))
    shape = [x.shape[axis] for axis in batch + sorted(axes)] + [size for axis, size in layout if axis is None]
    terms = math.prod(x.shape[axis] for axis in summed)
    require(w.count(*shape, terms) * w.repeats <= 60 * w.most_elements)
    text = f"lax.dot_general({x}, {y}, {numbers})" + f" / {w.size(terms + 1)}" * (x.kind == "f")
    w.emit(text, shape, x.dtype, x.bound * y.bound)


OPERATIONS = INDEXING | {
    unary: 8,
    binary: 14,
    outer: 2,
    where: 3,
    cast: 2,
    count_up: 1,
    fill: 1,
    mask_by_position: 1,
    broadcast: 2,
    reshape: 4,
    transpose: 3,
    flip: 2,
    roll: 1,
    stencil: 2,
    pad: 2,
    concatenate: 2,
    stack: 2,
    reduce: 7,
    normalise: 4,
    softmax: 2,
    locate: 1,
    running_total: 4,
    sort: 1,
    contract: 6,
}
ROW_OPERATIONS = {unary, binary, outer, where, reduce, normalise, softmax, contract}
