"""Reading by index, against NumPy, and against JAX where NumPy has no such thing."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, check_sizes, check_values, eagerly

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


def random_slice(rng):
    start, stop = (None if rng.random() < 0.5 else int(rng.integers(-6, 7)) for _ in range(2))
    return slice(start, stop, [None, 1, 2, 3, -1, -2][rng.integers(6)])


def random_index(rng, shape):
    """A tuple of every kind of entry. Its arrays broadcast together."""
    entries, axis, count, dots = [], 0, int(rng.integers(0, 4)), False
    while axis < len(shape) and rng.random() < 0.9:
        size, kind = shape[axis], rng.choice(["slice", "slice", "new", "dots", "int", "array", "mask", "true"])
        if kind == "new":
            entries.append(None)
        elif kind == "true":
            entries.append(True)
        elif kind == "dots" and not dots:
            entries.append(...)
            axis, dots = int(rng.integers(axis, len(shape) + 1)), True
        elif kind == "int" and size:
            entries.append(int(rng.integers(-size, size)))
            axis += 1
        elif kind == "array" and size:
            entries.append(rng.integers(-size, size, [(), (count,), (2, 1), (2, count)][rng.integers(4)]))
            axis += 1
        elif kind == "mask" and size >= count and 0 not in shape:
            covered = shape[axis : axis + rng.integers(1, 3)]
            entries.append((rng.permutation(np.prod(covered)) < count).reshape(covered))
            axis += len(covered)
        else:
            entries.append(random_slice(rng))
            axis += 1
    return (*entries, *[slice(None)] * (len(shape) - axis) * dots)


def random_cases(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = tuple(rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 5], rng.integers(0, 5)).tolist())
        yield rng.normal(size=shape), random_index(rng, shape)


def read_and_write(x, index, values):
    return x[index], x.at[index].set(values), x.at[index].add(values), pa.vjp(lambda x: x[index], x)[1](values)


def numpy_read_and_write(x, index, values):
    written, added, pulled = x.copy(), x.copy(), np.zeros_like(x)
    written[index] = values
    np.add.at(added, index, values)
    np.add.at(pulled, index, values)
    return x[index], written, added, pulled


def test_random_indices_eagerly():
    for x, index in random_cases(0, 600):
        values = normal(*x[index].shape)
        found = read_and_write(pnp.asarray(x), index, values)
        assert_same(found, numpy_read_and_write(x, index, values), f"{x.shape} at {index}")


@pytest.mark.parametrize("symbolic", [False, True])
def test_random_indices_compiled(symbolic):
    for x, index in random_cases(1 + symbolic, 10):
        arrays = {k: entry for k, entry in enumerate(index) if isinstance(entry, np.ndarray)}

        def function(x, arrays, index=index):
            index = tuple(arrays.get(k, entry) for k, entry in enumerate(index))
            return read_and_write(x, index, x[index] ** 2)

        declared = not any(array.dtype == bool for array in arrays.values()) and symbolic
        shapes = (", ".join("abcd"[: x.ndim]), None) if declared else "static"
        expected = numpy_read_and_write(x, index, x[index] ** 2)
        assert_same(pa.jit(function, shapes=shapes)(x, arrays), expected, f"{x.shape} at {index}")


def test_slices_of_every_length():
    def slices(x):
        n = x.shape[0]
        fixed = [x[1:], x[:-1], x[::-1], x[::2], x[1::3], x[-2::-2], x[2:-2], x[:3], x[-3:], x[3:0:-1], x[9:]]
        return *fixed, x[: n // 2], x[n // 2 :], x[n - 2 :], x[n : n // 3 : -1], x[None, ..., 1], x[: 10**30]

    check_sizes(slices, lambda n: [normal(n, 2)], ("n, 2",), lengths=[0, 1, 2, 3, 4, 9, 10])


def test_integers_and_arrays_of_every_length():
    def reads(x, i):
        n = x.shape[0]
        return x[0], x[-1], x[n - 1], x[n // 2, 1], x[i], x[i, 1], x[i, i % 2], x[:, i % 2], x[::-2, [1, 0]]

    make = lambda n: [normal(n, 2), RNG.integers(-n, n, n - 1)]
    check_sizes(reads, make, ("n, 2", "m"), lengths=[1, 2, 3])


def test_traced_slices_follow_python():
    x, sliced = normal(5), pa.jit(lambda x, a, b, c: (x[a:b:c], x[a:], x[:b], x[::c], x[a:b:-2]))
    for a, b, c in itertools.product(range(-7, 8), range(-7, 8), [-3, -1, 1, 2, 9]):
        assert_same(sliced(x, a, b, c), [x[a:b:c], x[a:], x[:b], x[::c], x[a:b:-2]], f"{a}:{b}:{c}")
    assert sliced.stats().traces == 1
    with pytest.raises(ValueError, match="step of a slice cannot be zero"):
        sliced(x, 0, 1, 0)


def mixed_reads(x, i):
    return x[i], x[::-2, i[0]], x[i, 1:], x[i[:, None], i], x[1:3, None, ::2], x[..., i]


def test_derivatives_of_reads():
    check_derivatives(mixed_reads, normal(4, 4), np.array([3, -1, 0, 3]))


def test_batching_of_reads():
    check_batching(mixed_reads, [normal(3, 4, 4), RNG.integers(-4, 4, (3, 5))])


def test_nested_batching():
    x, i = normal(2, 5), RNG.integers(0, 5, (3, 4))
    read = lambda x, i: x[i]
    check_values(pa.vmap(pa.vmap(read, (None, 0)), (0, None)), [x, i], lambda x, i: x[:, i])
    check_values(pa.vmap(pa.vmap(read, (0, None)), (None, 0)), [x, i], lambda x, i: x[:, i].swapaxes(0, 1))


def test_narrow_indices_do_not_overflow():
    x = normal(300, 300)
    indices = [np.array([0, 127, -128 if name[0] == "i" else 255], name) for name in ("int8", "uint8", "uint64")]

    def reads(x, *indices):
        return [(x[i], x[i, i], x.take(i, 1), x[i[2] :, 0], x[i[1] : 0 : -1, 0]) for i in indices]

    check_values(reads, [x, *indices])


def test_an_unsigned_index_is_never_negative():
    for run in (eagerly, lambda function, *arguments: pa.jit(function)(*arguments)):
        with pytest.raises(IndexError, match="out of bounds"):
            run(lambda x, i: x[i], normal(3), np.uint64(2**64 - 1))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "complex64"])
def test_modes_match_jax(dtype):
    x, i = (normal(4, 3) * 9 + 30).astype(dtype), np.array([-9, -4, -1, 0, 3, 4, 99])

    def reads(xp, x, i):
        modes = [x.at[i].get(mode=mode) for mode in ("clip", "fill", "promise_in_bounds")]
        return *modes, x.at[i, i].get(mode="fill", fill_value=0), xp.take(x, i, 0, mode="fill")

    oracle = jax.jit(lambda x, i: reads(jnp, x, i))
    check_values(lambda x, i: reads(pnp, x, i), [x, i], oracle)


def test_negative_indices_need_not_wrap():
    x, i = np.array([1.0, 2.0, 3.0]), np.array([-1, 1])
    read = lambda x, i: [x.at[i].get(mode=mode, wrap_negative_indices=False) for mode in ("clip", "fill")]
    check_values(read, [x, i], lambda x, i: [np.array([1.0, 2.0]), np.array([np.nan, 2.0])])


def test_take_and_take_along_axis():
    def takes(xp, x, i):
        modes = [xp.take(x, 5 * i, 0, mode=mode) for mode in ("wrap", "clip")]
        along = [xp.take_along_axis(x, i, 0), xp.take_along_axis(x, i[:1] % 3, 1), xp.take_along_axis(x, i[0], None)]
        return xp.take(x, i), xp.take(x, i % 3, -1), xp.take(x, [0, -1], 0), xp.take(x, 0, 1), *modes, *along

    function, oracle = (lambda x, i, xp=xp: takes(xp, x, i) for xp in (pnp, np))
    make = lambda n: [normal(n, 3), RNG.integers(-n, n, (2, 3))]
    check_sizes(function, make, ("n, 3", None), oracle, lengths=[1])
    check_derivatives(lambda x, i: function(x, i)[4:], *make(3), oracle=lambda x, i: oracle(x, i)[4:])
    check_batching(function, [normal(2, 4, 3), RNG.integers(-4, 4, (2, 2, 3))], oracle)


def windows(x, i):
    return (
        lax.dynamic_slice(x, (i, 1), (2, 2)),
        lax.dynamic_slice_in_dim(x, i, x.shape[0] - 1),
        lax.dynamic_index_in_dim(x, i, 1, keepdims=False),
        lax.dynamic_update_slice(x, x[:2, :2] ** 2, pnp.stack([i, i])),
        lax.dynamic_update_slice_in_dim(x, x[:2] ** 2, i, 0),
        lax.dynamic_update_index_in_dim(x, x[:, 0] ** 2, i, 1),
        lax.slice(x, (1, 0), (x.shape[0], 3), (2, 2)),
        lax.slice_in_dim(x, -2, None),
        lax.index_in_dim(x, -1, 1),
    )


def numpy_windows(x, i):
    def at(axis, size):
        start = np.clip(i + x.shape[axis] * (i < 0), 0, x.shape[axis] - size)
        return slice(start, start + size)

    a, b, c = x.copy(), x.copy(), x.copy()
    a[at(0, 2), at(1, 2)], b[at(0, 2)], c[:, at(1, 1)] = x[:2, :2] ** 2, x[:2] ** 2, x[:, :1] ** 2
    return x[at(0, 2), 1:], x[at(0, len(x) - 1)], x[:, at(1, 1)][:, 0], a, b, c, x[1::2, ::2], x[-2:], x[:, -1:]


def test_dynamic_slices_clamp():
    starts = itertools.cycle([-99, -3, -1, 0, 1, 4, 99])
    make = lambda n: [normal(n, 3), np.int64(next(starts))]
    check_sizes(windows, make, ("n, 3", None), numpy_windows, lengths=[2, 3, 9, 6, 8])
    check_derivatives(windows, normal(4, 3), np.int64(-3), oracle=numpy_windows)
    check_batching(windows, [normal(3, 4, 3), np.array([-1, 1, 9])], numpy_windows)


BAD = [
    (lambda x: x[0, 0, 0], IndexError, r"too many indices: 3 for an array of shape \(3, 4\)"),
    (lambda x: x[..., ...], IndexError, "only one ellipsis"),
    (lambda x: x[1.0], IndexError, "the float 1.0"),
    (lambda x: x["a"], IndexError, "the str 'a'"),
    (lambda x: x[x], IndexError, r"float64\[3, 4\]"),
    (lambda x: x[[0, 1], [0, 1, 2]], IndexError, r"\(2,\) and \(3,\) do not broadcast"),
    (lambda x: x[x[0] > 0], IndexError, r"boolean index of shape \(4,\)"),
    (lambda x: x[::0], ValueError, "cannot be zero"),
    (lambda x: x[1.5:], TypeError, "integer"),
    (lambda x: x[x[0, 0] :], TypeError, "integer"),
    (lambda x: x[10**30], IndexError, "out of bounds"),
    (lambda x: x.at[0].get(mode="nearest"), ValueError, "no indexing mode 'nearest'"),
    (lambda x: pnp.take(x, np.array([0.5])), TypeError, "must be integers"),
    (lambda x: pnp.take(x[:0], np.array([0]), 0, mode="clip"), IndexError, "size 0"),
    (lambda x: pnp.take(x[:0], np.array([0]), 0, mode="wrap"), IndexError, "size 0"),
    (lambda x: pnp.take_along_axis(x, np.array([0]), 0), pa.ShapeError, "as many dimensions"),
    (lambda x: lax.dynamic_slice(x, (0, 0), (4, 1)), pa.ShapeError, r"\(4, 1\) does not fit"),
    (lambda x: lax.dynamic_slice(x, (0,), (1, 1)), pa.ShapeError, "start_indices has 1 entries"),
    (lambda x: lax.dynamic_update_slice(x, x.astype("float32"), (0, 0)), TypeError, "one dtype"),
    (lambda x: lax.slice(x, (2, 0), (1, 4)), pa.ShapeError, "not a range"),
    (lambda x: lax.index_in_dim(x, 3), IndexError, "index 3 is out of bounds for axis 0 with size 3"),
]


@pytest.mark.parametrize(("function", "error", "message"), BAD)
def test_bad_indices(function, error, message):
    for run in (function, pa.jit(function)):
        with pytest.raises(error, match=message):
            run(pnp.ones((3, 4)))
