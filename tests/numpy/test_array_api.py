"""`polyad.numpy` against the text of the Python array API standard, version 2024.12."""

import inspect
import itertools
import math

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp

INF, NAN, PI = math.inf, math.nan, math.pi
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
NAMES = DTYPES.split()
# Each group of functions has the signature after it.
SIGNATURES = {
    "abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor imag isfinite isinf isnan "
    "log log1p log2 log10 logical_not negative positive real reciprocal round sign signbit sin sinh sqrt square tan "
    "tanh trunc finfo iinfo matrix_transpose nonzero unique_all unique_counts unique_inverse unique_values": "x, /",
    "add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide equal "
    "floor_divide greater greater_equal hypot less less_equal logaddexp logical_and logical_or logical_xor maximum "
    "minimum multiply nextafter not_equal pow remainder subtract matmul can_cast tile": "x, y, /",
    "all any argmax argmin count_nonzero max mean min": "x, /, *, axis, keepdims",
    "prod sum": "x, /, *, axis, dtype, keepdims",
    "std var": "x, /, *, axis, correction, keepdims",
    "cumulative_prod cumulative_sum": "x, /, *, axis, dtype, include_initial",
    "argsort sort": "x, /, *, axis, descending, stable",
    "empty ones zeros": "shape, *, dtype, device",
    "empty_like ones_like zeros_like": "x, /, *, dtype, device",
    "concat flip stack unstack": "x, /, *, axis",
    "repeat take take_along_axis vecdot": "x, y, /, *, axis",
    "expand_dims squeeze": "x, /, axis",
    "tril triu": "x, /, *, k",
    "broadcast_arrays result_type moveaxis where": "x, y, z, /",
    "arange": "start, /, stop, step, *, dtype, device",
    "asarray": "x, /, *, dtype, device, copy",
    "astype": "x, dtype, /, *, copy, device",
    "broadcast_to": "x, /, shape",
    "clip": "x, /, min, max",
    "diff": "x, /, *, axis, n, prepend, append",
    "eye": "rows, columns, /, *, k, dtype, device",
    "from_dlpack": "x, /, *, device, copy",
    "full": "shape, fill_value, *, dtype, device",
    "full_like": "x, /, fill_value, *, dtype, device",
    "isdtype": "dtype, kind",
    "linspace": "start, stop, /, num, *, dtype, device, endpoint",
    "meshgrid": "x, y, /, *, indexing",
    "permute_dims": "x, /, axes",
    "reshape": "x, /, shape, *, copy",
    "roll": "x, /, shift, *, axis",
    "searchsorted": "x, y, /, *, side, sorter",
    "tensordot": "x, y, /, *, axes",
}


def test_every_function_takes_the_standard_s_arguments():
    for names, text in SIGNATURES.items():
        parameters = inspect.signature(eval(f"lambda {text}: 0")).parameters.values()
        by_place = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        for name in names.split():
            bound = inspect.signature(getattr(pnp, name)).bind(*by_place).arguments
            for p in parameters:
                if p.kind is p.POSITIONAL_OR_KEYWORD:
                    assert bound[p.name] == p.name, (name, p.name)
                elif p.kind is p.KEYWORD_ONLY:
                    assert p.name in inspect.signature(getattr(pnp, name)).parameters, (name, p.name)


def test_an_array_leads_to_the_namespace_and_its_device():
    def check(x):
        assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is pnp
        assert x.device is pnp.__array_namespace_info__().default_device() is pa.devices()[0]
        return pnp.zeros_like(x, device=x.device) + x.to_device(x.device)

    assert check(pnp.ones(1)).tolist() == pa.jit(check)(np.ones(1)).tolist() == [1]
    assert pnp.__array_api_version__ == "2024.12"
    with pytest.raises(ValueError, match=r"1999\.12"):
        pnp.ones(1).__array_namespace__(api_version="1999.12")


