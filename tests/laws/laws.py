"""The laws. Each transforms a subject and holds the result, eager and compiled, to an independent oracle."""

import itertools

import ml_dtypes
import numpy as np
from sampling import assert_agree, kind, largest, leaves, shape_at, widened, with_bits

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.core.program import check_program
from polyad.core.trace import under
from polyad.nans.marking import Marking

# Vector code runs 8 float64 or 16 float32 lanes wide, along any axis, so each size meets those widths.
# The batch size is b.
LONG, SHORT = (
    [dict(zip("nmkb", sizes, strict=True)) for sizes in rows]
    for rows in [
        [(17, 3, 4, 2), (2, 17, 3, 3), (7, 9, 8, 2), (8, 16, 2, 2), (9, 2, 17, 8), (15, 8, 7, 2),
         (16, 7, 9, 3), (33, 5, 16, 2), (3, 2, 2, 17)],
        [(0, 3, 2, 2), (1, 1, 1, 1), (3, 0, 0, 2), (1, 4, 0, 2), (4, 1, 2, 0), (0, 0, 0, 1)],
    ]
)  # fmt: skip
SIZES = LONG + SHORT
# Eager code has no vectors, but pays for every call.
EAGER_SIZES = [LONG[0], *SHORT[:2]]

# Central differences are allowed this error relative to the derivative. However small that is, they are also off by
# the function's rounding over STEP, so NOISE times the function counts as a term of the derivative.
STEP, DIFFERENCE_ERROR = 1e-6, 1e-7
NOISE = 32 * np.finfo(np.float64).eps / STEP / DIFFERENCE_ERROR


def rounding(slack):
    """The error allowed, relative to an array's largest element. Half precision is computed in single."""
    return lambda dtype: slack * float(ml_dtypes.finfo(dtype).eps) * (2 if dtype.itemsize == 2 else 32)


def assert_rounds_to(subject, arrays, found, expected, label):
    assert_agree(found, expected, rounding(subject.slack), label, subject.terms(arrays))


def samples(operands, sizes=SIZES):
    rng = np.random.default_rng(0)
    return [(point, [operand.draw(rng, point) for operand in operands]) for point in sizes]


class Compiling:
    backend = "cpu"  # Set by --backend.


def jit(function, shapes=None, backend=None):
    return pa.jit(function, shapes=shapes, backend=backend or Compiling.backend)


def declared(function, operands, backend=None):
    return jit(function, [f"[{operand.dims}]" for operand in operands], backend)


def compiles(compiled):
    """XLA compiles for each bucket of sizes, which test_xla.py counts."""
    return compiled.stats().compiles if Compiling.backend == "cpu" else 0


def differentiable(subject):
    ((_, arrays),) = samples(subject.operands, LONG[:1])
    inexact_results = any(kind(y.dtype) in "fc" for y in subject.reference(*arrays))
    return inexact_results and any(operand.differentiable for operand in subject.operands)


def program_of(compiled, arrays):
    return compiled.lower(*arrays)._variant.program


def trials(function, operands, compiled=None):
    """Arguments, what `function` gives for them, and a label: compiled at every size, and eagerly at a few.

    This holds every law's function to two more laws: its program is well formed, and one compile serves every
    size. Only sizes 0 and 1 may need their own.
    """
    compiled = compiled or declared(function, operands)
    for sizes, arrays in samples(operands):
        yield arrays, compiled(*arrays), f"compiled at {sizes}"
        if sizes in LONG:
            assert compiled.stats().traces == 1 and compiles(compiled) <= 1, compiled.explain()
        if sizes in EAGER_SIZES:
            check_program(program_of(compiled, arrays))
            yield arrays, eagerly(function, arrays, step_by_step=sizes in SHORT), f"eager at {sizes}"


def eagerly(function, arrays, step_by_step=False):
    """Outside `jit`, a loop or a branch is still compiled, for the sizes at hand, unless `step_by_step`."""
    with pa.disable_jit(step_by_step):
        return function(*map(pnp.asarray, arrays))


def eager_matches_numpy(subject):
    for sizes, arrays in samples(subject.operands):
        found = eagerly(subject.function, arrays, step_by_step=True)
        assert_rounds_to(subject, arrays, found, subject.reference(*arrays), sizes)


def jit_matches_eager(subject):
    for arrays, found, label in trials(subject.function, subject.operands):
        expected = eagerly(subject.function, arrays, step_by_step=True)
        assert_rounds_to(subject, arrays, found, expected, label)


def static_sizes_match_numpy(subject):
    """Known sizes are other code: short loops unroll, and axes of size 1 broadcast."""
    compiled = jit(subject.function, "static")
    for sizes, arrays in samples(subject.operands, LONG[:2] + SHORT[:3]):
        assert_rounds_to(subject, arrays, compiled(*arrays), subject.reference(*arrays), sizes)


def automatic_sizes_compile_twice(subject):
    compiled = jit(subject.function)
    for sizes, arrays in samples(subject.operands):
        assert_rounds_to(subject, arrays, compiled(*arrays), subject.reference(*arrays), sizes)
        assert sizes in SHORT or compiles(compiled) <= 2, compiled.explain()


