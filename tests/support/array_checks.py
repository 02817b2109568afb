"""Checking a function of arrays against a NumPy oracle, in each way that it can be run."""

import functools

import numpy as np
from sampling import assert_agree, flat

import polyad as pa
import polyad.numpy as pnp


def assert_same(found, expected, context="", tolerance=1e-12, terms=0.0):
    assert_agree(found, expected, lambda _: tolerance, context, terms)


def eagerly(function, *arguments):
    return function(*map(pnp.asarray, arguments))


def check_values(function, arguments, oracle=None):
    """With no oracle, the function is its own, on NumPy's arrays."""
    expected = (oracle or function)(*arguments)
    assert_same(eagerly(function, *arguments), expected, "eager")
    assert_same(pa.jit(function)(*arguments), expected, "jit")


def check_sizes(function, make_arguments, shapes, oracle=None, lengths=(5, 0, 1, 2)):
    """Every length gives the oracle's results, and with declared or automatic sizes a new one needs no trace."""
    declared, automatic = pa.jit(function, shapes=shapes), pa.jit(function)

    def check(n, *runs):
        arguments = make_arguments(n)
        for run in runs:
            assert_same(run(*arguments), (oracle or function)(*arguments), f"length {n}")

    for n in (25, 27):  # The first is compiled for its own shape, and the second makes the axis symbolic.
        check(n, declared, automatic)
    assert declared.stats().traces == 1
    traces = automatic.stats().traces
    check(40, automatic)
    assert automatic.stats().traces == traces, automatic.explain()
    for n in lengths:
        check(n, declared, functools.partial(eagerly, function))


def summary(result, xp):
    """A scalar that depends on every element, and on where it is, and is not linear."""
    parts = [xp.ravel(part) for part in flat(result)]
    return sum(xp.sum(xp.sin(part + xp.arange(part.shape[0]) + k)) for k, part in enumerate(parts))


def check_derivatives(function, x, *rest, oracle=None):
    """Both modes, to second order, against central differences of the oracle. `x` is what varies."""
    direction, step = np.random.default_rng(0).normal(size=x.shape), 1e-4

    def loss(x, *rest):
        return summary(function(x, *rest), pnp)

    def forward_over_reverse(x, direction, *rest):
        gradient, product = pa.jvp(lambda x: pa.grad(loss)(x, *rest), (x,), (direction,))
        return gradient, pnp.sum(product * direction)

    def reverse_over_reverse(x, *rest):
        return pa.grad(lambda x: pnp.sum(pa.grad(loss)(x, *rest) * direction))(x)

    def at(offset):
        return summary((oracle or function)(x + step * offset, *rest), np)

    def slope(along):
        return (8 * (at(along) - at(-along)) - (at(2 * along) - at(-2 * along))) / (12 * step)

    gradient = np.reshape([slope(unit.reshape(x.shape)) for unit in np.eye(x.size)], x.shape)
    curvature = (at(direction) - 2 * at(0) + at(-direction)) / step**2
    compiled = pa.jit(forward_over_reverse)(x, direction, *rest)
    forward = eagerly(lambda x, *rest: pa.jvp(lambda x: loss(x, *rest), (x,), (direction,))[1], x, *rest)
    second = pnp.sum(eagerly(reverse_over_reverse, x, *rest) * direction)
    assert_same([compiled[0], forward], [gradient, slope(direction)], "first order", 1e-8)
    # The summary is a sum of sines, whose roundings the second difference magnifies.
    count = sum(map(np.size, flat((oracle or function)(x, *rest))))
    noise = 16 * np.finfo(float).eps * count**0.5 / step**2
    assert_same([compiled[1], second], [curvature] * 2, "second order", 1e-5, terms=noise / 1e-5)


def check_batching(function, batches, oracle=None):
    """`vmap` over each argument alone and over all of them, against a loop."""
    count = len(batches)
    choices = [tuple(0 if k == one else None for k in range(count)) for one in range(count)]
    choices += [(0,) * count] * (count > 1)

    def batched(*batches):
        return [
            pa.vmap(function, axes)(*(x[0] if axis is None else x for x, axis in zip(batches, axes, strict=True)))
            for axes in choices
        ]

    def looped(*batches):
        def example(axes, k):
            chosen = (x[0 if axis is None else k] for x, axis in zip(batches, axes, strict=True))
            return flat((oracle or function)(*chosen))

        return [
            [np.stack(parts) for parts in zip(*(example(axes, k) for k in range(len(batches[0]))), strict=True)]
            for axes in choices
        ]

    check_values(batched, batches, looped)
