"""`polyad.lax` against `jax.lax` on ordinary input: signatures, types, values and gradients."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pytest
from covering import in_sample
from sampling import assert_agree, draw, flat, kind

import polyad as pa
from polyad import lax

FLOAT = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGER = SIGNED + [f"u{name}" for name in SIGNED]
INEXACT, REAL, BITS = FLOAT + COMPLEX, INTEGER + FLOAT, ["bool", *INTEGER]
NUMBER, ORDERED, ANY = INTEGER + INEXACT, BITS + FLOAT, BITS + INEXACT
# What merely moves elements treats all dtypes of one width alike.
MOVED = ["bool", "bfloat16", "int32", "float64", "complex128"]


class Case(NamedTuple):
    """`call(lax, *operands)`. An operand is a shape, or a shape and a range. `dtypes` are those to compare."""

    call: Callable
    dtypes: list
    operands: list
    differentiable: bool = True


N, M = (19,), (3, 4, 5)  # 19 is a vector or two and a tail.
POSITIVE, FRACTION, COUNT = (N, 1, 6), (N, 0.1, 0.9), (N, 0, 7)


def named(name, dtypes, *operands, differentiable=True):
    return name, Case(lambda lax, *xs: getattr(lax, name)(*xs), dtypes, operands, differentiable)


def family(names, dtypes, *operands, **options):
    return dict(named(name, dtypes, *operands, **options) for name in names.split())


# Each of these takes exactly the dtypes in its row.
SCALAR = {
    **family("neg square", NUMBER, N),
    **family("sign", NUMBER, N, differentiable=False),  # JAX takes z / abs(z) for a constant.
    **family("abs", SIGNED + INEXACT, N),
    **family("add sub mul", NUMBER, (1, 19), (2, 1)),
    **family("div", NUMBER, N, POSITIVE),
    **family("rem", REAL, (N, -20, 20), POSITIVE),
    **family("max min eq ne", ANY, N, N),
    **family("lt le gt ge", ORDERED, N, N),
    **family("clamp", REAL, (N, -3, 0), (N, -5, 5), (N, 0, 3)),
    **family("floor ceil round is_finite cbrt", FLOAT, (N, -4, 4)),
    **family("nextafter", FLOAT, N, N, differentiable=False),
    **family("reciprocal sqrt rsqrt log log1p acosh", INEXACT, POSITIVE),
    **family("pow", INEXACT, POSITIVE, N),
    **family("exp exp2 expm1 logistic sin cos tan atan sinh cosh tanh asinh", INEXACT, N),
    **family("asin acos atanh", INEXACT, (N, -0.8, 0.8)),
    **family("atan2", INEXACT, N, (N, 3, 6)),
    **family("lgamma digamma", FLOAT, POSITIVE),
    **family("erf erfc erf_inv bessel_i0e bessel_i1e", FLOAT, (N, -0.9, 0.9)),
    **family("igamma igammac", FLOAT, POSITIVE, POSITIVE),
    **family("igamma_grad_a random_gamma_grad zeta", FLOAT, POSITIVE, POSITIVE, differentiable=False),
    **family("betainc", FLOAT, POSITIVE, POSITIVE, FRACTION, differentiable=False),
    **family("real imag", COMPLEX, N),
    **family("conj", ["float32", "float64", *COMPLEX], N),
    **family("complex", ["float32", "float64"], N, N),
    **family("bitwise_not", BITS, N),
    **family("bitwise_and bitwise_or bitwise_xor", BITS, N, N),
    **family("population_count clz", INTEGER, N),
    **family("shift_left shift_right_logical shift_right_arithmetic", INTEGER, N, COUNT),
}

MASK, WHICH = np.arange(19) % 3 == 0, np.arange(19, dtype=np.int32) % 3
BATCHED = (([2], [0]), ([0], [2]))
FEW = ["int8", "uint32", "bfloat16", "float32", "float64", "complex128"]


def bitcasts(lax, x):
    wider = [lax.bitcast_convert_type(x, "uint64")] if x.dtype == np.int16 else []
    return [lax.bitcast_convert_type(x, to) for to in ("uint8", "int16")] + wider


def reductions(*names):
    return lambda lax, x: [getattr(lax, f"reduce_{name}")(x, (0, 2)) for name in names]


OTHER = {
    "integer_pow": Case(lambda lax, x: [lax.integer_pow(x, n) for n in (0, 1, 3)], FEW, [N]),
    "negative integer_pow": Case(lambda lax, x: lax.integer_pow(x, -3), INEXACT, [POSITIVE]),
    "pow by integers": Case(lambda lax, x: lax.pow(x, WHICH), INEXACT, [N]),
    "mul to a dtype": Case(lambda lax, x, y: lax.mul(x, y, out_dtype="float32"), ["int8", "float16"], [N, N]),
    "round to even": Case(lambda lax, x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN), FLOAT, [(N, -4, 4)]),
    "select": Case(lambda lax, x, y: lax.select(MASK, x, y), MOVED, [N, N]),
    "select_n": Case(lambda lax, *xs: [lax.select_n(WHICH, *xs), lax.select_n(MASK, *xs[1:])], MOVED, [N] * 3),
    "stop_gradient": Case(lambda lax, x: lax.mul(x, lax.stop_gradient(x)), FLOAT, [N]),
    "polygamma": Case(lambda lax, x: lax.polygamma(WHICH.astype(x.dtype), x), FLOAT, [POSITIVE]),
    "zeta in q": Case(lambda lax, q: lax.zeta(2.5, q), ["float64"], [POSITIVE], differentiable=False),
    "betainc in x": Case(lambda lax, x: lax.betainc(2.5, 0.5, x), ["float64"], [FRACTION]),
    "convert_element_type": Case(
        lambda lax, x: [lax.convert_element_type(x, to) for to in [*MOVED, "uint8", "float16", "complex64"]],
        ["bool", "int8", "uint64", *INEXACT],
        [((3,), 0, 100)],
    ),
    "bitcast_convert_type": Case(bitcasts, ["int16", "uint64", *FLOAT], [(3, 4)]),
    "reduce_precision": Case(lambda lax, x: lax.reduce_precision(x, 4, 3), FLOAT, [N]),
    "dot": Case(lambda lax, a, v: [lax.dot(a, a), lax.dot(a, v), lax.dot(v, v)], ["bool", *FEW], [(3, 3), (3,)]),
    "dot_general": Case(lambda lax, a, b: lax.dot_general(a, b, BATCHED, lax.Precision.HIGH), FEW, [M, (5, 2, 3)]),
    "dot_general to a dtype": Case(
        lambda lax, a, b: lax.dot_general(a, b, BATCHED, "highest", "int32" if a.dtype == "int8" else "float32"),
        ["int8", "bfloat16", "float32"],
        [M, (5, 2, 3)],
    ),
    "batch_matmul": Case(lambda lax, a, b: lax.batch_matmul(a, b), FEW, [M, (3, 5, 2)]),
    "broadcasts": Case(
        lambda lax, x: [
            lax.broadcast(x, (2,)),
            lax.broadcast_to_rank(x, 4),
            lax.broadcast_in_dim(x, (3, 2, 4), (0, 2)),
            lax.tile(x, (2, 3)),
        ],
        MOVED,
        [(3, 1)],
    ),
    "reshapes": Case(
        lambda lax, x: [
            lax.reshape(x, (6, 10)),
            lax.reshape(x, (6, 10), (2, 0, 1)),
            lax.collapse(x, 1),
            lax.squeeze(lax.expand_dims(x, (0, -1, 2)), (-1, 0)),
        ],
        MOVED,
        [M],
    ),
    "transpose and rev": Case(lambda lax, x: [lax.transpose(x, (1, 2, 0)), lax.rev(x, (0, 2))], MOVED, [M]),
    "slice and split": Case(
        lambda lax, x: [lax.slice(x, (0, 1, 1), (3, 3, 5), (2, 1, 3)), *lax.split(x, (1, 0, 3), 1)], MOVED, [M]
    ),
    "concatenate": Case(lambda lax, x, y: lax.concatenate([x, y, x], 1), MOVED, [M, (3, 1, 5)]),
    "pad": Case(lambda lax, x, fill: lax.pad(x, fill, [(1, 2, 0), (-1, 1, 2), (-2, -3, 1)]), MOVED, [M, ()]),
    "full": Case(
        lambda lax, x, fill: [lax.full((2, 3), fill), lax.full_like(x, fill), lax.full_like(x, 3, "int8", (2,))],
        MOVED,
        [N, ()],
    ),
    "iota": Case(lambda lax, x: [lax.iota(x.dtype, 19), lax.broadcasted_iota(x.dtype, M, 1)], FEW, [()]),
    "sum and prod": Case(reductions("sum", "prod"), FEW, [((2, 4, 2), 1, 3)]),
    "reduce_max and reduce_min": Case(reductions("max", "min"), ["bool", *FEW], [M]),
    "bitwise reductions": Case(reductions("and", "or", "xor"), ["bool", "int8", "uint64"], [(2, 4, 2)]),
    "argmax": Case(lambda lax, x: [lax.argmax(x, 1, "int32"), lax.argmin(x, 2, "uint8")], ["bool", *FEW[:-1]], [M]),
}
CASES = SCALAR | OTHER


def operands_of(case, dtype, rng):
    specs = [spec if spec and isinstance(spec[0], tuple) else (spec,) for spec in case.operands]
    return [draw(rng, shape, np.dtype(dtype), *bounds) for shape, *bounds in specs]


def on_every_dtype(library, case):
    """One function for all the dtypes, since compiling is most of the cost. The widest get a gradient too."""

    def call(*operands):
        return flat(case.call(library.lax, *operands))

    def pulled_back(*operands):
        results, pullback = library.vjp(lambda *xs: [y for y in call(*xs) if kind(y.dtype) in "fc"], *operands)
        rng = np.random.default_rng(1)
        return pullback([draw(rng, y.shape, y.dtype) for y in results])

    def run(groups):
        widest = ("float64", "complex128") if case.differentiable else ()
        return {dtype: [*call(*xs), *(pulled_back(*xs) if dtype in widest else ())] for dtype, xs in groups.items()}

    return run


QUICK_COMPILATION = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}


def tolerance(dtype):
    """JAX's own error sets these: it rounds 16-bit floats at each step of a formula."""
    return {"float16": 4e-3, "bfloat16": 3e-2, "float32": 4e-6, "complex64": 4e-6}.get(dtype.name, 1e-13)


