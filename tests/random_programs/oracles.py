"""The checks that a random program must pass. Each raises if it does not."""

import types

import numpy as np
from laws.devices import poisoned_padding
from sampling import assert_agree, draw, flat, kind, largest, leaves, shape_at, widened

import polyad as pa
import polyad.numpy as pnp
from polyad.core.program import check_program
from random_programs.families import generate
from random_programs.fences import fenced
from random_programs.tunings import tuned

# Beyond this many examples, the eager oracle uses the real vmap.
MOST_EXAMPLES = 40


def load(program, library=pa, numpy=pnp, lax=pa.lax):
    namespace = {"pa": library, "pnp": numpy, "lax": lax}
    exec(compile(program.source, f"<seed {program.seed}>", "exec"), namespace)
    return namespace["main"]


def draw_arguments(program, sizes, stream=0):
    """Each argument has a stream of its own, so that it keeps its values while the program shrinks."""
    arrays = [np.zeros((sizes["m"], sizes["n"], 0))]
    for name in program.arguments:
        dtype, dims, below = program.types[name]
        rng = np.random.default_rng([program.seed, int(name[1:]), stream])
        arrays.append(draw(rng, shape_at(dims, sizes), dtype, *((0, *shape_at(below, sizes)) if below else ())))
    return arrays


def declared(program):
    return ("(m, n, 0)", *(f"[{program.types[name].dims}]" for name in program.arguments))


def looping_vmap(function, in_axes, out_axes):
    def mapped(*arguments):
        size = arguments[0].shape[in_axes[0]]
        if not 0 < size <= MOST_EXAMPLES:
            with pa.disable_jit(False):
                return pa.vmap(function, in_axes, out_axes)(*arguments)
        pairs = list(zip(arguments, in_axes, strict=True))
        rows = [function(*(x if a is None else x[(slice(None),) * a + (k,)] for x, a in pairs)) for k in range(size)]
        return tuple(map(pnp.stack, zip(*rows, strict=True), out_axes))

    return mapped


def run_eagerly(program, arguments):
    """The reference: NumPy evaluates each primitive, and Python runs every loop, branch and vmap."""
    plain = types.SimpleNamespace(**vars(pa) | {"vmap": looping_vmap, "checkpoint": lambda f: f})
    with pa.disable_jit():
        return load(program, plain)(*map(pnp.asarray, arguments))


def tolerance(program):
    return lambda _: 2e-4 if program.single else 1e-10


def compare(program, function, sizes):
    arguments = draw_arguments(program, sizes)
    expected = run_eagerly(program, arguments)
    arguments = list(map(fenced, arguments))
    for _ in range(2):  # The second call takes the fast entry, and memory that the first has freed.
        assert_agree(function(*arguments), expected, tolerance(program), f"at {sizes}")
    assert_agree(arguments, draw_arguments(program, sizes), lambda _: 0, "the arguments were changed")


def compile_checked(program, function, shapes):
    jitted = pa.jit(function, shapes=shapes)
    check_program(jitted.lower(*draw_arguments(program, program.sizes[0]))._variant.program)
    return jitted


def static(program):
    """Compiled for one size, against eager."""
    with tuned(program):
        compare(program, compile_checked(program, load(program), "static"), program.sizes[0])


def symbolic(program):
    """Compiled once for every size, against eager at several."""
    with tuned(program):
        jitted = compile_checked(program, load(program), declared(program))
        for sizes in program.sizes:
            compare(program, jitted, sizes)


def automatic(program):
    """With the sizes left for `jit` to discover, against eager at several, the smallest first."""
    jitted = pa.jit(load(program))
    for sizes in program.sizes[::-1]:
        compare(program, jitted, sizes)


def retraced(program):
    """Traced for each size, as a function that calls `len` is, with one piece of code for traces that are alike."""
    main, (m, n) = load(program), program.sizes[0].values()
    jitted = pa.jit(lambda sizes, *rest: main(np.zeros(tuple(map(int, sizes.shape))), *rest))
    for sizes in [{"m": m, "n": n}, {"m": m + 1, "n": n + 1}, {"m": m + 2, "n": n + 2}]:
        compare(program, jitted, sizes)


