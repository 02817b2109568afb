"""The XLA back end on the best device present. test_laws.py runs every primitive on it."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, te
from polyad.backends.xla import fourier, pjrt
from polyad.backends.xla.builder import Builder, Type

(DEVICE, *_), (CPU,) = pa.devices("xla"), pa.devices()
rng = np.random.default_rng(0)


def loss(w, x):
    return pnp.log1p(pnp.exp(x @ w)).mean()


@pytest.mark.parametrize("shapes", [None, ("(3,)", "(n, 3)")])
def test_200_lengths_need_at_most_8_compiles(shapes):
    gradient, w = pa.jit(pa.grad(loss), shapes=shapes, backend="xla"), rng.normal(size=3)
    for n in rng.integers(100, 5001, 200):
        x = rng.normal(size=(n, 3))
        np.testing.assert_allclose(gradient(w, x), x.T @ (1 / (1 + np.exp(-x @ w))) / n, atol=1e-12)
    assert gradient.stats().compiles <= 8


def test_a_function_runs_where_its_arguments_are_and_results_stay_there():
    double, x = pa.jit(lambda tree: {"y": tree["x"] * 2}), np.arange(5.0)
    placed = pa.device_put({"x": x}, DEVICE)
    result = pa.block_until_ready(double(placed))["y"]
    assert (placed["x"].device, result.device, result.devices()) == (DEVICE, DEVICE, {DEVICE})
    assert result.is_ready() and double({"x": x})["y"].device is CPU and double(placed)["y"].device is DEVICE
    fetched = pa.device_get([result, "text"])
    assert type(fetched[0]) is np.ndarray and fetched[0].flags.writeable and fetched[1] == "text"
    np.testing.assert_array_equal(fetched[0], 2 * x)
    assert pa.device_put(result, CPU).device is CPU and pa.device_put(result).device is DEVICE
    assert pa.jit(pnp.sin, backend="cpu")(result).device is CPU
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)), 2 * x)


def test_results_are_not_fetched_between_calls(monkeypatch):
    step = pa.jit(lambda x: x / 2 + x.mean(), shapes=("(n,)",), backend="xla")
    x = step(expected := np.arange(100.0))
    with monkeypatch.context() as patch:
        patch.setattr("polyad.backends.xla.pjrt.download", None)
        x = step(step(x))
    for _ in range(3):
        expected = expected / 2 + expected.mean()
    np.testing.assert_allclose(x, expected)


def test_a_warm_call_checks_its_arguments():
    f = pa.jit(lambda x, k: x * k + (1 if len(x) > 3 else 0))
    for x in [np.ones(4), np.ones(4, np.float32), np.ones(2), np.ones(9)] * 2:
        for place in DEVICE, DEVICE, CPU:
            found = f(*pa.device_put((x, x), place))
            np.testing.assert_array_equal(found, x + (len(x) > 3), strict=True)
            assert found.device is place


def test_a_warm_call_takes_numbers_and_numpy_arrays_and_sees_what_they_are():
    f, w = pa.jit(lambda w, x, k: w * pa.tree.leaves(x)[0] * k), pa.device_put(np.float32([1, 2]), DEVICE)
    swapped, calls = np.array([3, 4], ">f4"), [(np.float32([3, 4]), 2), (np.float64([3, 4]), 2), ([3.0, 4.0], 2.0)]
    for x, k in [*calls, (swapped, 0.5), (np.float32([3, 4]), 2j), (np.float32([5, 0, 6])[::2], True)] * 2:
        for _ in range(2):
            expected = np.float32([1, 2]) * pa.tree.leaves(x)[0] * k
            np.testing.assert_array_equal(f(w, x, k), expected, strict=True)
    with pytest.raises(TypeError, match="jit: x"):
        f(w, np.array(["a", "b"]), True)


def test_a_warm_call_makes_room_for_a_size_from_data():
    f = pa.jit(lambda k: pnp.repeat(pnp.arange(2), k), backend="xla")
    for count in 3, 5, 3000, 2:
        np.testing.assert_array_equal(f(np.array([1, count])), [0] + [1] * count)
    assert f.stats().compiles == 2


def test_filters_start_with_the_room_that_they_need_and_a_long_call_leaves_short_ones_short():
    f = pa.jit(lambda x: [x[x > k] for k in range(3)], shapes=("(n,)",), backend="xla")
    for x in np.arange(9000.0), np.arange(50.0):
        for k, found in enumerate(f(x)):
            np.testing.assert_array_equal(found, x[x > k])
            assert found._value.layout.stored[0] <= max(2 * len(x), 256)
    assert f.stats().compiles == 2


def test_a_failure_ends_a_loop_that_comes_before_it_in_the_body_of_another():
    def f(steps, where):
        body = lambda dt, i: (steps[i], lax.while_loop(lambda t: t < 1, lambda t: t + dt, 0.0))
        return lax.scan(body, 0.25, where)[1]

    with pytest.raises(IndexError, match="index 7"):
        pa.jit(f, backend="xla")(np.array([0.5, 0.1, 0.0]), np.array([0, 7, 1]))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "int8", "uint32"])
def test_the_largest_elements_with_ties_zeros_and_nans(dtype, count):
    x = pnp.asarray(rng.integers(-3, 4, (2, 50))).astype(dtype)
    x = x.at[0, ::9].set([-0.0, np.nan, -np.inf, -np.nan, 0.0, np.inf]) if "float" in dtype else x
    f = lambda x: (lax.top_k(x, count)[1], lax.top_k(-x, count)[1], pnp.argsort(x))
    for found, expected in zip(pa.jit(f, shapes=("(2, n)",), backend="xla")(x), f(x), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("rows", [20, 2000])
def test_the_last_write_to_a_place_wins(rows):
    x, where, values = np.zeros((rows, 3)), np.array([5, 9, 5, rows, 0, 9, 5]), rng.normal(size=(7, 3))
    f = pa.jit(lambda x, i, v: x.at[i].set(v, mode="drop"), shapes=("(n, 3)", "(m,)", "(m, 3)"), backend="xla")
    found, x[[0, 9, 5]] = f(x, where, values), values[4:]
    np.testing.assert_array_equal(found, x)
    assert ("stablehlo.sort" in f.lower(x, where, values).as_text("stablehlo")) == (rows > 20)


@pytest.mark.parametrize("lengths", [(4, 6), (3, 2, 5), (2,)])
def test_the_library_gets_a_hermitian_spectrum_for_a_real_signal(lengths):
    """Or a card's result would be undefined."""
    shape, axes = (*lengths[:-1], lengths[-1] // 2 + 1), range(len(lengths))
    x = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    signal, b = np.fft.irfftn(x, lengths, axes), Builder()
    text = b.module([type := Type(shape, x.dtype)], lambda x: [fourier._with_hermitian_edges(b, x, lengths)])
    (mended,) = pjrt.compile(text, [type], DEVICE.handle)([pjrt.upload(x, DEVICE.handle)])
    np.testing.assert_allclose(pjrt.download(mended), np.fft.rfftn(signal), atol=1e-13)
    np.testing.assert_allclose(pa.jit(lambda x: pnp.fft.irfftn(x, lengths, axes), backend="xla")(x), signal, atol=1e-14)


def test_running_out_of_memory():
    with pytest.raises(MemoryError):
        pa.jit(lambda k: pnp.arange(1 << 45) * k, backend="xla")(2).block_until_ready()


THREADS_AND_A_FORK = """
import os, numpy as np, polyad as pa
from concurrent.futures import ThreadPoolExecutor
f = pa.jit(lambda x: x * 2, backend="xla")
print(len({y.device for y in ThreadPoolExecutor(4).map(f, [np.ones(3)] * 4)}), flush=True)
if not os.fork():
    try:
        f(np.ones(3))
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


def test_threads_share_one_client_and_a_child_of_fork_is_refused():
    job = subprocess.run([sys.executable, "-c", THREADS_AND_A_FORK], capture_output=True, text=True, timeout=120)
    assert job.stdout.startswith("1\nXLA does not work in a child of fork"), job.stderr


def test_what_is_compiled_ahead_runs_where_its_examples_are():
    x = pa.device_put(np.ones(3), DEVICE)
    assert pa.jit(pnp.sin).lower(x).compile()(x).device is DEVICE


def test_a_loop_shows_xla_its_number_of_trips():
    """Or a card would be asked after each whether to go on."""
    text = pa.jit(lambda x, i: lax.fori_loop(0, 50, lambda _, y: y * y[i], x)).lower(np.ones(3), 1).as_text("stablehlo")
    test = text[text.index("stablehlo.while") :].split("}, {")[0]
    assert "stablehlo.compare" in test and "stablehlo.and" not in test


def test_fresh_random_bits():
    f = pa.jit(lambda: lax.rng_uniform(0.0, 1.0, (4,)), backend="xla")
    assert len({*np.concatenate([f(), f()])}) == 8


def test_device_put_copies():
    x = np.ones(4)
    placed = pa.device_put(x, DEVICE)
    x[:] = 7
    np.testing.assert_array_equal(placed, np.ones(4))


@pytest.mark.parametrize("layout", [lambda x: x[::-1, ::2], np.asfortranarray, lambda x: x.astype(">f8")])
def test_any_layout(layout):
    x = layout(rng.normal(size=(4, 6)))
    np.testing.assert_array_equal(pa.jit(lambda x: -x, backend="xla")(x), -x)
    np.testing.assert_array_equal(pa.device_put(x, DEVICE), x)


def test_transformations_of_a_placed_function():
    f, x = pa.jit(lambda x: pnp.sin(x).sum(), backend="xla"), rng.normal(size=(2, 5))
    value, gradient = pa.value_and_grad(f)(x)
    assert value.device is gradient.device is DEVICE
    np.testing.assert_allclose(gradient, np.cos(x))
    np.testing.assert_allclose(pa.vmap(f)(x), np.sin(x).sum(1))
    np.testing.assert_allclose(pa.hessian(f)(x[0]), np.diag(-np.sin(x[0])))


def test_operations_outside_jit():
    x = pa.device_put(given := rng.normal(size=(3, 4)), DEVICE)
    results = x[1:].sum(0) * 2, pa.grad(lambda x: (x**2).sum())(x), x[x > 0], x.at[0, 1].set(5.0)[0]
    expected = given[1:].sum(0) * 2, 2 * given, given[given > 0], [given[0, 0], 5, *given[0, 2:]]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted)
        assert result.device is DEVICE
    np.testing.assert_array_equal(pa.pure_callback(np.negative, x, x), -given)


def test_a_large_array_changes_its_padding_on_the_device(monkeypatch):
    monkeypatch.setattr("polyad.backends.xla.arrays._MOST_BY_HOST", 0)
    x = pa.device_put(np.arange(11.0), DEVICE)
    y = pa.jit(lambda x: x + x.sum(), shapes=("(n,)",))(x)
    np.testing.assert_array_equal(pa.jit(lambda y: y[::-1], shapes="static")(y), np.arange(11.0)[::-1] + 55)


def collatz(x):
    step = lambda s: (pnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), pnp.sin(s[1]) + s[1][::-1] / 2)
    return lax.while_loop(lambda s: s[0] > 1, step, (pnp.asarray(27), x))[1].sum()


FUNCTIONS = {
    "filter": lambda x: x[x > -1].cumsum(),
    "unique": lambda x: pnp.unique(pnp.round(x * 4)),
    "gradient of a long while_loop": pa.grad(collatz),
    "reshape and join": lambda x: pnp.concatenate([pnp.outer(x, x[1:]).reshape(-1), x[::-2]]),
    "sort": lambda x: (pnp.sort(x)[-3:], pnp.argsort(-x), pnp.median(x)),
    "te": pa.grad(lambda x: (te.compute((len(x) - 2,), lambda i: te.sum(3, lambda j: x[i + j])) ** 2).sum()),
    "fft": lambda x: pnp.fft.rfft(x),
    "solve": lambda x: pnp.linalg.solve(pnp.cos(3 * pnp.outer(x, x)) + 2 * pnp.eye(len(x))[::-1], x),
    "mask": lambda x: pa.vmap(lambda n: pa.mask(pnp.max, ["n"], "")([x], {"n": n}))(pnp.arange(1, 4)),
    "random": lambda x: x + pa.random.normal(pa.random.key(1), x.shape),
}  # fmt: skip


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_the_cpu_across_buckets(name):
    on_xla, on_cpu = (pa.jit(FUNCTIONS[name], backend=backend) for backend in ("xla", "cpu"))
    for n in 5, 21, 30:
        x = np.random.default_rng(n).normal(size=n)
        for found, expected in zip(*(pa.tree.leaves(f(x)) for f in (on_xla, on_cpu)), strict=True):
            np.testing.assert_allclose(found, expected, 1e-9, 1e-12, strict=True)


def test_large_extremes_keep_a_nan():
    def extremes(xp, x):
        return x.max(), x.min(0), x.max(1), x.argmax(), xp.minimum(x @ x, 0).sum(), xp.maximum(x, 0).sum(1)

    x = np.ones((100, 100), np.float32)
    x[7, 77] = np.nan
    for found, expected in zip(pa.jit(lambda x: extremes(pnp, x), backend="xla")(x), extremes(np, x), strict=True):
        np.testing.assert_array_equal(found, expected)
    assert pa.jit(pnp.max, backend="xla")(np.tile([np.inf, -np.inf], 5000)) == np.inf


def test_a_large_sum_of_a_broadcast_is_right_every_time():
    total = pa.jit(lambda x: pnp.sin(pnp.broadcast_to(x[:, None], (2, 2, 6246))).sum(), backend="xla")
    x = np.array([0.5, 2.0])
    np.testing.assert_allclose([float(total(x)) for _ in range(300)], 2 * 6246 * np.sin(x).sum())


def stablehlo(function, *arguments):
    return pa.jit(function).lower(*arguments).as_text("stablehlo")


def test_long_sums_stay_in_single_precision_and_do_not_drift():
    sums, x = lambda x: (x.sum(0), x[:, 0] @ x), np.full((1 << 20, 2), 0.3, np.float32)
    assert "f64" not in stablehlo(sums, x)
    np.testing.assert_allclose(pa.jit(sums, backend="xla")(x), np.outer([0.3, 0.09], [len(x)] * 2), 1e-4)


def test_a_product_of_integer_matrices_stores_no_terms():
    assert "5x6x7" not in (text := stablehlo(pnp.matmul, np.ones((5, 6), int), np.ones((6, 7), int)))
    assert "dot_general" in text


def test_the_gradient_of_a_long_product():
    """It takes running products that leave out their own element, which XLA can be led to take n*n steps for."""
    x = 1 + rng.normal(size=1000) / 100
    np.testing.assert_allclose(pa.jit(pa.grad(pnp.prod), backend="xla")(x), x.prod() / x)
    assert "[[999, 0]]" in stablehlo(pa.grad(pnp.prod), x)


def test_a_loop_that_moves_a_small_window_does_not_copy_the_array():
    step = lambda i, x: lax.dynamic_update_slice(x, lax.dynamic_slice(x, (2 * i,), (3,)) + 1, (2 * i + 3,))
    slide, x = lambda x: lax.fori_loop(0, 30, step, x), rng.normal(size=50)
    assert "stablehlo.pad" not in stablehlo(slide, x)
    for f in slide, pa.grad(lambda x: (slide(x) ** 2).sum()):
        np.testing.assert_allclose(pa.jit(f, shapes=("(50,)",), backend="xla")(x), pa.jit(f)(x))


@pytest.mark.parametrize(
    "make",
    ["arange(3", "linspace(0, 1, 3", "eye(2", "astype(pnp.ones(2), int", "from_dlpack(np.ones(2)", "fft.rfftfreq(4"],
)
def test_arrays_are_made_on_the_device_asked_for(make):
    found, expected = (eval(f"pnp.{make}, device={device})") for device in ("DEVICE", "CPU"))
    assert (found.device, expected.device) == (DEVICE, CPU)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_an_array_like_another_is_on_its_device():
    x = pa.device_put(np.ones(3), DEVICE)
    assert pnp.zeros_like(x).device is DEVICE and pnp.ones_like(x, device="cpu").device is CPU
    np.testing.assert_array_equal(pa.jit(lambda y: y + pnp.full_like(x, 2))(x), [3, 3, 3])


def test_keys_on_a_device():
    key = pa.random.key(3)
    placed = pa.device_put(key, DEVICE).block_until_ready()
    assert placed.device is DEVICE and placed.is_ready() and key.device is CPU
    np.testing.assert_array_equal(pa.random.bits(placed, (3,)), pa.random.bits(key, (3,)))


def test_ragged_rows():
    rows = [rng.normal(size=n) for n in (3, 0, 12)]
    found = pa.jit(pa.vmap(lambda x: (x.sum(), x[::-1] * 2)), backend="xla")(pa.Ragged.from_list(rows))
    np.testing.assert_allclose(found[0], [x.sum() for x in rows])
    for row, x in zip(found[1].to_list(), rows, strict=True):
        np.testing.assert_allclose(row, x[::-1] * 2)


def test_an_index_in_the_padding_is_out_of_range():
    take = pa.jit(lambda x, i: x[i], shapes=("(n,)", "(m,)"), backend="xla")
    with pytest.raises(IndexError, match=r"index 6 .* size 5"):
        take(np.ones(5), np.array([0, 6]))
    np.testing.assert_array_equal(take(np.arange(5.0), np.array([-1, 2])), [4, 2])


def test_unknown_back_ends_and_devices():
    with pytest.raises(ValueError, match="backend is one of"):
        pa.jit(pnp.sin, backend="tpu")
    with pytest.raises(TypeError, match=r"pa\.devices"):
        pa.device_put(1.0, "gpu")


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "mpi4py"]))
import numpy as np, polyad as pa
print(pa.jit(lambda x: x @ x).lower(np.ones(3)).as_text("stablehlo"))
for attempt in lambda: pa.jit(abs, backend="xla")(1.0), pa.distributed.initialize:
    try:
        attempt()
    except ImportError as error:
        print(error)
"""


def test_text_needs_no_extra_and_errors_name_the_command():
    output = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, check=True).stdout
    assert all(part in output for part in ("stablehlo.dot_general", "pip install '.[xla]'", "pip install '.[mpi]'"))


def test_a_pinned_size_in_a_loop_before_a_fourier_transform():
    def f(x):
        k = float(len(x))
        return pnp.fft.fft(lax.fori_loop(0, 3, lambda _, y: lax.cond(y[0] > 0, lambda: y * k, lambda: y), x))

    compiled = pa.jit(f, backend="xla")
    for n in 4, 6, 7:
        np.testing.assert_allclose(compiled(np.ones(n)), np.fft.fft(np.full(n, n**3)), atol=1e-10)


def test_a_size_from_data_that_no_array_can_have():
    with pytest.raises(MemoryError, match="too large"):
        pa.jit(pnp.eye, backend="xla")(2**32)