@pytest.mark.sampled(2, seed="name")
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_agree_with_jax(name, request):
    case, rng = CASES[name], np.random.default_rng(0)
    groups = {dtype: operands_of(case, dtype, rng) for dtype in case.dtypes}
    ours = on_every_dtype(pa, case)
    expected = jax.jit(on_every_dtype(jax, case)).lower(groups).compile(QUICK_COMPILATION)(groups)
    # test_scalar_edges.py compiles the scalar functions for every dtype, many at a time.
    compiled = [dtype for dtype in groups if name in OTHER or dtype in ("int64", "float64", "complex128")]
    jitted = [pa.jit(ours)({dtype: groups[dtype] for dtype in compiled})] if in_sample(request, 3) else []
    for found in (ours(groups), *jitted):
        for dtype, results in found.items():
            assert_agree(results, expected[dtype], tolerance, dtype)
            assert [y.weak_type for y in results] == [y.weak_type for y in expected[dtype]]


@pytest.mark.parametrize("name", SCALAR)
def test_other_dtypes_are_refused(name):
    case = SCALAR[name]
    harmless = {"abs": INTEGER, "clamp": ["bool"]}.get(name, [])  # JAX lacks these.
    for dtype in set(ANY) - {*case.dtypes, *harmless}:
        with pytest.raises(TypeError, match=dtype):
            case.call(lax, *[np.ones(2, dtype)] * len(case.operands))


