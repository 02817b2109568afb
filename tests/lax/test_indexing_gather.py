"""`lax.gather` and the scatters, against their definition written as loops, which is checked against JAX."""

import jax
import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, check_sizes, check_values

import polyad as pa
from polyad import lax

RNG = np.random.default_rng(0)
COMBINERS = {
    "scatter": lambda old, new: new,
    "scatter_add": np.add,
    "scatter_sub": np.subtract,
    "scatter_mul": np.multiply,
    "scatter_min": np.minimum,
    "scatter_max": np.maximum,
}


def random_layout(rng):
    """An operand, starts of which some do not fit, the five lists of axes, and the window's shape."""
    shape = rng.integers(1, 5, rng.integers(1, 4))
    roles = rng.choice(["kept", "kept", "collapsed", "batch"], len(shape))
    kept, collapsed, batch = (np.flatnonzero(roles == role) for role in ("kept", "collapsed", "batch"))
    indexed = rng.permutation([axis for axis in (*kept, *collapsed) if rng.random() < 0.8]).astype(int)
    sizes = np.where(roles == "kept", rng.integers(1, shape + 1), 1)
    positions = rng.integers(1, 4, len(batch) + rng.integers(0, 3))
    paired = rng.permutation(len(positions))[: len(batch)]
    positions[paired] = shape[batch]
    offsets = np.sort(rng.permutation(len(positions) + len(kept))[: len(kept)])
    starts = rng.integers(-1, (shape - sizes)[indexed] + 2, (*positions, len(indexed)))
    numbers = [tuple(axes.tolist()) for axes in (offsets, collapsed, indexed, batch, paired)]
    return rng.normal(size=shape), starts, numbers, tuple(sizes.tolist())


def windows(x, starts, numbers, sizes, mode):
    """Each position, with the index of its window in `x`, or None if that is dropped."""
    _, collapsed, indexed, batch, paired = map(list, numbers)
    for position in np.ndindex(starts.shape[:-1]):
        start = np.zeros(x.ndim, int)
        start[indexed], start[batch] = starts[position], np.array(position, int)[paired]
        clipped = start.clip(0, np.subtract(x.shape, sizes))
        index = [k if axis in collapsed + batch else slice(k, k + sizes[axis]) for axis, k in enumerate(clipped)]
        yield position, tuple(index) if mode == "clip" or (clipped == start).all() else None


def looped_gather(x, starts, numbers, sizes, mode):
    extents = np.delete(sizes, numbers[1] + numbers[3])
    result = np.full((*starts.shape[:-1], *extents), np.nan)
    for position, index in windows(x, starts, numbers, sizes, mode):
        if index is not None:
            result[position] = x[index]
    return np.moveaxis(result, range(-len(extents), 0), numbers[0])


def looped_scatter(name, x, starts, updates, numbers, sizes, mode):
    x, updates = x.copy(), np.moveaxis(updates, numbers[0], range(-len(numbers[0]), 0))
    for position, index in windows(x, starts, numbers, sizes, mode):
        if index is not None:
            x[index] = COMBINERS[name](x[index], updates[position])
    return x


def gather_and_scatter(numbers, sizes, names=COMBINERS, modes=("clip", "fill"), library=lax):
    """A function that gathers, and scatters something of that shape in each way, and its oracle."""
    reading, writing = library.GatherDimensionNumbers(*numbers), library.ScatterDimensionNumbers(*numbers)

    def combined(gather, scatter):
        def function(x, starts):
            updates = gather(x, starts, "clip") ** 2 + 0.25
            scattered = [scatter(name, x, starts, updates, mode) for name in names for mode in modes]
            return [gather(x, starts, mode) for mode in modes] + scattered

        return function

    return combined(
        lambda x, starts, mode: library.gather(x, starts, reading, sizes, mode=mode),
        lambda name, x, starts, v, mode: getattr(library, name)(x, starts, v, writing, mode=mode),
    ), combined(
        lambda x, starts, mode: looped_gather(x, starts, numbers, sizes, mode),
        lambda name, x, starts, v, mode: looped_scatter(name, x, starts, v, numbers, sizes, mode),
    )


def test_random_layouts():
    rng = np.random.default_rng(0)
    for trial in range(80):
        x, starts, numbers, sizes = random_layout(rng)
        function, oracle = gather_and_scatter(numbers, sizes, rng.choice(list(COMBINERS), 2))
        run = pa.jit(function) if trial < 4 else function
        assert_same(run(x, starts), oracle(x, starts), f"{x.shape}, {starts.shape}, {numbers}, {sizes}")


# Overlapping windows along the last axis, a collapsed axis, and a batching axis that comes second.
NUMBERS, SIZES = [(1,), (0,), (2, 0), (1,), (1,)], (1, 1, 2)


def test_the_definition_is_jax():
    function, oracle = gather_and_scatter(NUMBERS, SIZES, ["scatter_add"], library=jax.lax)
    x, starts = RNG.normal(size=(3, 2, 4)), RNG.integers(-1, 4, (5, 2, 2))
    assert_same(jax.jit(function)(x, starts), oracle(x, starts))


def test_under_transformations():
    make = lambda n, *batch: [RNG.normal(size=(*batch, 2, n, 4)), RNG.integers(-1, 4, (*batch, 3, n, 2))]
    function, oracle = gather_and_scatter(NUMBERS, SIZES, ["scatter_max"], ["clip"])
    check_sizes(function, make, ("2, n, 4", "3, n, 2"), oracle)
    check_batching(function, make(2, 3), oracle)
    function, oracle = gather_and_scatter(NUMBERS, SIZES, ["scatter"], ["clip"])
    check_derivatives(function, *make(2), oracle=oracle)


def test_scatter_apply():
    numbers, starts = lax.ScatterDimensionNumbers((1,), (), (0,)), np.array([[0], [1], [3]])
    double = lambda x: lax.scatter_apply(x, starts, lambda e: 2 * e, numbers, update_shape=(3, 2), mode="drop")
    check_values(double, [np.ones(4)], lambda x: x * [2, 4, 2, 1])


@pytest.mark.parametrize(
    ("starts", "numbers", "sizes", "error", "message"),
    [
        ([[2]], [(1, 2), (), (0,)], (2, 4), IndexError, "window of size 2 at index 2 is out of bounds"),
        ([[-1]], [(1,), (0,), (0,)], (1, 4), IndexError, "index -1 is out of bounds"),
        ([[0, 0]], [(1,), (0,), (0,)], (1, 4), pa.ShapeError, "last axis of the indices"),
        ([[0]], [(1,), (0,), (0,)], (2, 4), pa.ShapeError, "slice_sizes"),
        ([[0]], [(1,), (0,), (0,)], (1, 5), pa.ShapeError, "size 5 does not fit"),
        ([[0]], [(2, 1), (), (0,)], (1, 4), pa.ShapeError, "increasing order"),
        ([[0]], [(1,), (2,), (0,)], (1, 4), pa.ShapeError, "collapsed"),
        ([[0]], [(), (1,), (1,), (0,), (0,)], (1, 1), pa.ShapeError, "batching axes"),
        ([[0.0]], [(1,), (0,), (0,)], (1, 4), TypeError, "must be integers"),
    ],
)
def test_bad_arguments(starts, numbers, sizes, error, message):
    with pytest.raises(error, match=message):
        lax.gather(np.ones((3, 4)), np.array(starts), lax.GatherDimensionNumbers(*numbers), sizes)