def test_questions_about_dtypes_get_numpy_s_answers():
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric"]

    def answers(xp):
        info, types = xp.__array_namespace_info__(), [getattr(xp, name) for name in NAMES]
        return (
            [info.default_dtypes(), info.dtypes(), info.capabilities()],
            [info.dtypes(kind=kind) for kind in [*kinds, tuple(kinds[:2])]],
            [xp.isdtype(a, kind) for a in types for kind in [*kinds, xp.int8, ("bool", xp.float32)]],
            [xp.can_cast(xp.ones(1, a), b) for a, b in itertools.product(types, repeat=2)],
            [xp.finfo(xp.complex64).dtype, xp.finfo(xp.float32).smallest_normal, xp.iinfo(xp.uint8).bits],
        )

    assert answers(pnp) == answers(np)


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        *((f"{f}(small)", "int64") for f in ("sum", "prod", "cumulative_sum", "cumulative_prod", "argsort", "argmax")),
        *((f"{f}(small)", "int8") for f in ("floor", "round", "sign", "max", "square", "diff", "unique_values")),
        ("cumulative_prod(astype(small, uint8))", "uint64"),
        ("searchsorted(small, small)", "int64"),
        ("clip(small, 0, 300)", "int8"),
        ("small + astype(small, uint8)", "int16"),
        ("where(small > 0, single, 2)", "float32"),
        ("single * 1j", "complex64"),
        ("abs(single * 1j)", "float32"),
        ("full(2, True)", "bool"),
    ],
)
def test_result_dtype(text, dtype):
    operands = {"small": pnp.ones(2, pnp.int8), "single": pnp.ones(2, pnp.float32)}
    assert eval(text, vars(pnp) | operands).dtype == dtype


def test_copy_decides_whether_assignment_reaches_the_source():
    x = pnp.zeros(1)
    assert pnp.asarray(x, copy=False) is pnp.astype(x, x.dtype, copy=False) is x
    for y in (pnp.asarray(x, copy=True), pnp.astype(x, x.dtype), pnp.from_dlpack(x, copy=True)):
        y[0] = 1
    assert x[0] == 0
    with pytest.raises(ValueError, match="copy"):
        pnp.asarray([1], copy=False)
    with pytest.raises(BufferError, match="copy"):
        pnp.from_dlpack(np.ones(1), copy=False)


# The function, its operands, and the result, with the sign of a zero.
SPECIAL_CASES = [
    ("abs", -0.0, 0.0), ("abs", complex(NAN, -INF), INF), ("acos", 1.0, 0.0), ("acosh", 0.5, NAN), ("asin", -0.0, -0.0),
    ("asinh", -INF, -INF), ("atan", -INF, -PI / 2), ("atanh", -1.0, -INF), ("ceil", -0.5, -0.0), ("cos", INF, NAN),
    ("cosh", -INF, INF), ("exp", -INF, 0.0), ("expm1", -0.0, -0.0), ("expm1", -INF, -1.0), ("floor", -0.0, -0.0),
    ("log", -0.0, -INF), ("log1p", -1.0, -INF), ("log1p", -0.0, -0.0), ("log2", 1.0, 0.0), ("round", -0.5, -0.0),
    ("round", 2.5, 2.0), ("sign", NAN, NAN), ("sin", -0.0, -0.0), ("sqrt", -0.0, -0.0), ("tanh", -INF, -1.0),
    ("add", -0.0, -0.0, -0.0), ("atan2", -0.0, -0.0, -PI), ("atan2", INF, -INF, 3 * PI / 4),
    ("divide", 1.0, -0.0, -INF),
    ("copysign", 1.0, -NAN, -1.0), ("floor_divide", -0.0, 2.0, -0.0), ("hypot", NAN, -INF, INF),
    ("logaddexp", INF, -INF, INF), ("maximum", 1.0, NAN, NAN), ("nextafter", -0.0, 0.0, 0.0), ("pow", NAN, -0.0, 1.0),
    ("pow", 1.0, NAN, 1.0), ("pow", -1.0, INF, 1.0), ("pow", -0.0, -3.0, -INF), ("pow", -INF, 0.5, INF),
    ("remainder", -0.0, 2.0, 0.0), ("remainder", 1.0, -INF, -INF), ("sqrt", complex(-4, -0.0), complex(0, -2)),
    ("sqrt", complex(NAN, INF), complex(INF, INF)), ("log", complex(-0.0, 0), complex(-INF, PI)),
    ("exp", complex(INF, 0), complex(INF, 0)), ("tanh", complex(INF, 1), complex(1, 0)),
    ("acos", complex(0, 0), complex(PI / 2, -0.0)), ("atanh", complex(1, 0), complex(INF, 0)),
]  # fmt: skip


def test_special_cases():
    def results(operands):
        return [getattr(pnp, case[0])(*given) for case, given in zip(SPECIAL_CASES, operands, strict=True)]

    operands = [[np.array([x]) for x in case[1:-1]] for case in SPECIAL_CASES]
    for run in (results, pa.jit(results)):
        for case, found in zip(SPECIAL_CASES, run(operands), strict=True):
            assert repr(found.item()) == repr(case[-1]), case
