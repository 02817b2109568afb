"""Sparse products against SciPy's and JAX's, and the topology example against the best that JAX can do."""

import functools
import operator
import runpy

import numpy as np
import scipy.sparse
from libraries import HERE, awaited
from processes import can_measure_memory, in_child, peak_growth
from results import Result, listed, megabytes, speedup
from timing import check_agreement, race, steady, warm_up

import polyad as pa
from polyad import sparse

ELEMENTS_HIGH = 60


def _random(size, per_row):
    rng = np.random.default_rng(0)
    return scipy.sparse.random_array((size, size), density=per_row / size, format="csr", random_state=rng)


def _stencil(side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, "csr")


def products(rounds):
    import jax
    from jax.experimental.sparse import BCOO

    rng, transposed = np.random.default_rng(0), lambda a, x: a.T @ x
    matrices = {"a stencil": _stencil(500), "rows of 8": _random(100_000, 8), "rows of 400": _random(4000, 400)}
    cases = {"A @ x": (operator.matmul, ()), "A.T @ x": (transposed, ()), "A @ X": (operator.matmul, (16,))}
    for kind, a in matrices.items():
        for name, (product, columns) in cases.items():
            x = rng.normal(size=(a.shape[0], *columns))
            calls = {
                "polyad": functools.partial(pa.jit(product, shapes="static"), sparse.csr_array(a), x),
                "scipy": functools.partial(product, a, x),
                "BCOO": awaited("jax", jax.jit(product), BCOO.from_scipy_sparse(a), jax.numpy.asarray(x)),
            }
            seconds = race(name, calls, rounds)[1]
            for rival in "scipy", "BCOO":
                yield speedup(f"{name}, {kind}, against {rival}", seconds, rival, target=1)
    for kind, a in {"a stencil": _stencil(300), "rows of 40": _random(3000, 40)}.items():
        ours = sparse.csr_array(a)
        calls = {"polyad": functools.partial(pa.jit(operator.matmul), ours, ours), "scipy": lambda a=a: a @ a}
        check_agreement("A @ A", {name: call() @ np.arange(a.shape[0]) for name, call in calls.items()})
        yield speedup(f"A @ A, {kind}, against scipy", steady(calls, rounds), "scipy", target=1)


def _on_jax(example, beam, by_hand):
    """The example's step. The pattern is worked out beforehand, and `by_hand` spares the backward pass its solve."""
    import jax
    import jax.numpy as jnp
    from jax.experimental.sparse import BCOO, linalg

    numbers = np.full(beam.places[0].max() + 1, -1)
    numbers[beam.free] = np.arange(size := len(beam.free))
    rows, columns = (numbers[index] for index in beam.places)
    kept = np.flatnonzero((rows >= 0) & (columns >= 0))
    keys, places = np.unique(rows[kept] * size + columns[kept], return_inverse=True)
    rows, columns = (x.astype(np.int32) for x in np.divmod(keys, size))
    indptr = np.searchsorted(rows, np.arange(size + 1)).astype(np.int32)
    weights, volume, move = BCOO.from_scipy_sparse(beam.filter.to_scipy()), example["VOLUME"], example["MOVE"]

    def compliance(design):
        stiffness = example["VOID"] + (1 - example["VOID"]) * (weights @ design) ** example["PENALTY"]
        data = jnp.zeros(len(keys)).at[places].add(jnp.outer(stiffness, example["element_stiffness"]()).ravel()[kept])
        u = linalg.spsolve(jax.lax.stop_gradient(data) if by_hand else data, columns, indptr, beam.load)
        return 2 * beam.load @ u - data @ (u[rows] * u[columns]) if by_hand else beam.load @ u

    def step(design):
        value, slope = jax.value_and_grad(compliance)(design)
        cost = jax.grad(lambda design: jnp.mean(weights @ design))(design)
        wanted = lambda price: design * jnp.sqrt(jnp.maximum(-slope, 0) / (price * cost))
        updated = lambda price: jnp.clip(jnp.clip(wanted(price), design - move, design + move), 0, 1)

        def bisect(_, bounds):
            middle = jnp.sqrt(bounds[0] * bounds[1])
            return jnp.where(cost @ updated(middle) > volume, bounds.at[0].set(middle), bounds.at[1].set(middle))

        return updated(jax.lax.fori_loop(0, 30, bisect, jnp.array([1e-9, 1e9]))[1]), value

    return jax.jit(step)


def _step(rival):
    """A call of one step of the example, which is compiled already."""
    example = runpy.run_path(str(HERE.parent / "examples" / "topology.py"))
    beam = example["Beam"](ELEMENTS_HIGH)
    design = np.full(beam.filter.shape[0], example["VOLUME"])
    step = pa.jit(beam.step) if rival == "polyad" else _on_jax(example, beam, by_hand=rival == "JAX by hand")
    return awaited("polyad" if rival == "polyad" else "jax", step.lower(design).compile(), design)


def memory_of_steps(rival):
    warm_up("polyad" if rival == "polyad" else "jax", large=False)
    step = _step(rival)
    return peak_growth(lambda: [step() for _ in range(3)])


def topology(rounds):
    rivals = "polyad", "JAX", "JAX by hand"
    seconds = race("topology", {rival: _step(rival) for rival in rivals}, rounds)[1]
    peaks = {rival: in_child(memory_of_steps, rival) for rival in rivals} if can_measure_memory() else {}
    for rival in rivals[1:]:
        yield speedup(f"a step of topology optimisation, against {rival}", seconds, rival, target=1)
        ratio = peaks[rival] / peaks["polyad"] if peaks else None
        yield Result(f"topology optimisation, peak memory against {rival}", ratio, 1, detail=listed(peaks, megabytes))
