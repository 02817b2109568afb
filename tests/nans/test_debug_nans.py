"""`debug_nans` reports the first NaN that reaches a result, and nothing else."""

import gc
import inspect
import re
import threading

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, sparse, te
from polyad.nans import marks

X = np.array([4.0, 0.0, -1.0])


def at(text, function):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (k for k, line in enumerate(lines) if text in line)
    return f"{__file__}:{first + offset}"


def report(function, *args):
    with pytest.raises(FloatingPointError) as caught, pa.debug_nans():
        function(*args)
    return str(caught.value)


def quiet(function, *args):
    with pa.debug_nans():
        return function(*args)


def once_round(f):
    return lambda x: lax.while_loop(lambda state: state[0] < 1, lambda state: (state[0] + 1, f(state[1])), (0, x))[1]


# Each leaves a function of a vector as it is.
AROUND = {
    "eager": lambda f: f,
    "jit": pa.jit,
    "nested jit": lambda f: pa.jit(lambda x: pa.jit(f)(x)),
    "vmap": pa.vmap,
    "scan": lambda f: lambda x: lax.scan(lambda c, v: (c, f(v)), 0, x)[1],
    "map": lambda f: lambda x: lax.map(f, x),
    "while": once_round,
    "cond": lambda f: lambda x: lax.cond(x[0] == x[0], f, pnp.sin, x),
    "vmap of cond": lambda f: pa.vmap(lambda v: lax.cond(v == v, once_round(f), pnp.sin, v)),
    "checkpoint": pa.checkpoint,
    "index notation": lambda f: lambda x: te.compute(x.shape, lambda i: f(pnp.asarray(x)[i])),
}
summed = lambda f: lambda x: f(x).sum()
DERIVATIVES = {
    "grad": lambda f: pa.grad(summed(f)),
    "jit of grad": lambda f: pa.jit(pa.grad(summed(f))),
    "vjp": lambda f: lambda x: pa.vjp(f, x)[1](np.ones(3)),
    "jvp": lambda f: lambda x: pa.jvp(f, (x,), (np.ones(3),)),
    "jacfwd": pa.jacfwd,
    "jacrev": pa.jacrev,
}


@pytest.mark.parametrize("name", AROUND)
def test_the_nan_that_reaches_the_result_is_found_and_not_one_that_is_discarded(name):
    def f(x):
        discarded = pnp.where(x > 0, pnp.sqrt(x), 0)
        pnp.arcsin(x)
        return 2 * pnp.log(x) + discarded

    message = report(AROUND[name](f), X)
    assert message.startswith("a NaN reached index [2] of ")
    assert f"in the forward pass, at {at('log', f)}: return 2 * pnp.log(x) + discarded\n" in message
    assert "by log(-1.0)" in message


@pytest.mark.sampled(3)
@pytest.mark.parametrize("mode", DERIVATIVES)
@pytest.mark.parametrize("name", AROUND)
def test_zero_times_infinity_is_reported_unless_its_branch_is_discarded(name, mode):
    def singular(x):
        root = pnp.sqrt(x)
        return pnp.cos(root)

    def guarded(x):
        return pnp.where(x > 0, singular(x), 0)

    message = report(DERIVATIVES[mode](AROUND[name](singular)), abs(X))
    assert message.startswith("a NaN reached") and "A zero slope met an infinite one" in message
    forward = mode in ("jvp", "jacfwd")
    assert (
        f"tangent pass of cos, at {at('cos', singular)}"
        if forward
        else f"backward pass of sqrt, at {at('sqrt', singular)}"
    ) in message
    assert re.search(r"by inf \* -0.0" if forward else r"by -?0.0 / 0.0", message)
    derivative = pa.tree.leaves(quiet(DERIVATIVES[mode](AROUND[name](guarded)), X))[-1]
    np.testing.assert_allclose(np.reshape(derivative, (-1, 3)).sum(0), [-np.sin(2) / 4, 0, 0])


@pa.custom_jvp
def double(x):
    return 2 * x


double.defjvp(lambda primals, tangents: (double(*primals), 2 * tangents[0]))