def vmap_matches_loop(subject):
    """Each operand comes twice, as a batch and as a value to share, and each mixture of the two is mapped."""
    count = len(subject.operands)
    mixtures = list(itertools.product([0, None], repeat=count))[:-1]
    batches = [operand._replace(dims=f"b, {operand.dims}") for operand in subject.operands]

    def mixed(axes, arrays):
        return [arrays[k if axis is None else count + k] for k, axis in enumerate(axes)]

    def mapped(*arrays):
        return [pa.vmap(subject.function, axes)(*mixed(axes, arrays)) for axes in mixtures]

    def looped(axes, arrays):
        shared = arrays[:count]
        examples = [mixed(axes, [*shared, *(x[i, ...] for x in arrays[count:])]) for i in range(len(arrays[-1]))]
        # The extra example gives an empty batch its types.
        return [np.stack(ys)[1:] for ys in zip(*itertools.starmap(subject.reference, [shared, *examples]), strict=True)]

    for arrays, found, label in trials(mapped, subject.operands + batches):
        expected = [looped(axes, arrays) for axes in mixtures]
        assert_rounds_to(subject, arrays, found, expected, f"in_axes {mixtures}, {label}")


class Derivatives:
    """Derivatives of a subject, as functions of its operands followed by a tangent for each differentiable one."""

    def __init__(self, subject):
        self.subject = subject
        self.places = [k for k, operand in enumerate(subject.operands) if operand.differentiable]
        self.operands = subject.operands + [subject.operands[k]._replace(bounds="") for k in self.places]

    def split(self, arrays, function=None):
        """The inexact results as a function of a list of primals, that list, and its tangents."""
        count = len(self.subject.operands)

        def restricted(primals):
            given = dict(enumerate(arrays[:count])) | dict(zip(self.places, primals, strict=True))
            return [y for y in (function or self.subject.function)(*given.values()) if kind(y.dtype) in "fc"]

        return restricted, [arrays[k] for k in self.places], list(arrays[count:])

    def first(self, *arrays):
        """The results, their tangents, cotangents for them, and what those pull back to."""
        f, x, tangents = self.split(arrays)
        y, pull_back = pa.vjp(f, x)
        cotangents = list(map(_uneven, y))
        return *pa.jvp(f, (x,), (tangents,)), cotangents, pull_back(cotangents)[0]

    def second(self, *arrays):
        """The gradient of half the squared results, and its derivative along the tangents in three ways.

        Squaring makes the cotangents vary, so that even a linear primitive's transpose is differentiated.
        """
        f, x, tangents = self.split(arrays)

        def loss(x):
            return sum(pnp.sum(pnp.real(y * y)) for y in f(x)) / 2

        gradient, forward_over_reverse = pa.jvp(pa.grad(loss), (x,), (tangents,))
        reverse_over_reverse = pa.vjp(pa.grad(loss), x)[1](tangents)[0]
        reverse_over_forward = pa.grad(lambda x: pa.jvp(loss, (x,), (tangents,))[1])(x)
        return gradient, [forward_over_reverse, reverse_over_reverse, reverse_over_forward]

    def differences(self, function, arrays):
        """The difference quotients, and the size of the terms of each."""
        f, x, tangents = self.split(arrays, function)
        ahead, behind = (
            leaves(f([np.asarray(p + step * t) for p, t in zip(x, tangents, strict=True)])) for step in (STEP, -STEP)
        )
        quotients = [(a - b) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]
        return quotients, [NOISE * max(largest(y), self.subject.terms(arrays)) for y in ahead]


def _uneven(y):
    """An array like `y` that is neither zero nor uniform where `y` is. Its shape may be any symbolic one."""
    position = sum((2 + axis) * lax.broadcasted_iota("float32", y.shape, axis) for axis in range(y.ndim))
    return y + pnp.asarray(0.5 + position / 64, y.dtype)


_latest_trials = {}


def _first_order_trials(derivatives):
    """The laws of both modes follow each other, and the later one takes the trials of the earlier."""
    key = derivatives.subject.case.name, derivatives.subject.dtype, pa.config.settings, Compiling.backend
    if key not in _latest_trials:
        _latest_trials.clear()
        _latest_trials[key] = list(trials(derivatives.first, derivatives.operands))
    return _latest_trials[key]


def jvp_matches_differences(subject):
    derivatives = Derivatives(subject)
    for arrays, (results, tangents, _, _), label in _first_order_trials(derivatives):
        reference, x, _ = derivatives.split(arrays, subject.reference)
        assert_rounds_to(subject, arrays, results, reference(x), f"values, {label}")
        expected, terms = derivatives.differences(subject.smooth, arrays)
        assert_agree(tangents, expected, lambda _: DIFFERENCE_ERROR, f"tangents, {label}", terms)


