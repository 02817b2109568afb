"""`polyad.nn` against `jax.nn`."""

import jax
import numpy as np
import pytest
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import nn, random

rng = np.random.default_rng(0)
X = np.array([-800, -6, -3, -1, -0.3, 0, 1e-3, 0.5, 1, 3, 6, 800])
TABLE, MASK = rng.normal(size=(3, 4)), np.array([[1, 0, 1, 1], [1, 1, 1, 1], [0, 1, 0, 0]], bool)

ACTIVATIONS = [
    *("celu", "elu", "gelu", "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh", "identity", "leaky_relu"),
    *("log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid", "silu", "soft_sign", "softplus", "sparse_plus"),
    *("sparse_sigmoid", "squareplus", "swish", "tanh"),
]
CASES = {
    **{name: (lambda nn, x, name=name: getattr(nn, name)(x), X) for name in ACTIVATIONS},
    "parameters": (lambda nn, x: nn.elu(x, 2) + nn.celu(x, 3) + nn.leaky_relu(x, 0.2) + nn.squareplus(x, 1), X),
    "exact gelu": (lambda nn, x: nn.gelu(x, False), X),
    "log1mexp": (lambda nn, x: nn.log1mexp(x), np.array([1e-20, 0.5, 1, 50])),
    "glu": (lambda nn, x: nn.glu(x), TABLE),
    "softmax": (
        lambda nn, x: nn.softmax(x) + nn.softmax(x, (0, 1), MASK) + nn.softmax(x, 1, MASK & MASK[:, :1]),
        TABLE,
    ),
    "log_softmax": (lambda nn, x: nn.log_softmax(x, 0) + nn.sigmoid(nn.log_softmax(x, where=MASK)), TABLE),
    "logsumexp": (lambda nn, x: nn.logsumexp(x, 1) + nn.logmeanexp(x, 1, MASK) + nn.logmeanexp(x), TABLE),
    "standardize": (lambda nn, x: nn.standardize(x, 0, where=MASK) + nn.standardize(x, algorithm="stable"), TABLE),
    "given moments": (lambda nn, x: nn.standardize(x, mean=0.1) + nn.standardize(x, variance=2.0), TABLE),
    "one_hot": (lambda nn, x: x * nn.one_hot(np.array([2, -1, 0, 3]), 3, axis=0), TABLE),
}


def assert_close(found, expected, tolerance=1e-10):
    for ours, theirs in zip(pa.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_near(ours, theirs, rtol=tolerance, of_largest=tolerance / 100)


def with_gradient(library, function):
    def both(*arrays):
        result, pull_back = library.vjp(function, *arrays)
        return result, pull_back(library.numpy.cos(result))

    return both


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    function, x = CASES[name]
    expected = jax.jit(with_gradient(jax, lambda x: function(jax.nn, x)))(x)
    ours = with_gradient(pa, lambda x: function(nn, x))
    assert_close(ours(x), expected, 1e-9)
    assert_close(pa.jit(ours, shapes=("(n,)" if x.ndim == 1 else None,))(x), expected, 1e-9)
    assert function(nn, x.astype("float32")).dtype == ("float64" if name == "one_hot" else "float32")


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_nan_is_passed_on(name):
    assert np.isnan(float(getattr(nn, name)(np.nan)))


@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": True, "bias": rng.normal(size=(1, 4, 3, 5))},
        {"mask": rng.random((2, 1, 3, 5)) < 0.6, "scale": 0.3, "local_window_size": (1, 2)},
        {"query_seq_lengths": np.int32([2, 3]), "key_value_seq_lengths": np.int32([5, 1])},
    ],
)
def test_attention(options):
    arrays = [rng.normal(size=shape).astype("float32") for shape in [(2, 3, 4, 6), (2, 5, 2, 6), (2, 5, 2, 6)]]
    options = {name: x.astype("float32") if name == "bias" else x for name, x in options.items()}
    expected = jax.jit(with_gradient(jax, lambda *x: jax.nn.dot_product_attention(*x, **options)))(*arrays)
    assert_close(with_gradient(pa, lambda *x: nn.dot_product_attention(*x, **options))(*arrays), expected, 1e-4)


def test_attention_traces_once_for_every_length():
    attend = lambda nn, x: nn.dot_product_attention(x, x, x, is_causal=True, return_residual=True)
    compiled = pa.jit(lambda x: (attend(nn, x), nn.one_hot(pnp.arange(2), x.shape[0])), shapes=("(n, 2, 3)",))
    for n in 4, 7:
        x = rng.normal(size=(n, 2, 3)).astype("float32")
        assert_close(compiled(x), (jax.jit(lambda x: attend(jax.nn, x))(x), np.eye(2, n)), 1e-4)
    assert compiled.stats().traces == 1


INITIALIZERS = [
    *(
        lambda i, name=name: getattr(i, name)()
        for name in nn.initializers.__all__
        if name.endswith(("normal", "uniform"))
    ),
    lambda i: i.zeros,
    lambda i: i.ones,
    lambda i: i.orthogonal(2.0, 1),
    lambda i: i.delta_orthogonal(),
    lambda i: i.constant(np.arange(5), "int32"),
    lambda i: i.truncated_normal(2.0, lower=-1.0, upper=0.5),
    lambda i: i.variance_scaling(3.0, "fan_out", "normal", in_axis=(0, 2), out_axis=1),
    lambda i: i.variance_scaling(3.0, "fan_geo_avg", "uniform", batch_axis=0),
    lambda i: i.he_uniform(dtype="complex128"),
]


@pytest.mark.parametrize("make", INITIALIZERS)
def test_initializers(make):
    expected = make(jax.nn.initializers)(jax.random.key(0), (3, 4, 5))
    assert_close(make(nn.initializers)(random.key(0), (3, 4, 5)), expected, 1e-7)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("distribution", ["normal", "truncated_normal", "uniform"])
def test_variance_scaling_has_its_variance(distribution, dtype):
    weights = nn.initializers.variance_scaling(3.0, "fan_in", distribution)(random.key(0), (600, 1000), dtype)
    assert np.var(np.asarray(weights)) == pytest.approx(3 / 600, rel=0.006)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: nn.initializers.he_normal()(random.key(0), (3,)), "no input axis"),
        (lambda: nn.initializers.variance_scaling(1, "fan", "normal"), "mode is one of"),
        (lambda: nn.dot_product_attention(np.ones((2, 3, 4)), np.ones((2, 2, 4)), np.ones((2, 2, 4))), "divides"),
        (lambda: nn.standardize(X, algorithm="other"), "algorithm"),
    ],
)
def test_misuse_raises(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