HARMLESS = {
    "an element that is not read": lambda x: pnp.sqrt(x)[:1],
    "a gather": lambda x: pnp.sqrt(x)[np.array([0, 0])],
    "an element that is overwritten": lambda x: pnp.sqrt(x).at[1:].set(0),
    "a filter": lambda x: pnp.sqrt(x)[x > 0],
    "maximum before": lambda x: pnp.sqrt(pnp.maximum(x - 1, 0)),
    "maximum after": lambda x: pnp.maximum(pnp.cos(pnp.sqrt(abs(x))), 2),
    "a mask": lambda x: (x > 0) * pnp.sqrt(abs(x)),
    "rows of a product": lambda x: pnp.where(x > 0, (pnp.sqrt(abs(x))[:, None] * np.ones(2)) @ np.ones(2), 0),
    "a custom rule between": lambda x: pnp.where(x > 0, double(pnp.sqrt(x)), 0),
    "an infinite slope alone": lambda x: pnp.sqrt(double(abs(x))),
    "nansum": lambda x: pnp.nansum(pnp.sqrt(x - 1))[None],
    "a constant": lambda x: pnp.nanmax(pnp.where(x > 0, x, np.nan))[None],
    "powers": lambda x: x**0.0 + x**2.0 + abs(x) ** 1.5,
}


@pytest.mark.parametrize("name", HARMLESS)
def test_no_finding_and_the_same_numbers(name):
    f = HARMLESS[name]
    for function in f, pa.jit(f), pa.grad(summed(f)), pa.jit(pa.grad(summed(f))), pa.jacfwd(f), pa.jacrev(f):
        with pa.disable_jit():
            expected = function(X)
        np.testing.assert_allclose(quiet(function, X), expected)


def test_higher_derivatives_and_tangents_that_are_zero():
    guarded = lambda x: pnp.where(x > 0, pnp.sqrt(x), 0).sum()
    for second in pa.hessian(guarded), pa.jacrev(pa.grad(guarded)), pa.jacfwd(pa.jacfwd(guarded)):
        np.testing.assert_allclose(quiet(second, X), np.diag([-1 / 32, 0, 0]))
    np.testing.assert_array_equal(quiet(pa.jvp, pnp.sqrt, (X[:2],), (np.array([1.0, 0.0]),))[1], [0.25, 0])


@pytest.mark.parametrize("mode", DERIVATIVES)
def test_the_length_of_a_zero_vector(mode):
    derivative = DERIVATIVES[mode](lambda x: x + pnp.sqrt(pnp.sum(x * x)))
    assert np.isin(pa.tree.leaves(quiet(derivative, np.zeros(3)))[-1], [0, 1]).all()


def test_the_first_of_those_that_reach_the_result_is_reported():
    def f(x):
        early, late = pnp.arccos(x), pnp.sqrt(-x)
        return {"a": late.sum(), "b": (early + late)[:2]}

    message = report(pa.jit(f), X)
    assert message.startswith("a NaN reached index [0] of result['b']")
    assert message.endswith("by acos(4.0), at index [0]")


MOVES = {
    "sum": lambda y: y.sum(1)[1],
    "product": lambda y: (y @ np.ones((2, 3)))[1],
    "transposed product": lambda y: (np.ones((3, 2)) @ y.T)[:, 1],
    "cumsum": lambda y: y.cumsum(1)[1],
    "sort": lambda y: pnp.sort(y, 1)[1],
    "scatter": lambda y: pnp.zeros(2).at[np.array([[0, 0], [1, 1]])].add(y)[1],
    "pad": lambda y: pnp.pad(y.T[::-1], 1)[:, 2],
    "solve": lambda y: pnp.linalg.solve(np.eye(2) + y[:, None], np.ones((2, 2, 1)))[1],
}


@pytest.mark.parametrize("name", MOVES)
def test_provenance_follows_each_element(name):
    x = np.array([[-1.0, 1.0], [1.0, -2.0]])
    assert report(pa.jit(lambda x: MOVES[name](pnp.log(x))), x).endswith("by log(-2.0), at index [1, 1]")