@pytest.mark.parametrize("name", SCALAR)
def test_python_numbers_give_weak_results_as_in_jax(name):
    case = SCALAR[name]
    number = next(x for x in (0.5, 1, 0.5j) if np.asarray(x).dtype.name in case.dtypes)
    numbers = [number] * len(case.operands)
    for operands in (numbers, [*numbers[1:], np.asarray(number)]):
        found, expected = case.call(lax, *operands), jax.eval_shape(getattr(jax.lax, name), *operands)
        assert found.dtype == expected.dtype
        assert found.weak_type == expected.weak_type or found.dtype == bool  # It promotes alike either way.


def test_signatures_are_those_of_jax():
    def parameters(function):
        return [(p.name, p.kind, p.default is p.empty) for p in inspect.signature(function).parameters.values()]

    modules = [lax.conversion, lax.elementwise, lax.general_reduce, lax.products]
    modules += [lax.random_bits, lax.reductions, lax.shapes, lax.sorting, lax.special]
    for name in {name for name in lax.__all__ for module in modules if name in vars(module)} - {
        "random_gamma_grad"
    }:  # JAX: *args
        ours, theirs = getattr(lax, name), getattr(jax.lax, name)
        if inspect.isclass(ours):
            assert ours.__members__.keys() == theirs.__members__.keys()
        else:
            assert parameters(ours) == parameters(theirs), name


def test_functions_of_shapes_agree_with_jax():
    for shapes in [[()], [(3, 1), (4,)], [(0,), (2, 1), ()]]:
        assert lax.broadcast_shapes(*shapes) == jax.lax.broadcast_shapes(*shapes)
    for padding in ["VALID", "SAME", "SAME_LOWER", "same"]:
        arguments = (7, 8, 1, 5), (3, 4, 2, 1), (2, 3, 1, 4), padding
        assert lax.padtype_to_pads(*arguments) == jax.lax.padtype_to_pads(*arguments)


