"""Checking derivatives against finite differences, for testing your own rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad.api.derivatives import jvp, vjp
from polyad.core import dtypes
from polyad.core.array import borrow
from polyad.core.values import NDArray, contents
from polyad.diagnostics.tracebacks import boundary
from polyad.trees import flatten, leaf_names

__all__ = ["check_grads", "check_jvp", "check_vjp"]

Function = Callable[..., Any]

# The step and the tolerance for each width of float, in bytes. A central difference is off by about
# step**2 + precision / step, so each step is near the cube root of its precision.
_DEFAULTS = {8: (1e-5, 1e-5), 4: (5e-3, 2e-3), 2: (6e-2, 1e-1)}


def _arrays(tree: Any) -> list[NDArray]:
    return [contents(borrow(leaf)) for leaf in flatten(tree)[0]]


def _like(tree: Any, arrays: Sequence[NDArray]) -> Any:
    return flatten(tree)[1].unflatten(arrays)


def _direction(tree: Any, seed: int) -> Any:
    """A random tangent. Integers have none, and get zeros."""
    normal = np.random.default_rng(seed).normal

    def draw(x: NDArray) -> NDArray:
        parts = normal(size=(2, *x.shape)) * dtypes.is_inexact(x.dtype)
        return np.asarray(parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0]).astype(x.dtype)

    return _like(tree, list(map(draw, _arrays(tree))))


def _wide(x: NDArray) -> NDArray:
    """In double precision. Integers have no derivative, and count as zero."""
    return np.where(dtypes.is_inexact(x.dtype), x.astype(complex if np.iscomplexobj(x) else float), 0)


def _difference(f: Function, args: Sequence[Any], tangents: Any, step: float) -> list[NDArray]:
    def at(scale: float) -> list[NDArray]:
        moved = [
            np.asarray(x + scale * t).astype(x.dtype) if dtypes.is_inexact(x.dtype) else x
            for x, t in zip(_arrays(args), _arrays(tangents), strict=True)
        ]
        return list(map(_wide, _arrays(f(*_like(args, moved)))))

    return [(after - before) / (2 * step) for after, before in zip(at(step), at(-step), strict=True)]


def _pairing(cotangents: Any, tangents: Any) -> float:
    pairs = zip(_arrays(cotangents), _arrays(tangents), strict=True)
    return float(sum(np.sum(_wide(c) * _wide(t)).real for c, t in pairs))


def _compare(found: Any, expected: Any, atol: float, rtol: float, message: str) -> None:
    names = leaf_names(flatten(found)[1], "result")
    for name, a, b in zip(names, _arrays(found), _arrays(expected), strict=True):
        np.testing.assert_(a.shape == b.shape, f"{message}: {name} has shape {a.shape}, but should have {b.shape}")
        np.testing.assert_allclose(_wide(a), _wide(b), rtol, atol, False, f"{message}, at {name}")


def _settings(args: Any, result: Any, *given: float | None) -> list[float]:
    widths = [x.real.dtype.itemsize for x in _arrays((args, result)) if dtypes.is_inexact(x.dtype)]
    step, tolerance = _DEFAULTS[max(2, min([8, *widths]))]
    return [default if x is None else x for x, default in zip(given, (tolerance, tolerance, step), strict=True)]


@boundary
def check_jvp(
    f: Function,
    f_jvp: Function,
    args: Sequence[Any],
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    err_msg: str = "",
) -> None:
    """Assert that `f_jvp(args, tangents)` gives the value of `f` and its derivative, in a random direction."""
    args, who = tuple(args), err_msg or "JVP"
    expected, tangents = f(*args), _direction(args, seed=0)
    atol, rtol, eps = _settings(args, expected, atol, rtol, eps)
    value, tangent = f_jvp(args, tangents)
    _compare(value, expected, atol, rtol, f"{who} changes the value")
    _compare(tangent, _difference(f, args, tangents, eps), atol, rtol, f"{who} differs from finite differences")


@boundary
def check_vjp(
    f: Function,
    f_vjp: Function,
    args: Sequence[Any],
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
    err_msg: str = "",
) -> None:
    """Assert that `f_vjp(*args)` gives the value of `f` and a pullback with <pullback(c), t> = <c, J t>."""
    args, who = tuple(args), err_msg or "VJP"
    expected, tangents = f(*args), _direction(args, seed=0)
    atol, rtol, eps = _settings(args, expected, atol, rtol, eps)
    value, pullback = f_vjp(*args)
    _compare(value, expected, atol, rtol, f"{who} changes the value")
    cotangent = _direction(expected, seed=1)
    found, wanted = (_pairing(pullback(cotangent), tangents), _pairing(cotangent, _difference(f, args, tangents, eps)))
    _compare(found, wanted, atol, rtol, f"{who} differs from finite differences")


@boundary
def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Assert that the derivatives of `f` at `args` match finite differences, in every mix of `modes` up to `order`."""
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(f'check_grads takes an order from 1 and modes of "fwd" and "rev", not {order}, {modes!r}')
    args = tuple(args)

    def check(f: Function, order: int, of: str) -> None:
        if "fwd" in modes:
            check_jvp(f, functools.partial(jvp, f), args, atol, rtol, eps, f"JVP{of}")
            if order > 1:
                tangents = _direction(args, seed=order)
                check(lambda *xs: jvp(f, xs, tangents)[1], order - 1, f" of JVP{of}")
        if "rev" in modes:
            check_vjp(f, functools.partial(vjp, f), args, atol, rtol, eps, f"VJP{of}")
            if order > 1:
                cotangent = _direction(f(*args), seed=order)
                check(lambda *xs: vjp(f, *xs)[1](cotangent), order - 1, f" of VJP{of}")

    check(f, order, "")