def test_the_operands_of_other_operations():
    big = np.array([[1.0, 2.0], [np.inf, -np.inf]])
    assert report(lambda: pnp.sum(big, 1)).endswith("by sum([inf, -inf]), at index [1]")
    assert report(lambda: pnp.matmul(big, np.ones(2))).endswith("by matmul([inf, -inf], [1.0, 1.0]), at index [1]")
    assert "by cholesky([[-1.0, -0.0], [-0.0, -1.0]])" in report(pnp.linalg.cholesky, -np.eye(2))
    assert "with 2 infinite" in report(pnp.sum, np.concatenate([np.ones(9), big[1], np.ones(9)]))
    for dtype in pnp.bfloat16, "float32", "complex128":
        assert "inf" in report(lambda x: x - x, pnp.asarray(big, dtype))


def test_iterations_of_nested_loops_are_those_of_the_forward_pass():
    def f(w, xs):
        def row(total, values):
            return lax.fori_loop(0, 3, lambda i, t: t + pnp.cos(pnp.sqrt(w - 1 + values[i])), total), None

        return lax.scan(row, 0.0, xs)[0]

    xs = np.ones((5, 3))
    trips = f"in iteration 1 of the loop at {at('scan', f)}\n  in iteration 2 of the loop at {at('fori_loop', f)}\n"
    for around in lambda f: f, pa.jit:
        xs[1, 2] = -1
        assert re.search(f"forward pass.*\n  {re.escape(trips)}  by sqrt", report(around(f), 1.0, xs))
        xs[1, 2] = 0
        assert re.search(f"backward pass of sqrt.*\n  {re.escape(trips)}", report(around(pa.grad(f)), 1.0, xs))


def test_while_loops_and_reversed_scans():
    def descend(x):
        return lax.while_loop(lambda s: s[0] > -1, lambda s: (s[0] - 1, s[1] + pnp.cos(pnp.sqrt(s[0]))), (x, 0.0))[1]

    assert re.search(r"forward pass.*\n  in iteration 3 ", report(descend, 2.5))
    assert re.search(r"backward pass.*\n  in iteration 2 ", report(pa.grad(descend), 2.0))
    assert quiet(pa.grad(descend), -3.0) == 0
    backwards = lambda x: lax.scan(lambda c, v: (c + pnp.log(v), c), 0.0, x, reverse=True)
    assert "in iteration 2 " in report(backwards, X)
    np.testing.assert_allclose(quiet(backwards, np.exp(X))[1], [-1, -1, 0])
    assert quiet(backwards, X[:0])[1].shape == (0,)


@pytest.mark.parametrize("around", [lambda f: f, pa.jit])
def test_a_nan_of_the_derivative_alone(around):
    def f(x):
        return pnp.sqrt(x) - pnp.sqrt(2 * x)

    assert re.search(
        f"the gradient. .*\n  in the backward pass .*, at {at('sqrt', f)}", report(pa.grad(around(f)), 0.0)
    )
    message = report(around(lambda x: pa.jvp(f, (x,), (1.0,))), 0.0)
    assert re.search(f"in the tangent pass of sub, at {at('sqrt', f)}.*\n  by inf \\+ -inf", message)
    assert quiet(around(pa.grad(pnp.log)), -2.0) == -0.5  # The value is dropped.
    assert "forward pass" in report(around(pa.value_and_grad(pnp.log)), -2.0)


@pytest.mark.parametrize("around", [lambda f: f, pa.jit])
def test_custom_rules(around):
    @pa.custom_vjp
    def magnitude(x):
        return pnp.sqrt(x * x + x)

    def backward(x, cotangent):
        return (cotangent * x / magnitude(x),)

    magnitude.defvjp(lambda x: (magnitude(x), x), backward)

    def loss(x):
        return magnitude(x) + 1

    message = report(pa.grad(around(loss)), 0.0)
    assert f"in the backward pass of magnitude, at {at('magnitude', loss)}" in message
    assert re.search(f"in its rule, at {at('return', backward)}.*\n  by 0.0 / 0.0", message)
    assert f"forward pass, at {at('sqrt', magnitude)}" in report(pa.value_and_grad(around(loss)), -0.5)