V, A = np.ones(3), np.ones((2, 3))
MISTAKES = [
    (TypeError, r"float64\[3\], float32\[3\]", lambda: lax.add(V, V.astype("float32"))),
    (TypeError, "one dtype", lambda: lax.mul(np.arange(3), 0.5)),
    (pa.ShapeError, r"\(3,\) and \(2,\)", lambda: lax.sub(V, np.ones(2))),
    (OverflowError, "64 bits", lambda: lax.add(V, 1 << 70)),
    (TypeError, "negative power -1", lambda: lax.integer_pow(np.arange(3), -1)),
    (TypeError, "integer", lambda: lax.integer_pow(V, 0.5)),
    (ValueError, "7", lambda: lax.round(V, 7)),
    (NotImplementedError, "accuracy", lambda: lax.exp(V, accuracy="highest")),
    (NotImplementedError, "one device", lambda: lax.reshape(V, (3,), out_sharding="x")),
    (TypeError, "selector", lambda: lax.select(V, V, V)),
    (TypeError, "at most 2", lambda: lax.select_n(V > 0, V, V, V)),
    (ValueError, "at least one", lambda: lax.select_n(0)),
    (TypeError, "respect to its order", lambda: pa.grad(lax.polygamma)(1.0, 2.0)),
    (ValueError, "None", lambda: lax.convert_element_type(V, None)),
    (TypeError, "bitcast", lambda: lax.bitcast_convert_type(V, "complex64")),
    (pa.ShapeError, "size 2", lambda: lax.bitcast_convert_type(V.astype("float32"), "int64")),
    (ValueError, "0 and 3", lambda: lax.reduce_precision(V, 0, 3)),
    (pa.ShapeError, r"2, 3", lambda: lax.dot(A, A)),
    (pa.ShapeError, "vectors and matrices", lambda: lax.dot(1.0, V)),
    (ValueError, "best", lambda: lax.dot(V, V, precision="best")),
    (pa.ShapeError, "pairs each axis", lambda: lax.dot_general(A, A, (((0, 1), (0,)), ((), ())))),
    (pa.ShapeError, "distinct axes", lambda: lax.dot_general(A, A, (((0,), (0,)), ((0,), (0,))))),
    (pa.ShapeError, "1, 3", lambda: lax.dot_general(A, A[:1], (((1,), (1,)), ((0,), (0,))))),
    (TypeError, "narrower", lambda: lax.dot(np.arange(3), np.arange(3), preferred_element_type="int8")),
    (pa.ShapeError, "one rank", lambda: lax.batch_matmul(A, V)),
    (pa.ShapeError, "-1", lambda: lax.broadcast(V, (-1,))),
    (pa.ShapeError, "position for each axis", lambda: lax.broadcast_in_dim(V, (2, 3), (0, 1))),
    (pa.ShapeError, "2, 3", lambda: lax.broadcast_in_dim(V, (2, 3), (0,))),
    (pa.ShapeError, "2, 2", lambda: lax.reshape(A, (2, 2))),
    (pa.ShapeError, "no range", lambda: lax.collapse(A, 2, 1)),
    (pa.ShapeError, "size 1", lambda: lax.squeeze(A, (0,))),
    (pa.ShapeError, "repeated", lambda: lax.expand_dims(A, (0, 0))),
    (pa.ShapeError, "0, 0", lambda: lax.transpose(A, (0, 0))),
    (ValueError, "axis 2", lambda: lax.rev(A, (2,))),
    (pa.ShapeError, "2, 3", lambda: lax.concatenate([A, A.T], 0)),
    (ValueError, "at least one", lambda: lax.concatenate([], 0)),
    (pa.ShapeError, r"\(1, 1\)", lambda: lax.split(V, (1, 1))),
    (pa.ShapeError, r"\(4, -1\)", lambda: lax.split(V, (4, -1))),
    (pa.ShapeError, "scalar padding", lambda: lax.pad(V, V, [(0, 0, 0)])),
    (pa.ShapeError, "for each axis", lambda: lax.pad(A, 0.0, [(0, 0, 0)])),
    (pa.ShapeError, "interior", lambda: lax.pad(V, 0.0, [(0, 0, -1)])),
    (pa.ShapeError, "cuts more", lambda: lax.pad(V, 0.0, [(-2, -2, 0)])),
    (ValueError, "FULL", lambda: lax.padtype_to_pads((3,), (2,), (1,), "FULL")),
    (ValueError, "strides", lambda: lax.padtype_to_pads((3,), (2,), (0,), "SAME")),
    (pa.ShapeError, "scalar fill", lambda: lax.full((3,), V)),
    (TypeError, "bool", lambda: lax.iota(bool, 3)),
    (TypeError, "bool", lambda: lax.reduce_sum(V > 0, (0,))),
    (TypeError, "float64", lambda: lax.reduce_or(V, (0,))),
    (TypeError, "integer type", lambda: lax.argmax(V, 0, "float32")),
    (pa.ShapeError, "empty", lambda: lax.argmin(V[:0], 0, "int32")),
]


@pytest.mark.parametrize(("error", "message", "mistake"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_mistakes_are_reported(error, message, mistake):
    for function in (mistake, pa.jit(mistake)):
        with pytest.raises(error, match=message):
            function()
