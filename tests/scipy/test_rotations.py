"""`Rotation` and `Slerp` against SciPy's, and their derivatives where formulas are singular."""

import functools
import itertools

import numpy as np
import pytest
from array_checks import assert_same, check_batching, check_derivatives, summary
from scipy.spatial import transform as theirs

import polyad as pa
import polyad.numpy as pnp
from polyad.scipy.spatial.transform import Rotation, Slerp

SEQUENCES = ["".join(s) for s in itertools.product("xyz", repeat=3) if s[0] != s[1] != s[2]]


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def forms(r):
    quaternions = [r.as_quat(), r.as_quat(canonical=True, scalar_first=True), r.inv().as_quat(canonical=True)]
    return [*quaternions, r.as_matrix(), r.as_rotvec(degrees=True), r.as_mrp(), r.magnitude()]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("from_quat", draw(20, 4)),
        ("from_quat", [0, -1, 0, 0]),
        ("from_rotvec", draw(30, 3) * np.logspace(-9, 1, 30)[:, None]),
        ("from_rotvec", [0, 0, 0]),
        ("from_mrp", draw(20, 3)),
        ("from_matrix", theirs.Rotation.from_quat(draw(20, 4)).as_matrix()),
        ("from_matrix", [[-1, 0, 0], [0, 1, 0], [0, 0, -1]]),
    ],
)
def test_conversions(name, given):
    assert_same(forms(getattr(Rotation, name)(given)), forms(getattr(theirs.Rotation, name)(given)))


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("seq", SEQUENCES + [seq.upper() for seq in SEQUENCES])
def test_euler_angles(seq):
    angles = 90 * draw(12, 3)
    angles[:2, 1] = (0, 180) if seq[0] == seq[2] else (-90, 90)
    found, expected = (cls.from_euler(seq, angles, degrees=True) for cls in (Rotation, theirs.Rotation))
    assert_same([found.as_quat(), found.as_euler(seq)], [expected.as_quat(), expected.as_euler(seq)])


def test_arrays_of_rotations():
    def program(cls):
        r = cls.concatenate([cls.from_quat(draw(3, 4)), cls.identity(), cls.from_euler("z", 1), cls.identity(2)])
        assert len(r) == len(list(r)) == 7 and r[0].single and not r.single
        return [(r[1] * r[2:5]).as_quat(), r.apply([1, 2, 3], inverse=True), r.mean(np.arange(7)).as_matrix()]

    assert_same(program(Rotation), program(theirs.Rotation))


def program(cls, slerp, v):
    r = cls.from_rotvec(v)
    between = slerp(np.array([0.0, 1.0, 3.0]), r[:3])(np.array([0.0, 0.4, 2.5, 3.0]))
    back = cls.from_matrix((r * r[0]).as_matrix())
    return [back.as_rotvec(), r.as_euler("xyz"), r.apply(v + 1), r.mean().as_mrp(), between.as_rotvec()]


ours = functools.partial(program, Rotation, Slerp.init)
oracle = functools.partial(program, theirs.Rotation, theirs.Slerp)


def test_sizes():
    run = pa.jit(ours, shapes=("n, 3",))
    for n in (3, 26):
        assert_same(run(draw(n, 3)), oracle(draw(n, 3)))
    assert run.stats().traces == 1


def test_first_derivatives_at_zero_and_elsewhere():
    v, direction, step = draw(3, 3) * np.array([[0], [0], [1]]), draw(9).reshape(3, 3), 1e-6
    expected = (summary(oracle(v + step * direction), np) - summary(oracle(v - step * direction), np)) / (2 * step)
    loss = lambda v: summary(ours(v), pnp)
    found = [pa.jvp(loss, (v,), (direction,))[1], pnp.sum(pa.grad(loss)(v) * direction)]
    assert_same(found, [expected] * 2, tolerance=1e-7)


def test_second_derivatives_at_zero():
    def composed(cls, v):
        return (cls.from_rotvec(v[0]) * cls.from_rotvec(v[1])).as_rotvec()

    check_derivatives(
        functools.partial(composed, Rotation), np.zeros((2, 3)), oracle=lambda v: composed(theirs.Rotation, v)
    )


def test_slopes_are_finite_at_singular_points():
    for form in (lambda r: r.as_euler("zxz"), Rotation.magnitude, lambda r: r.mean().as_rotvec()):
        for jacobian in (pa.jacfwd, pa.jacrev):
            assert np.isfinite(jacobian(lambda v, form=form: form(Rotation.from_rotvec(v)))(np.zeros((2, 3)))).all()


def test_rotations_are_trees():
    check_batching(
        lambda v: pa.vmap(Rotation.apply)(Rotation.from_mrp(v), v + 1),
        [draw(2, 4, 3)],
        lambda v: theirs.Rotation.from_mrp(v).apply(v + 1),
    )
    slerp = Slerp.init([0, 2], Rotation.from_euler("z", [[0], [1]]))
    assert_same(pa.jit(lambda f, t: f(t).as_rotvec())(slerp, 3.0), np.array([0, 0, 1.5]))


def test_float32(narrow):
    for part, expected in zip(ours(draw(4, 3)), oracle(draw(4, 3)), strict=True):
        assert part.dtype == np.float32
        np.testing.assert_allclose(part, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Rotation.from_quat([1, 2, 3]), "ends in"),
        (lambda: Rotation.from_euler("xYz", [1, 2, 3]), "sequence of axes"),
        (lambda: Rotation.identity().as_euler("xxy"), "twice in a row"),
        (lambda: Rotation.identity()[0], "single rotation"),
        (lambda: Rotation.identity(2).mean([1, -1]), "negative"),
        (lambda: Slerp.init([1, 1], Rotation.identity(2)), "strictly rise"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, pa.ShapeError), match=message):
        call()
