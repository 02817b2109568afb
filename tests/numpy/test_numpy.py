"""Every function of `polyad.numpy` against NumPy's values, JAX's types and finite differences."""

import inspect
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from covering import in_sample
from numpy_cases import TOPICS, arrays_for
from sampling import assert_agree, canonical, flat, largest, leaves, with_bits

import polyad as pa
import polyad.numpy as pnp

by_topic = pytest.mark.parametrize("topic", TOPICS)
# Operators and methods are the functions under other names, so only their values need checking.
by_function_topic = pytest.mark.parametrize("topic", sorted(TOPICS.keys() - {"operators", "methods"}))


def together(cases):
    return lambda arrays: [case(pnp, arrays) for case in cases]


def in_numpy(case, arrays):
    with warnings.catch_warnings(action="ignore"):
        return leaves(case(np, arrays))


def assert_numpy_values(case, found, arrays, context):
    """Dtypes follow JAX, which another test checks."""
    found = leaves(found)
    expected = in_numpy(case, arrays)
    assert [x.dtype.kind in "fc" for x in found] == [y.dtype.kind in "fc" for y in expected], case.text
    expected = [y.astype(x.dtype) for x, y in zip(found, expected, strict=True)]
    assert_agree(found, expected, lambda dtype: 200 * np.finfo(dtype).eps, f"{case.text} {context}")


def lengths(topic, *wanted):
    return [3 if n == 0 and topic == "nonempty" else n for n in wanted]


@pytest.mark.both_widths
@by_topic
def test_eager_values(topic, widest):
    for n in lengths(topic, 0, 1, 2, 9):
        arrays = arrays_for(TOPICS[topic], n)
        for case in TOPICS[topic]:
            assert_numpy_values(case, case(pnp, pa.tree.map(pnp.asarray, arrays)), arrays, f"at n = {n}")


@pytest.mark.sampled(6, seed="topic")
@by_topic
def test_one_trace_serves_every_length(topic, widest):
    cases, traces = TOPICS[topic], {}
    compiled = pa.jit(together(cases))
    for n in lengths(topic, 0, 9, 33, 1):
        arrays = arrays_for(cases, n)
        for case, found in zip(cases, compiled(arrays), strict=True):
            assert_numpy_values(case, found, arrays, f"under jit at n = {n}")
        traces[n] = compiled.stats().traces
    assert traces[33] == traces[9], compiled.explain()


@pytest.mark.parametrize("case", TOPICS["nonempty"], ids=lambda case: case.text)
def test_what_needs_an_element_raises_without_one(case, widest):
    arrays = arrays_for([case], 0)
    for function in (together([case]), pa.jit(together([case]))):
        with pytest.raises(pa.ShapeError, match=r"empty|cannot reshape"):
            function(arrays)


def _weighted_sum(results):
    """One real number that depends on every finite element, each in its own way."""
    total = 0.0
    for x in flat(results):
        if isinstance(x, pa.Array) and x.dtype.kind in "fc":
            weights = pnp.cos(1 + pnp.arange(x.size, dtype=float)).reshape(x.shape)
            total += pnp.sum(pnp.where(pnp.isfinite(x), x.real - 2 * x.imag, 0) * weights)
    return pnp.asarray(total)


@pytest.mark.sampled(1)
@by_function_topic
def test_gradients(topic, widest, request):
    """Eager gradients are checked by central differences in double precision, and compiled ones against the eager."""
    cases, rng, step = TOPICS[topic], np.random.default_rng(0), 1e-6
    coarse, fine = (1e-6, 1e-12) if widest == 64 else (1e-4, 1e-5)
    arrays = pa.tree.map(pnp.asarray, arrays_for(cases, 5))
    varied = {name: x for name, x in arrays.items() if x.dtype.kind in "fc"}
    direction = {name: rng.normal(size=x.shape) * (1 + 2j if x.dtype.kind == "c" else 1) for name, x in varied.items()}
    ahead, behind = (pa.tree.map(lambda x, d, h=h: np.asarray(x) + h * d, varied, direction) for h in (step, -step))

    def objective(cases):
        return lambda varied: _weighted_sum(together(cases)(arrays | pa.tree.map(pnp.asarray, varied)))

    for case in cases:
        f = objective([case])
        gradient = pa.grad(f)(varied)
        with with_bits(64):
            expected = float(f(ahead) - f(behind)) / (2 * step)
        slope = sum(np.sum(np.asarray(gradient[name]) * d).real for name, d in direction.items())
        # The slope is a sum, and the difference carries the rounding of the function.
        terms = max(largest(pa.tree.leaves(gradient)), largest(f(varied)) / 100)
        assert slope == pytest.approx(expected, rel=coarse, abs=coarse * terms), case.text
    if in_sample(request, 4):
        whole = pa.value_and_grad(objective(cases))
        assert_agree(pa.tree.leaves(pa.jit(whole)(varied)), pa.tree.leaves(whole(varied)), lambda _: fine)


