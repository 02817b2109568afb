"""Every way in for a NumPy array takes any layout, refuses what is not plain numbers, and keeps none of its memory."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

X = np.arange(12.0).reshape(3, 4)
LIKE_X = pa.ShapeDtypeStruct(X.shape, X.dtype)


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def in_records(x):
    records = np.zeros(x.shape, [("flag", np.int8), ("number", x.dtype)])
    records["number"] = x
    return records["number"]


LAYOUTS = {
    "plain": np.copy,
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "fortran": lambda x: np.array(x, order="F"),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "a field of records": in_records,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "a subclass": lambda x: x.copy().view(np.memmap),
}


@dataclasses.dataclass
class Box:
    inside: object


def identity(x):
    return x


def through_feed(x):
    pa.devices()[0].transfer_to_infeed(x)
    return lambda: lax.infeed(lax.create_token(), LIKE_X)[0]


def through_outfeed(x):
    lax.outfeed(lax.create_token(), x)
    return pa.devices()[0].transfer_from_outfeed


def extension(x, declared):
    primitive = pa.extend.Primitive("constant")
    primitive.def_impl(lambda _: x)
    if declared:
        primitive.def_abstract_eval(lambda _: LIKE_X)
    return primitive.bind(1.0)


def with_rule(x):
    f = pa.custom_vjp(identity)
    f.defvjp(lambda y: (y, x), lambda residual, _: (residual,))
    return f


def pulled(f, x, *others):
    pullback = pa.vjp(f, x, *others)[1]
    return lambda: pullback(np.ones_like(X))[-1]


def pushed(x):
    linear = pa.linearize(lambda y: y * x, X)[1]
    return lambda: linear(np.ones_like(X))


def assigned(x):
    target = pnp.zeros_like(X)
    target[...] = x
    return target


def dressed(decorate):
    return lambda x: decorate(identity)(x)


JITTED = pa.jit(identity)
VIEWS = pa.jit(lambda box: box.inside["x"].T[::-1].T[:, ::-1])
# Each gives its argument back, or else a function that will.
DOORS = {
    "asarray": pnp.asarray,
    "asarray of a list": lambda x: pnp.asarray([x])[0],
    "views": lambda x: pnp.transpose(pnp.transpose(pnp.reshape(x, (3, 4)))),
    "idle operations": lambda x: pnp.real(pnp.squeeze(lax.stop_gradient(x))),
    "operator": lambda x: pnp.zeros(()) + x,
    "assignment": assigned,
    "update": lambda x: pnp.zeros_like(X).at[:].set(x),
    "device_put": pa.device_put,
    "jit": JITTED,
    "jit of views of an object": lambda x: VIEWS(Box({"x": x})),
    "jit's constant": lambda x: pa.jit(lambda: x)(),
    "jit under a derivative": lambda x: pa.vjp(JITTED, x)[0],
    "vmap": dressed(pa.vmap),
    "vmap's unmapped argument": lambda x: pa.vmap(lambda _, y: y, (0, None), None)(X, x),
    "checkpoint": dressed(pa.checkpoint),
    "custom_vjp": lambda x: with_rule(X)(x),
    "primal": lambda x: pa.jvp(identity, [x], [X])[0],
    "tangent": lambda x: pa.jvp(identity, [X], [x])[1],
    "cotangent": lambda x: pa.vjp(identity, X)[1](x)[0],
    "residual": lambda x: pulled(pnp.multiply, x, X),
    "residual that is closed over": lambda x: pulled(lambda y: y * x, X),
    "residual of jit": lambda x: pulled(pa.jit(pnp.multiply), x, X),
    "residual of a rule": lambda x: pulled(with_rule(x), X),
    "linearize": pushed,
    "cond": lambda x: lax.cond(True, identity, identity, x),
    "scan of no steps": lambda x: lax.scan(lambda y, _: (y, None), x, length=0)[0],
    "while_loop of no steps": lambda x: lax.while_loop(lambda _: False, identity, x),
    "fori_loop of no steps": lambda x: lax.fori_loop(0, 0, lambda _, y: y, x),
    "mask": lambda x: pa.mask(identity, ["(n, 4)"], "(n, 4)")([x], {"n": 3}),
    "callback's result": lambda x: pa.pure_callback(lambda: x, LIKE_X),
    "compiled callback's result": lambda x: pa.jit(lambda: pa.pure_callback(lambda: x, LIKE_X))(),
    "primitive's result": lambda x: extension(x, declared=False),
    "declared primitive's result": lambda x: extension(x, declared=True),
    "infeed": through_feed,
    "outfeed": through_outfeed,
    "Ragged": lambda x: pa.Ragged(x, [1, 2]).values,
    "Ragged of a list": lambda x: pa.Ragged([x], [1]).values[0],
    "Ragged.from_list": lambda x: pa.Ragged.from_list([x]).values,
    "ravel_pytree": lambda x: pa.flatten_util.ravel_pytree(x)[0].reshape(3, 4),
}


@pytest.mark.parametrize("door", DOORS)
def test_any_layout_is_taken_and_none_is_shared(door):
    for layout, arrange in LAYOUTS.items():
        x = arrange(X)
        result = DOORS[door](x)
        if x.flags.writeable:
            x[...] = -1
        found = np.asarray(result() if callable(result) else result)
        assert_array_equal(found, X, layout, strict=True)
        assert not np.may_share_memory(found, x), layout


@pytest.mark.parametrize("door", DOORS)
def test_what_is_not_plain_numbers_raises(door):
    for x in np.ma.masked_less(X, 2), X.astype(object), X.astype(str):
        with pytest.raises(TypeError, match=r"masked|object|<U32"):
            DOORS[door](x)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.uint64, np.float16, np.float32, np.complex128])
def test_other_dtypes_and_indices_after_a_warm_call(dtype):
    x, order = (X % 5).astype(dtype), np.array([2, 0, 0, 1])
    f = pa.jit(lambda x, order: x[order] * x[0], shapes=("(n, 4)", "m"))
    for layout, arrange in LAYOUTS.items():
        for given in (x, order), (arrange(x), order), (x, arrange(order)):
            assert_array_equal(f(*given), x[order] * x[0], layout, strict=True)
    assert f.stats().traces == 1


def test_axes_of_stride_zero_and_lengths_one_and_zero():
    f = pa.jit(lambda x: pnp.cumsum(x, 1), shapes=("(m, n)",))
    for x in X, np.broadcast_to(X[0], (3, 4)), X[::-1][:1], X[:, 1:2], X.T[:1], X[::-1][:0], X.view(np.memmap):
        assert_allclose(f(x), np.cumsum(x, 1))


def test_any_byte_but_zero_is_true():
    flags = np.tile(np.array([0, 1, 2, 128, 255], np.uint8), 20).view(bool)
    f = lambda x: (x.sum(), (~x).sum(), (x == x[1]).sum(), pnp.where(x, 1, 0).sum(), pnp.argsort(x)[-1])
    for function in f, pa.jit(f):
        assert list(map(int, function(pnp.asarray(flags)))) == [80, 20, 80, 80, 99]


def test_dlpack_copies_both_ways():
    source = X.copy()
    x = pnp.from_dlpack(source)
    source[...] = -1
    assert not np.may_share_memory(np.from_dlpack(x), np.asarray(x))
    assert_array_equal(x, X)
    with pytest.raises(TypeError, match="masked"):
        pnp.from_dlpack(np.ma.masked_less(X, 2))


def test_a_pickle_with_buffers_out_of_band_shares_nothing_writable():
    x, buffers = pnp.asarray(X), []
    pickled = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert [memoryview(buffer).readonly for buffer in buffers] == [True]
    received = bytearray(buffers[0])
    copy = pickle.loads(pickled, buffers=[received])
    received[:] = bytes(len(received))
    assert_array_equal(copy, X)


@pytest.mark.parametrize("run", [identity, pa.jit], ids=["eager", "jit"])
def test_a_callback_may_keep_and_change_what_it_is_given(run):
    kept = []

    def spoil(x):
        kept.append(x)
        return x

    x = pnp.asarray(X)
    result = run(lambda x: pa.pure_callback(spoil, LIKE_X, x))(x)
    kept[0][...] = -1
    assert_array_equal([x, result], [X, X])


def test_the_lengths_of_a_ragged_array_are_its_own():
    lengths = np.array([1, 2])
    rows = pa.Ragged(X, lengths)
    lengths[:] = 10**9
    assert pa.vmap(pnp.sum)(rows).tolist() == [6, 60]


class Metres(np.ndarray):
    def __array_ufunc__(self, *args, **kwargs):
        raise AssertionError("it was converted first")


@pytest.mark.parametrize("cls", [np.matrix, Metres])
def test_a_subclass_with_its_own_arithmetic_is_refused_until_it_is_converted(cls):
    a, square = np.eye(2).view(cls), pa.jit(lambda a: a * a)
    square(np.eye(2))
    for refused in square, pa.vmap(pnp.sum), pa.grad(pnp.sum), lambda a: pnp.eye(2) * a, lambda a: square([a]):
        with pytest.raises(TypeError, match=f"a {cls.__name__} has arithmetic of its own"):
            refused(a)
    for plain in pnp.asarray(a), pnp.array(a), np.eye(2).view(np.memmap):
        assert_array_equal(square(plain), np.eye(2))
