"""Keys, and the samplers that give JAX's numbers."""

import copy
import pickle

import jax
import numpy as np
import pytest
from covering import in_sample
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import dtypes, lax, random

WEIGHTS = np.array([0.1, 0.0, 0.5, 0.15, 0.25])
LOGITS = np.random.default_rng(0).normal(size=(3, 5))

EXACT = {
    "key": lambda r, k: r.key_data(k),
    "split": lambda r, k: [r.key_data(r.split(k, n)) for n in (2, 0, (2, 3))],
    "fold_in": lambda r, k: [r.key_data(r.fold_in(k, n)) for n in (0, 2**32 - 1, np.int32(-5))],
    "bits": lambda r, k: [r.bits(k, (3, 5), t) for t in (None, "uint8", "uint16", "uint32")],
    "uniform": lambda r, k: [r.uniform(k, (3, 5), t) for t in (None, "float32")],
    "bernoulli": lambda r, k: [r.bernoulli(k, WEIGHTS, (9, 5)), r.rademacher(k, (9,))],
    "randint": lambda r, k: [r.randint(k, (9, 2), -3, np.array([7, 1000]), t) for t in (None, "int32", "int16")],
    "permutation": lambda r, k: [r.permutation(k, 50), r.permutation(k, LOGITS, 1, True), r.permutation(k, LOGITS, 1)],
    "categorical": lambda r, k: [r.categorical(k, LOGITS, 0), r.categorical(k, LOGITS, shape=(4, 3))],
    "choice": lambda r, k: [r.choice(k, 5, (4,), again, p) for again in (True, False) for p in (None, WEIGHTS)],
    "choices in float32": lambda r, k: [
        r.bernoulli(k, WEIGHTS.astype("f4"), (99, 5)),
        r.categorical(k, LOGITS.astype("f4"), shape=(99, 3)),
        *(r.choice(k, 5, (4,), again, WEIGHTS.astype("f4")) for again in (True, False)),
    ],
    "choice of rows": lambda r, k: r.choice(k, LOGITS, (2, 2), axis=1),
}
ROUNDED = {
    "uniform": lambda r, k: r.uniform(k, (3, 5), None, -2, WEIGHTS),
    "normal": lambda r, k: [r.normal(k), *(r.normal(k, (99,), t) for t in ("float64", "float32", "complex128"))],
    "truncated_normal": lambda r, k: r.truncated_normal(k, -1, WEIGHTS, (9, 5)),
    "others": lambda r, k: [f(k, (9,)) for f in (r.exponential, r.gumbel, r.laplace, r.logistic, r.cauchy)],
}


def assert_like_jax(found, expected, roundings=0):
    for ours, theirs in zip(pa.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if roundings:
            tolerance = roundings * np.finfo(ours.dtype).eps
            assert_near(ours, theirs, rtol=tolerance, of_largest=tolerance)
        else:
            assert np.asarray(ours).tobytes() == np.asarray(theirs).tobytes()


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", EXACT)
def test_gives_the_numbers_of_jax(name, request):
    draw = EXACT[name]
    expected = jax.jit(lambda k: draw(jax.random, k))(jax.random.key(2**40 + 7))
    assert_like_jax(draw(random, random.PRNGKey(2**40 + 7)), expected)
    if in_sample(request, 3):
        assert_like_jax(pa.jit(lambda k: draw(random, k))(random.key(2**40 + 7)), expected)


@pytest.mark.parametrize("name", ROUNDED)
def test_gives_the_numbers_of_jax_up_to_rounding(name):
    draw = ROUNDED[name]
    expected = jax.jit(lambda k: draw(jax.random, k))(jax.random.key(3))
    assert_like_jax(draw(random, random.key(3)), expected, 200)
    assert_like_jax(pa.jit(lambda k: draw(random, k))(random.PRNGKey(3)), expected, 200)


@pytest.mark.parametrize("seed", [0, -1, 2**63 - 1, np.int32(-2), np.uint64(2**64 - 1), np.uint8(200)])
def test_seeds(seed):
    assert_like_jax(random.PRNGKey(seed), jax.random.PRNGKey(seed))
    assert_like_jax(pa.jit(random.PRNGKey)(seed), jax.random.PRNGKey(seed))


def test_keys_keep_their_bits_with_64_bit_types_off():
    def draw(r, vmap):
        keys = r.split(r.key(2**40 - 3), 6).reshape(2, 3).T[1:][np.array([1, 0])].ravel()
        return r.key_data(keys), vmap(r.uniform)(keys), r.randint(keys[0], (5,), 0, 9), r.permutation(keys[1], 9)

    with jax.enable_x64(False):
        expected = draw(jax.random, jax.vmap)
    pa.config.update("enable_x64", False)
    try:
        assert_like_jax(draw(random, pa.vmap), expected)
        assert_like_jax(pa.jit(lambda: draw(random, pa.vmap))(), expected)
        seen = []
        pa.debug.callback(lambda k: seen.append(repr(k)), random.split(random.key(0)))
        assert seen == [repr(random.split(random.key(0)))]
        assert random.gamma(random.key(0), 2.0).dtype == random.binomial(random.key(0), 50, 0.5).dtype == np.float32
    finally:
        pa.config.update("enable_x64", True)


def test_keys_pass_through_transformations():
    def run(r, lax, jit, vmap, grad):
        def step(key, other):
            key, used = r.split(key)
            key = lax.cond(r.bernoulli(used), lambda: key, lambda: other)
            return key, (key, r.bits(used))

        grid = r.split(r.key(1), (2, 3))
        last, (keys, drawn) = jit(lambda key: lax.scan(step, key, r.split(key, 6)))(grid[0, 1])
        _, looped = lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, r.fold_in(s[1], s[0])), (0, last))
        mapped = vmap(vmap(r.split), in_axes=-1, out_axes=-1)(grid)
        slope, aux = grad(lambda x, key: (x * r.uniform(key), r.split(key)), has_aux=True)(1.0, last)
        return drawn, slope, [r.key_data(k) for k in (keys, looped, mapped, aux, grid.at[1, 0].set(last))]

    assert_like_jax(run(random, lax, pa.jit, pa.vmap, pa.grad), run(jax.random, jax.lax, jax.jit, jax.vmap, jax.grad))