@by_topic
def test_vmap_is_a_loop(topic, widest):
    cases = TOPICS[topic]
    first = pa.tree.map(pnp.asarray, arrays_for(cases, 4))
    second = pa.tree.map(pnp.flip, first)
    mapped = pa.vmap(together(cases))(pa.tree.map(lambda *xs: pnp.stack(xs), first, second))
    for case, found in zip(cases, mapped, strict=True):
        expected = [np.stack(pair) for pair in zip(*(leaves(case(pnp, a)) for a in (first, second)), strict=True)]
        expected = [y.astype(canonical(y.dtype)) for y in expected]  # Some are Python's integers.
        assert_agree(found, expected, lambda _: 1e-12 if widest == 64 else 1e-5, case.text)


def _types(module, case, arrays, dtype):
    """The dtype and weakness of each result, with `dtype` in place of the operands' floats."""
    found = []
    retyped = {
        name: module.ShapeDtypeStruct(x.shape, dtype.removeprefix("weak "), weak_type="weak" in dtype)
        for name, x in arrays.items()
        if x.dtype.kind == "f"
    }
    module.eval_shape(lambda arrays: found.extend(flat(case(module.numpy, arrays))), arrays | retyped)
    # A weak boolean promotes as any other does.
    return [(x.dtype, x.weak_type and x.dtype != bool) for x in found if hasattr(x, "weak_type")]


# JAX takes complex numbers in these, and polyad raises.
_REAL_ONLY = {"logaddexp", "logaddexp2"}
# JAX gives int32 indices from these. polyad follows NumPy and the array API, so that no array is too long.
_WIDER_INDICES = {"argpartition", "digitize", "searchsorted"}


@pytest.mark.sampled(2, seed="topic")
@by_function_topic
@pytest.mark.filterwarnings("ignore")
def test_types_are_those_of_jax(topic, widest):
    for case in TOPICS[topic]:
        arrays, compared = arrays_for([case], 4), 0
        reads_floats = any(arrays[name].dtype.kind == "f" for name in case.names & arrays.keys())
        for dtype in ["float16", "int8", "complex64", f"weak float{widest}"] if reads_floats else [f"float{widest}"]:
            try:
                expected = _types(jax, case, arrays, dtype)
            except (TypeError, ValueError, NotImplementedError):
                continue
            if case.names & _WIDER_INDICES:
                expected = [(np.dtype(f"int{widest}"), False)]
            if dtype == "complex64" and case.names & _REAL_ONLY:
                with pytest.raises(TypeError, match="complex64"):
                    _types(pa, case, arrays, dtype)
            else:
                assert _types(pa, case, arrays, dtype) == expected, f"{case.text} on {dtype}"
            compared += 1
        assert compared, case.text


class _HasArray:
    def __init__(self, data):
        self.shape, self.__array__ = data.shape, data.__array__


class _HasDlpack:
    def __init__(self, data):
        self.shape, self.__dlpack__, self.__dlpack_device__ = data.shape, data.__dlpack__, data.__dlpack_device__


LAYOUTS = {
    "plain": np.copy,
    "column-major": lambda x: x.copy("F"),
    "strided backward": lambda x: np.flip(np.stack([np.flip(x)] * 2, -1))[..., 0],
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
    "__array__": _HasArray,
    "__dlpack__": _HasDlpack,
}


@by_function_topic
def test_any_layout_gives_the_same_results_and_shares_no_memory(topic, widest):
    arrays = arrays_for(TOPICS[topic], 4)
    for name, arrange in LAYOUTS.items():
        given = pa.tree.map(arrange, arrays)
        sources = [x for x in given.values() if isinstance(x, np.ndarray)] or arrays.values()
        for case in TOPICS[topic]:
            if not name.startswith("__") or not case.uses_operators:
                found = leaves(case(pnp, given))
                assert_numpy_values(case, found, arrays, f"with {name} operands")
                assert not any(np.shares_memory(x, source) for x in found for source in sources), case.text


def test_every_function_has_a_case():
    """Indexing has tests of its own, and so have the types and the functions whose sizes depend on data."""
    elsewhere = {"cumulative", "unique", "filters", "indexing", "scalar_types", "updates"}
    elsewhere |= {"editing", "grids", "histograms", "interchange", "polynomials", "sets", "ufuncs"}
    elsewhere |= {"factors", "inverses", "least_squares", "chains"}  # In test_linalg.py.
    names = {name for cases in TOPICS.values() for case in cases for name in case.names}
    for module in (pnp, pnp.linalg):
        covered = [getattr(module, name) for name in names.intersection(module.__all__)]
        for name in module.__all__:
            function = getattr(module, name)
            if inspect.isfunction(function) and inspect.unwrap(function).__module__.rpartition(".")[2] not in elsewhere:
                assert function in covered or function is getattr(np, name, None), name


def test_public_names_are_jax_s_and_mean_the_same():
    public = {name for name, x in vars(pnp).items() if not name.startswith("_") and not inspect.ismodule(x)}
    assert public == {name for name in pnp.__all__ if name not in ("fft", "linalg") and not name.startswith("_")}
    assert [name for name in public if not hasattr(jnp, name) and not hasattr(np, name)] == []
    x, y = np.array([0.25, 0.5]), np.array([2, 3])
    for name in public:
        function = getattr(pnp, name)
        if inspect.isfunction(function) and function.__name__ != name:
            operands = (y, y) if "bitwise" in name else (x + (name == "acosh"), y)
            operands = operands[: getattr(getattr(np, name), "nin", 1)]
            np.testing.assert_allclose(function(*operands), getattr(np, name)(*operands), err_msg=name)
