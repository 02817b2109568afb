"""Operations that read or write chosen elements, in the form that `operations` describes."""

import math

from polyad.shapes.atoms import floordiv
from polyad.shapes.bounds import nonnegative
from random_programs.writer import along, listed, replaced, require


def window(w, x):
    """A basic index into `x`, and the shape that it selects."""
    index, shape = [], []
    for dim in x.shape:
        front, back, step = (w.rng.choice([0, 0, 1, 2]), w.rng.choice([0, 0, 1]), w.rng.choice([1, 1, 2, 3, -1, -2]))
        if w.chance(0.3) or not nonnegative(dim - front - back):
            front = back = 0
        if w.chance(0.15) and nonnegative(dim - front - 1):
            index.append(str(w.rng.choice([front, -1 - front])))
            continue
        ends = (front or "", -back or "") if step > 0 else (-1 - front if front else "", back - 1 if back else "")
        index.append("{}:{}".format(*ends) + f":{step}" * (step != 1))
        shape.append(floordiv(dim - front - back + abs(step) - 1, abs(step)))
    return f"[{', '.join(index)}]", tuple(shape)


def strided_slice(w):
    x = w.pick(rank=1)
    index, shape = window(w, x)
    w.derive(x, f"{x}{index}", shape)


def places(w, x):
    """An index into `x` by integer arrays, which repeat elements, and the shape that it selects."""
    axis = w.rng.randrange(x.ndim)
    stop = min(x.ndim, axis + w.rng.choice([1, 1, 2]))
    shape = tuple(w.draw_size() for _ in range(w.rng.choice([0, 0, 1, 1, 1, 2])))
    indices = ", ".join(w.index(shape, size) for size in x.shape[axis:stop])
    return along(axis, indices), (*x.shape[:axis], *shape, *x.shape[stop:])


def gather(w):
    x = w.pick(rank=1)
    index, shape = places(w, x)
    w.derive(x, f"{x}{index}", shape)


def update(w, x=None):
    x = x or w.pick(rank=1)
    index, shape = (places if w.chance(0.7) else window)(w, x)
    y = w.broadcastable(shape, x.dtype)
    choices = {
        "f": ["set({})", "set({})", *[f"add({{}} / {w.size(8 * math.prod(shape) + 8)})"] * 3],
        "i": ["set({})", "add({})", "multiply({})"],
        "b": ["set({})"],
    }[x.kind] + ["max({})", "min({})"] * w.may_jump(x)
    return w.emit(f"{x}.at{index}.{w.rng.choice(choices).format(y)}", x.shape, x.dtype, max(x.bound, y.bound))


def block(w, x):
    """The corner and shape of a block that fits in `x`. The corner may be out of range, since it is clamped."""
    shape = tuple(
        w.rng.choice([size for size in (dim, 1, 2, dim - 1) if nonnegative(dim - size) and nonnegative(size)])
        for dim in x.shape
    )
    return listed(
        w.obtain((), "int64", new=0.6) if size != dim else "0" for size, dim in zip(shape, x.shape, strict=True)
    ), shape


def dynamic_slice(w):
    x = w.pick(rank=1)
    corner, shape = block(w, x)
    w.derive(x, f"lax.dynamic_slice({x}, {corner}, {w.sizes(shape)})", shape)


def dynamic_update(w, x=None):
    x = x or w.pick(rank=1)
    corner, shape = block(w, x)
    return w.emit(f"lax.dynamic_update_slice({x}, {w.obtain(shape, x.dtype)}, {corner})", x.shape, x.dtype)


def out_of_range(w):
    """A read or a write with a mode that says what a wild index means."""
    x, size = w.pick("fi", rank=1), w.draw_size()
    axis = w.rng.randrange(x.ndim)
    require(nonnegative(x.shape[axis] - 1))
    index, shape = along(axis, str(w.obtain((size,), "int64", new=0.7))), replaced(x.shape, axis, size)
    if w.chance(0.5):
        mode = w.rng.choice(["mode='clip'", "mode='fill', fill_value=1"])
        w.emit(f"{x}.at{index}.get({mode})", shape, x.dtype)
    else:
        y = f"{w.broadcastable(shape, x.dtype)}" + f" / {w.size(size + 1)}" * (x.kind == "f")
        w.emit(f"{x}.at{index}.add({y}, mode='{w.rng.choice(['clip', 'drop'])}')", x.shape, x.dtype, 4)


def filtered(w):
    """A sum over rows whose number depends on data, which JAX cannot compile."""
    require(not w.portable)
    x = w.pick("f", rank=1)
    if w.chance(0.6):
        rows = f"{x}[{w.obtain(x.shape[:1], 'bool', new=0.6)}]"
    else:
        rows = f"{x}[{w.rng.choice([':{}', '{}:']).format(w.obtain((), 'int64', new=0.6))}]"
    form = w.rng.choice(["pnp.sin({0})", "{0}[::-1] * {0} / 2", "pnp.sin(pnp.cumsum({0}, 0) / {1})", "{0}[1::2]"])
    terms = w.size(x.shape[0] + 1)
    w.emit(f"pnp.sum({form.format(rows, terms)}, 0) / {terms}", x.shape[1:], x.dtype)


INDEXING = {strided_slice: 4, gather: 5, update: 7, dynamic_slice: 1, dynamic_update: 1, out_of_range: 2, filtered: 2}