def unjitted(program):
    """With only its loops and inner functions compiled, and real vmaps, against eager."""
    main = load(program)
    compare(program, lambda *arguments: main(*map(pnp.asarray, arguments)), program.sizes[0])


def derivatives(program):
    """Compiled jvp against central differences, and compiled vjp against jvp by the adjoint identity."""
    main, sizes = load(program), program.sizes[0]
    arguments, directions = draw_arguments(program, sizes), draw_arguments(program, sizes, stream=1)
    moving = [k for k, x in enumerate(arguments) if kind(x.dtype) == "f"]

    def along(point, direction):
        def floats(*moved):
            given = dict(zip(moving, moved, strict=True))
            results = flat(main(*(given.get(k, x) for k, x in enumerate(point))))
            return [y for y in results if kind(y.dtype) == "f"]

        primals = [point[k] for k in moving]
        values, tangents = pa.jvp(floats, primals, [direction[k] for k in moving])
        weights = [pnp.cos(y) for y in values]
        return values, tangents, weights, pa.vjp(floats, *primals)[1](weights)

    with tuned(program):
        jitted = pa.jit(along, shapes=(declared(program),) * 2 if program.seed % 3 else "static")
        check_program(jitted.lower(tuple(arguments), tuple(directions))._variant.program)
        _, tangents, weights, cotangents = map(leaves, jitted(tuple(arguments), tuple(directions)))
    forward = [widened(t) * w for t, w in zip(tangents, weights, strict=True)]
    backward = [widened(c) * directions[k] for c, k in zip(cotangents, moving, strict=True)]
    gap = sum(map(np.sum, forward)) - sum(map(np.sum, backward))
    scale = sum(np.abs(terms).sum() for terms in forward + backward)
    assert abs(gap) <= tolerance(program)(None) * scale, f"vjp is not the adjoint of jvp: off by {gap} in {scale}"

    def check_differences(step):
        def values(offset):
            moved = [x + offset * directions[k] if k in moving else x for k, x in enumerate(arguments)]
            return leaves(jitted(tuple(map(np.asarray, moved)), tuple(directions))[0])

        pairs = list(zip(values(step), values(-step), strict=True))
        noise = largest(pairs) * 1e-14 / step
        assert_agree(tangents, [(a - b) / (2 * step) for a, b in pairs], lambda _: 1e-6, "jvp", noise / 1e-6)

    if not program.single:
        try:
            check_differences(1e-6)
        except AssertionError:  # The step may have crossed a threshold, which a shorter one is unlikely to.
            check_differences(1e-9)


class OracleFailed(Exception):
    """JAX has faults of its own, as in the gradient of a padding value alone."""


def against_jax(program):
    """Compiled, against JAX on the same source. The program must have been drawn as portable."""
    import jax

    arguments = draw_arguments(program, program.sizes[0])
    without_races = {"xla_cpu_experimental_ynn_fusion_type": ""}  # As in pjrt.py.
    try:
        expected = jax.jit(load(program, jax, jax.numpy, jax.lax), compiler_options=without_races)(*arguments)
    except Exception as error:
        raise OracleFailed from error
    assert_agree(pa.jit(load(program))(*arguments), expected, tolerance(program), "against JAX")


def on_xla(program):
    """Compiled by XLA for a bucket of sizes, with NaN in the padding, against eager."""
    jitted = pa.jit(load(program), shapes=declared(program), backend="xla")
    with poisoned_padding():
        for sizes in program.sizes[:2]:
            compare(program, jitted, sizes)


CHECKS = {f.__name__: f for f in (static, symbolic, automatic, retraced, unjitted, derivatives, against_jax, on_xla)}


def program_for(check, seed):
    """The seed's program, within what the check can take. `derivatives` adds an order of its own."""
    return generate(seed, portable=check == "against_jax", order=1 if check == "derivatives" else 2)