def test_a_nan_that_came_in():
    x = np.array([1.0, np.nan])
    step = lambda params, data: pnp.log(-params["w"]) + pnp.sum(data["x"])
    for function in pa.jit(step), pa.value_and_grad(step):
        assert report(function, {"w": 1.0}, {"x": x}).endswith("It came in with index [1] of the argument data['x'].")
    assert report(pa.jit(lambda v: v), np.nan) == "a NaN reached the result. It came in with the argument v."
    assert "index [1] of an array from outside" in report(pa.jit(lambda v: v * x), 1.0)
    assert "a constant" in report(pa.jit(lambda v: pnp.where(v > 0, v, np.nan)), X)
    assert quiet(pa.jit(lambda v: v[0]), x) == 1


def test_what_counts_as_a_result_in_eager_code():
    with pa.debug_nans():
        logs = pnp.log(X)
        clean = pnp.where(X > 0, logs, 0)
        assert pnp.isnan(logs).any()
        for read in np.asarray, lambda y: float(y[2]), lambda y: y.tolist(), lambda y: y.item(2):
            with pytest.raises(FloatingPointError, match="Python read"):
                read(logs)
        with pa.debug_nans(False):
            assert np.isnan(pa.jit(pnp.log)(X)[2])
    assert np.isnan(logs[2]) and np.isfinite(clean).all()
    with pytest.raises(FloatingPointError, match="a result of the block"), pa.debug_nans():
        logs, clean = pnp.log(X), pnp.sin(X)


def test_as_a_decorator_only_what_is_returned_counts():
    @pa.debug_nans()
    def f(x, masked):
        logs = pa.jit(pnp.log)(x)
        return pnp.where(x > 0, logs, 0) if masked else logs

    assert f(X, True)[2] == 0
    with pytest.raises(FloatingPointError, match=r"log\(-1.0\)"):
        f(X, False)


def test_effects_happen_once():
    seen, device = [], pa.devices()[0]

    def body(total, _):
        x, _token = lax.infeed(lax.create_token(), pa.ShapeDtypeStruct((), float))
        pa.debug.callback(seen.append, x)
        return total * pnp.sqrt(x), None

    for x in [*X, 7.0]:
        device.transfer_to_infeed(x)
    assert "iteration 2" in report(
        pa.jit(pa.value_and_grad(pa.checkpoint(lambda w: lax.scan(body, w, length=3)[0]))), 1.0
    )
    assert seen == list(X)
    assert lax.infeed(lax.create_token(), pa.ShapeDtypeStruct((), float))[0] == 7


def test_it_leaves_no_mark_behind():
    f, x, elsewhere = pa.jit(lambda x: pnp.where(x > 0, pnp.log(x), 0)), pnp.zeros(2), []
    f(X), f(X[:2])
    expected = f(np.arange(-1.0, 4))
    before = f.stats()
    gc.collect()
    events = len(marks._events)
    with pa.debug_nans():
        results = [f(np.arange(-1.0, n)) for n in range(2, 5)]
        x[0], y = 1, pnp.zeros(2)
        thread = threading.Thread(target=lambda: elsewhere.append(float(pnp.log(-1.0))))
        thread.start(), thread.join()
    y[0] = 1
    assert f.stats() == before and len(marks._events) == events
    assert (results[-1] == expected).all() and np.isnan(elsewhere[0]) and np.isnan(pa.jit(pnp.log)(-1.0))


def test_it_cannot_begin_inside_a_transformation():
    inside = pa.jit(lambda x: quiet(pnp.sin, x))
    with pytest.raises(RuntimeError, match="cannot begin inside jit"):
        inside(1.0)
    assert quiet(inside, 0.0) == 0


def test_sparse_derivatives():
    slopes = sparse.jacobian(lambda x: pnp.sqrt(x) * x[0])
    curvature = sparse.hessian(lambda x: pnp.where(x > 0, pnp.sqrt(x), 0).sum())
    expected = slopes(X + 2).toarray(), curvature(X).toarray()
    with pa.debug_nans():
        np.testing.assert_allclose([slopes(X + 2).toarray(), curvature(X).toarray()], expected)
        with pytest.raises(FloatingPointError, match=r"(?s)stored entries.*test_debug_nans.py.*sqrt\(-1.0\)"):
            slopes(X + np.array([0, 1, 0]))