def test_a_key_is_an_array_and_a_leaf():
    keys = random.split(random.key(0), 3)
    assert isinstance(keys, pa.Array) and dtypes.issubdtype(keys.dtype, dtypes.prng_key)
    assert not dtypes.issubdtype(random.PRNGKey(0).dtype, dtypes.prng_key)
    assert (keys.shape, keys.ndim, keys.size, len(keys), keys.dtype) == ((3,), 1, 3, 3, random.key_dtype())
    assert pa.tree.map(lambda k: k.shape, {"key": keys}) == {"key": (3,)}
    assert pa.eval_shape(random.split, keys[0]).shape == (2,)
    assert random.key_impl(keys) == "threefry2x32"
    assert (keys == keys[1]).tolist() == [False, True, False]
    rebuilt = pickle.loads(pickle.dumps(keys)), copy.deepcopy(keys), random.clone(keys)
    for other in (*rebuilt, random.wrap_key_data(random.key_data(keys))):
        assert not (other != keys).any()
    assert repr(random.key(5)) == "Key([0 5])"


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda k: k + 1, TypeError, "not a number"),
        (lambda k: np.asarray(k), TypeError, "key_data"),
        (lambda k: pnp.sum(k), TypeError, "key_data"),
        (lambda k: random.split(k).at[0].set(1), TypeError, "only keys"),
        (lambda k: random.normal(0), TypeError, r"random.key\(seed\)"),
        (lambda k: random.normal(random.split(k)), pa.ShapeError, "vmap"),
        (lambda k: random.key(1.5), TypeError, "integer scalar"),
        (lambda k: random.key(0, impl="rbg"), NotImplementedError, "threefry2x32"),
        (lambda k: random.fold_in(k, 2**32), OverflowError, "uint32"),
        (lambda k: random.bits(k, (), "int32"), ValueError, "unsigned"),
        (lambda k: random.uniform(k, (), int), ValueError, "real floats"),
        (lambda k: random.uniform(k, (), None, np.zeros(3)), pa.ShapeError, "do not broadcast"),
        (lambda k: random.choice(k, 3, (4,), replace=False), ValueError, "without replacement"),
        (lambda k: random.choice(k, 0), ValueError, "among 0 things"),
        (lambda k: random.choice(k, 3, p=WEIGHTS), pa.ShapeError, "one probability"),
        (lambda k: random.gumbel(k, mode="middle"), ValueError, "mode"),
    ],
)
def test_misuse_raises(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(random.key(0))


def test_numpys_functions_on_a_key():
    keys = random.split(random.key(0))
    assert np.shape(keys) == (2,)
    with pytest.raises(TypeError, match="not a number"):
        np.allclose(keys, keys)