def vjp_is_adjoint_of_jvp(subject):
    """Re <c, J t> == Re <J' c, t>, with no conjugates, as in JAX."""
    derivatives = Derivatives(subject)
    for arrays, found, label in _first_order_trials(derivatives):
        _, pushed, cotangents, pulled = map(leaves, found)
        tangents = derivatives.split(arrays)[2]
        assert [(x.dtype, x.shape) for x in pulled] == [(x.dtype, x.shape) for x in tangents], label
        left, right = (
            np.concatenate([(a * b).ravel() for a, b in zip(*pair, strict=True)])
            for pair in [(cotangents, pushed), (pulled, tangents)]
        )
        allowed = rounding(max(subject.slack, 1))(left.dtype) * (np.abs(left).sum() + np.abs(right).sum())
        assert abs((left.sum() - right.sum()).real) <= allowed, f"{label}: {left.sum()} and {right.sum()}"


def second_order_matches_differences(subject):
    derivatives = Derivatives(subject)
    compiled = declared(derivatives.second, derivatives.operands)
    for arrays, (_, found), label in trials(derivatives.second, derivatives.operands, compiled):
        tangents = derivatives.split(arrays)[2]
        expected, terms = derivatives.differences(lambda *x, t=tangents: compiled(*x, *t)[0], arrays)
        assert_agree(found, [expected] * len(found), lambda _: DIFFERENCE_ERROR, label, terms * len(found))


def debug_nans_changes_nothing(subject):
    """With its interpreter, a function and its derivatives give what they do without."""
    function, operands = subject.function, subject.operands
    if differentiable(subject):
        derivatives = Derivatives(subject)
        function, operands = derivatives.first, derivatives.operands
    for sizes, arrays in samples(operands, SHORT[1:4]):
        expected = eagerly(function, arrays, step_by_step=True)
        with under(Marking()):
            found = jit(function)(*arrays)
        assert_rounds_to(subject, arrays, found, expected, sizes)


def narrow_derivatives_match_double(subject):
    """Differences are too coarse below double precision, so the derivatives that they checked are the oracle."""
    derivatives = Derivatives(subject)
    in_double = declared(derivatives.first, derivatives.operands)
    for arrays, (_, pushed, _, pulled), label in trials(derivatives.first, derivatives.operands):
        with with_bits(64):
            double = in_double(*(widened(x) if kind(x.dtype) in "fc" else x for x in arrays))
        reference, x, _ = derivatives.split(arrays, subject.reference)
        expected = [y.astype(like.dtype) for y, like in zip(leaves(double[1::2]), reference(x) + x, strict=True)]
        terms = max(largest(expected), subject.terms(arrays))  # Each is a sum of multiples of the same Jacobian.
        assert_agree([pushed, pulled], expected, rounding(4 * max(subject.slack, 1)), label, terms)


def padded(x, shape, value):
    storage = np.full(shape, value, x.dtype)
    storage[tuple(map(slice, x.shape))] = x
    return storage


def poison(dtype):
    """What would show in a result, or raise as an index, if it were read."""
    return np.nan if kind(dtype) in "fc" else True if kind(dtype) == "b" else np.iinfo(dtype).max


def mask_equals_slicing(subject):
    """In values and in gradients. The logical sizes are traced, and the padded ones symbolic."""
    operands, derivatives = subject.operands, Derivatives(subject)
    masked = pa.mask(subject.function, [f"[{operand.dims}]" for operand in operands])

    def gradient(function, arrays):
        """The cotangent is not zero in a result's padding either."""
        f, x, _ = derivatives.split(arrays, function)
        loss = lambda x: sum((pnp.sum(pnp.real(y * y + y)) for y in f(x)), 0.0)
        return pa.grad(loss)(x) if x else []

    def run(*arrays):
        *arrays, n, m, k = arrays
        sizes = {"n": n, "m": m, "k": k}
        return *masked(arrays, sizes), gradient(lambda *xs: masked(xs, sizes)[0], arrays)

    compiled = declared(run, operands)
    for sizes, arrays in samples(operands):
        room = {name: size + 2 + sizes["b"] for name, size in sizes.items()}
        storage = [padded(x, shape_at(o.dims, room), poison(x.dtype)) for x, o in zip(arrays, operands, strict=True)]
        given = [*storage, *(np.int32(sizes[name]) for name in "nmk")]
        results, shapes, pulled = compiled(*given)

        expected = subject.reference(*arrays)
        assert [tuple(map(int, shape)) for shape in shapes] == [y.shape for y in expected], sizes
        full = subject.reference(*samples(operands, [room])[0][1])
        expected = [padded(y, like.shape, 0) for y, like in zip(expected, full, strict=True)]
        assert_rounds_to(subject, arrays, results, expected, f"values at {sizes}")

        sliced = leaves(eagerly(lambda *xs: gradient(subject.function, xs), arrays, step_by_step=True))
        expected = [padded(x, storage[k].shape, 0) for x, k in zip(sliced, derivatives.places, strict=True)]
        terms = max(largest(expected), subject.terms(arrays))
        assert_agree(pulled, expected, rounding(4 * max(subject.slack, 1)), f"gradients at {sizes}", terms)
    check_program(program_of(compiled, given))
    assert compiled.stats().traces == 1, compiled.explain()
