"""A jitted function sees changes to what it closes over as the plain one does, and is not traced for others."""

import array
import collections
import copy
import functools
import types

import numpy as np
import pytest
import scipy.sparse

import polyad as pa
import polyad.numpy as pnp

X = np.array([1.0, 2.0])
Box = types.SimpleNamespace


class Spring:
    shift = np.zeros(2)

    def __init__(self):
        self.k, self.w = 1.0, np.ones(2)

    def energy(self, x):
        return self.k * ((x - self.shift) ** 2).sum()

    def moved(self, x):
        new = copy.copy(self)
        new.k = x
        return new

    def __sub__(self, x):
        return self.w.sum() - x

    @functools.cached_property
    def table(self):
        return np.ones(2)


class Wrapper:
    def __init__(self):
        self.data = np.ones(2)

    def __array__(self, dtype=None, copy=None):
        return self.data


def read_only_view():
    view = np.frombuffer(bytearray(16))
    view.flags.writeable = False
    return view


def boxed(w):
    holder = np.empty(1, object)
    holder[0] = w
    return holder


def weights():
    return {"w": np.ones(2)}


def large():
    return np.ones(20_000)


def write(w):
    w[5] = 1e4


CASES = {
    "a longer list": (lambda: [np.ones(2)], lambda o, x: x * sum(w.sum() for w in o), lambda o: o.append(X)),
    "a new key": (weights, lambda o, x: x * sum(w.sum() for w in o.values()), lambda o: o.update(b=X)),
    "a far entry": (lambda: [np.ones(1) for _ in range(1500)], lambda o, x: x * o[-1][0], lambda o: o[-1].fill(4)),
    "a number in an object": (Spring, lambda o, x: o.energy(x), lambda o: setattr(o, "k", 3.0)),
    "an array for None": (lambda: Box(b=None), lambda o, x: x if o.b is None else o.b, lambda o: setattr(o, "b", -X)),
    "a class's array, shadowed": (Spring, lambda o, x: o.energy(x), lambda o: setattr(o, "shift", X)),
    "a field that is passed on": (Spring, lambda o, x: pa.jit(o.moved)(x).w, lambda o: setattr(o, "w", X)),
    "an operator": (Spring, lambda o, x: o - x, lambda o: o.w.fill(3)),
    "a cached property": (Spring, lambda o, x: x * o.table.sum(), lambda o: o.table.fill(3)),
    "a UserDict": (lambda: collections.UserDict(weights()), lambda o, x: x * o["w"].sum(), lambda o: o["w"].fill(3)),
    "a proxy": (lambda: types.MappingProxyType(weights()), lambda o, x: x * o["w"].sum(), lambda o: o["w"].fill(3)),
    "an object array": (lambda: boxed(np.ones(2)), lambda o, x: x * o[0].sum(), lambda o: o[0].fill(3)),
    "an array-like": (Wrapper, lambda o, x: x * np.asarray(o).sum(), lambda o: o.data.fill(3)),
    "a sparse matrix": (lambda: scipy.sparse.csr_array(np.eye(2)), lambda o, x: x * o.sum(), lambda o: o.data.fill(3)),
    "a Python array": (lambda: array.array("d", [1, 2]), lambda o, x: x * o[0], lambda o: o.reverse()),
    "a buffer": (read_only_view, lambda o, x: x * o.sum(), lambda o: np.frombuffer(o.base.obj).fill(3)),
    "a new shape": (lambda: np.arange(4.0), lambda o, x: x * o[0].sum(), lambda o: o.resize((2, 2), refcheck=False)),
    "a large array and its sum": (large, lambda o, x: (o * x[0]).sum() + o.sum(), write),
    "a large array and its square": (large, lambda o, x: (o * x[0] + o**2).sum(), write),
    "a number from a large array": (large, lambda o, x: x * float(o[5]), write),
    "a huge array": (lambda: np.ones(2_200_000), lambda o, x: x * o[5], write),
}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_change_is_seen(name, nested):
    make, read, change = CASES[name]
    outside = make()
    plain = lambda x: read(outside, x)
    inner = pa.jit(plain)
    f = pa.jit(lambda x: inner(x)) if nested else inner
    before = [np.asarray(g(X)).tolist() for g in (inner, f, f, plain)]
    change(outside)
    assert before == before[:1] * 4 and before[0] != np.asarray(f(X)).tolist() == np.asarray(plain(X)).tolist()


def test_fields_that_are_not_read_cost_no_trace():
    spring = Spring()
    spring.history, spring.names = [], np.array(["a"], object)
    slope = pa.jit(pa.grad(spring.energy))
    for step in range(5):
        spring.steps, spring.best = step, slope(X)
        spring.history.append(spring.best)
    assert slope.stats().traces == 1


def test_what_a_callback_updates_costs_no_trace():
    log, total, box = [X], np.zeros(2), Box(calls=0)

    def note(x):
        log.append(x)
        total[:] += x
        box.calls += 1

    f = pa.jit(lambda x: pa.debug.callback(note, x) or x)
    for _ in range(4):
        f(X)
    assert (f.stats().traces, len(log), total.tolist(), box.calls) == (1, 5, [4, 8], 4)


def test_objects_with_odd_attributes_are_left_alone():
    class Settings:
        def __getattr__(self, name):
            return {"k": 2.0}[name]

    settings, words = Settings(), np.array(["a", "b"], np.dtypes.StringDType())
    assert pa.jit(lambda x: x * settings.k * len(words))(X).tolist() == [4, 8]


def test_costs_that_are_paid_often_are_told():
    w, huge = np.ones(2), np.ones(2_200_000)
    changing, costly = pa.jit(lambda x: x * w), pa.jit(lambda x: pnp.sum(x) * huge[0])
    with pytest.warns(UserWarning, match="keeps being traced"):
        for _ in range(101):
            changing(X)
            w += 1
    with pytest.warns(UserWarning, match="compares 16 MiB"):
        for _ in range(101):
            costly(X)
