"""Operators in index notation, convolutions and sparse Jacobians."""

import functools
import importlib
import importlib.util

import numpy as np
from libraries import gradient_call, load
from results import Result, listed, speedup
from timing import check_agreement, race, steady, timed

import polyad as pa
from polyad import sparse, te


def _correlate(x, w, stride):
    n, k = x.shape[0], w.shape[0]
    return te.compute((n - k) // stride + 1, lambda i: te.sum(k, lambda j: x[stride * i + j] * w[j]))


def adjoint(rounds, n=100_000):
    rng = np.random.default_rng(0)
    for stride in 1, 2:
        operator = functools.partial(_correlate, stride=stride)
        forward = pa.jit(operator, shapes=("n", None))
        pull = lambda x, w, cotangent, operator=operator: pa.vjp(lambda x: operator(x, w), x)[1](cotangent)[0]
        backward = pa.jit(pull, shapes="static")
        for size in n, 10 * n:
            x, w = rng.normal(size=size), rng.normal(size=9)
            cotangent, spread = forward(x, w), np.zeros(size - 8)
            spread[::stride] = cotangent
            check_agreement("adjoint", {"numpy": np.convolve(spread, w), "polyad": backward(x, w, cotangent)})
            calls = {
                "forward": functools.partial(forward, x, w),
                "adjoint": functools.partial(backward, x, w, cotangent),
            }
            seconds = steady(calls, rounds)
            title = f"correlation with stride {stride}, n={size}: adjoint against forward"
            yield Result(title, seconds["adjoint"] / seconds["forward"], 3, at_most=True, detail=listed(seconds))


def _layer_in_torch(w, x):
    torch = importlib.import_module("torch")
    # The same memory, which PyTorch calls channels-last.
    w, x = (
        torch.from_numpy(w).permute(3, 2, 0, 1).requires_grad_(),
        torch.from_numpy(x).permute(0, 3, 1, 2).requires_grad_(),
    )

    def gradient():
        dw, dx = torch.autograd.grad(torch.nn.functional.conv2d(x, w, padding=1).tanh().square().sum(), (w, x))
        return dw.permute(2, 3, 1, 0).numpy(), dx.permute(0, 2, 3, 1).numpy()

    return gradient


def layer(rounds):
    rng = np.random.default_rng(0)
    w, x = (
        rng.normal(0, scale, shape).astype("float32")
        for scale, shape in [(0.05, (3, 3, 32, 64)), (1, (32, 28, 28, 32))]
    )
    calls = {library: gradient_call(library, "convolutional_layer", [(w, x)]) for library in ("polyad", "jax")}
    if importlib.util.find_spec("torch"):
        calls["torch"] = _layer_in_torch(w, x)
    seconds = race("layer", calls, rounds)[1]
    for rival, name in ("jax", "JAX"), ("torch", "PyTorch"):
        title = f"float32 convolutional layer's gradient, against {name}"
        yield speedup(title, seconds, rival) if rival in seconds else Result(title, None)


def _with_asdex(u):
    jax, asdex = map(importlib.import_module, ("jax", "asdex"))
    compiled, u = jax.jit(asdex.jacobian(load("measures.programs", "jax").bratu, u)), jax.numpy.asarray(u)
    return lambda: jax.block_until_ready(compiled(u))


def _with_casadi(u):
    casadi, side = importlib.import_module("casadi"), int(len(u) ** 0.5)
    x = casadi.MX.sym("x", len(u))
    grid, row, column = casadi.reshape(x, side, side), casadi.MX.zeros(1, side), casadi.MX.zeros(side, 1)
    vertical = casadi.vertcat(grid[1:, :], row) + casadi.vertcat(row, grid[:-1, :])
    horizontal = casadi.horzcat(grid[:, 1:], column) + casadi.horzcat(column, grid[:, :-1])
    residual = casadi.vec(vertical + horizontal - 4 * grid + 6 / (side + 1) ** 2 * casadi.exp(grid))
    return functools.partial(casadi.Function("jacobian", [x], [casadi.jacobian(residual, x)]), casadi.DM(u))


def _first_call(prepare, u):
    call = prepare(u)
    return call, call()


def sparse_jacobian(rounds, side=300):
    residual, rng = load("measures.programs", "polyad").bratu, np.random.default_rng(0)
    u, direction = rng.random(side * side), rng.random(side * side)
    rivals = {
        "polyad": lambda u: functools.partial(sparse.jacobian(residual), u),
        "asdex": _with_asdex,
        "casadi": _with_casadi,
    }
    first, calls, products = {}, {}, {}
    for name in filter(importlib.util.find_spec, rivals):
        # Imports, and what a library compiles once per process, are paid on another function's small grid.
        warm = {"polyad": lambda u: functools.partial(sparse.jacobian(lambda x: x[1:] * x[:-1]), u)}
        _first_call(warm.get(name, rivals[name]), u[:16])
        first[name], (calls[name], matrix) = timed(functools.partial(_first_call, rivals[name], u))
        products[name] = (matrix.sparse() if name == "casadi" else matrix) @ direction
    check_agreement("sparse", products)
    seconds = steady(calls | {"residual": functools.partial(pa.jit(residual), u)}, rounds)
    for rival, name in ("asdex", "asdex"), ("casadi", "CasADi"):
        for times, when, target in (first, "first call", 1), (seconds, "later calls", None):
            title = f"{side}x{side} sparse Jacobian, {when}, against {name}"
            yield speedup(title, times, rival, target) if rival in times else Result(title, None)
    own = {name: seconds[name] for name in ("polyad", "residual")}
    title = f"{side}x{side} sparse Jacobian, later calls, in residuals"
    yield Result(title, own["polyad"] / own["residual"], 15, at_most=True, detail=listed(own))
