"""The GradBench tool, against the suite's formulas written in NumPy and differentiated by complex steps."""

import itertools
import json
import math
import subprocess
import sys

import gradbench
import numpy as np
import pytest
from libraries import load

RNG = np.random.default_rng(0)


def run(module, function, given):
    given = json.loads(json.dumps(given | {"min_seconds": 0}, default=np.ndarray.tolist))
    answer = gradbench.answer({"kind": "evaluate", "module": module, "function": function, "input": given})
    assert answer["success"], answer["error"]
    return json.loads(json.dumps(answer["output"]))


def slopes(f, x):
    """The Jacobian, with the axes of `x` last. A tiny imaginary step loses no digits."""
    columns = [np.imag(f(x + 1e-30j * unit.reshape(x.shape))) * 1e30 for unit in np.eye(x.size)]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected) and np.any(expected)
    np.testing.assert_allclose(found, expected, 1e-9, 1e-13 * np.abs(expected).max())


def lse(x, axis=None):
    return np.log(np.exp(x).sum(axis))


def rotated(r, v):
    angle = np.sqrt(r @ r)
    a = r / angle
    return v * np.cos(angle) + np.cross(a, v) * np.sin(angle) + a * (a @ v) * (1 - np.cos(angle))


def llsq(x):
    t = 2 * np.arange(33) / 32 - 1
    return np.sum((np.sign(t) - np.polyval(x[::-1], t)) ** 2) / 2


def determinant(a):
    a = a.reshape(4, 4)
    return sum(np.linalg.det(np.eye(4)[list(p)]) * a[range(4), p].prod() for p in itertools.permutations(range(4)))


@pytest.mark.parametrize(
    ("module", "f", "field", "size", "rest"),
    [("lse", lse, "x", 101, {}), ("llsq", llsq, "x", 7, {"n": 33}), ("det", determinant, "A", 16, {"ell": 4})],
)
def test_plain_gradients(module, f, field, size, rest):
    x = RNG.random(size)
    assert_close(run(module, "primal", {field: x} | rest), f(x))
    assert_close(run(module, "gradient", {field: x} | rest), slopes(f, x))


def test_ode():
    def final(x):
        y, h, f = np.zeros(9), 2 / 3, lambda y: x * np.append(1, y[:-1])
        for _ in range(3):
            a = f(y)
            b = f(y + h * a / 2)
            c = f(y + h * b / 2)
            y = y + h * (a + 2 * b + 2 * c + f(y + h * c)) / 6
        return y

    given = {"x": RNG.random(9), "s": 3}
    assert_close(run("ode", "primal", given), final(given["x"]))
    assert_close(run("ode", "gradient", given), slopes(final, given["x"])[-1])


def test_kmeans():
    points = RNG.random((50, 3))
    given = {"points": points, "centroids": (centroids := points[-4:] + 0.01)}
    distances = ((points[:, None] - centroids) ** 2).sum(2)
    assert_close(run("kmeans", "cost", given), distances.min(1).sum())
    assert_close(run("kmeans", "dir", given), centroids - [points[distances.argmin(1) == j].mean(0) for j in range(4)])


def test_gmm():
    (d, k, n, m, gamma), x = (3, 2, 11, 1, 0.7), RNG.normal(size=(11, 3))
    given = {"alpha": RNG.normal(size=k)} | {name: RNG.normal(size=(k, 3)) / 2 for name in ("mu", "q", "l")}

    def posterior(alpha, mu, q, l):
        factors = [np.diag(np.exp(q[c])) + np.array([[0, 0, 0], [l[c, 0], 0, 0], [*l[c, 1:], 0]]) for c in range(k)]
        b = [alpha[c] + q[c].sum() - (((x - mu[c]) @ factors[c].T) ** 2).sum(1) / 2 for c in range(k)]
        data, freedom = lse(b, 0).sum() - n * lse(alpha) - n * d / 2 * math.log(2 * math.pi), d + m + 1
        g = d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma((freedom - j) / 2) for j in range(d))
        prior = m * q.sum() - gamma**2 / 2 * (np.exp(2 * q).sum() + (l**2).sum())
        return data + prior + k * (freedom * d * math.log(gamma / math.sqrt(2)) - g)

    request = given | {"d": d, "k": k, "n": n, "m": m, "gamma": gamma, "x": x}
    assert_close(run("gmm", "objective", request), posterior(**given))
    gradient = run("gmm", "jacobian", request)
    assert gradient.keys() == given.keys()
    for name, value in given.items():
        assert_close(gradient[name], slopes(lambda p, name=name: posterior(**given | {name: p}), value))


def test_lstm():
    both, state, z = RNG.random(4 * 12 + 9), RNG.random((4, 3)), RNG.integers(0, 2, (6, 3))

    def loss(both):
        (main, (a, b, d)), s = (both[:48].reshape(4, 4, 3), both[48:].reshape(3, 3)), lambda x: 1 / (1 + np.exp(-x))
        h, c, total = list(state[::2]), list(state[1::2]), 0
        for t in range(5):
            u = a * z[t]
            for j, (w, beta) in enumerate(zip(main[::2], main[1::2], strict=True)):
                c[j] = c[j] * s(u * w[0] + beta[0]) + s(h[j] * w[1] + beta[1]) * np.tanh(h[j] * w[3] + beta[3])
                u = h[j] = s(u * w[2] + beta[2]) * np.tanh(c[j])
            total += z[t + 1] @ (b * u + d - np.log(2 + np.exp(b * u + d).sum()))
        return -total / 15

    given = {"main_params": both[:48].reshape(4, 12), "extra_params": both[48:].reshape(3, 3)}
    given |= {"state": state, "sequence": z}
    assert_close(run("lstm", "objective", given), loss(both))
    assert_close(run("lstm", "jacobian", given), slopes(loss, both))


def test_ba():
    point, feature = RNG.random(15) + 5 * (np.arange(15) == 13), RNG.random(2)

    def error(p):
        v = rotated(p[:3], p[11:14] - p[3:6])
        u = v[:2] / v[2]
        return p[14] * (p[6] * u * (1 + p[9] * (u @ u) + p[10] * (u @ u) ** 2) + p[7:9] - feature)

    given = {"n": 2, "m": 3, "p": 20, "cam": point[:11], "x": point[11:14], "w": point[14], "feat": feature}
    value, matrix = run("ba", "objective", given), run("ba", "jacobian", given)
    assert_close([*value["reproj_error"]["elements"], value["w_err"]["element"]], [*error(point), 1 - point[14] ** 2])
    assert value["reproj_error"]["repeated"] == value["w_err"]["repeated"] == 20
    assert_close(matrix["vals"], [*slopes(error, point).ravel(), -2 * point[14]])
    assert matrix["rows"] == [*range(0, 450, 15), 620]
    assert matrix["cols"] == [*range(11), 22, 23, 24, 31] * 2 + [50]


@pytest.mark.sampled(2, seed="barycentric")
@pytest.mark.parametrize("barycentric", [True, False])
def test_ht(barycentric):
    source = load("workloads.ht", "polyad")
    theta, us, data, parents, mirrored = source.inputs(RNG, 3, 7, 4, barycentric, mirrored=not barycentric)

    def residuals(theta, us):
        angles, absolutes = np.zeros((22, 2), complex), []
        for f, o in enumerate(range(6, 26, 4)):
            angles[4 * f + 2], angles[4 * f + 3 : 4 * f + 5, 0] = theta[o : o + 2], theta[o + 2 : o + 4]
        for j, (about_x, about_z) in enumerate(angles):
            x, z = np.eye(4, dtype=complex), np.eye(4, dtype=complex)
            x[1:3, 1:3], z[:2, :2] = ([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]] for a in (about_x, about_z))
            absolutes.append((absolutes[parents[j]] if j else np.eye(4)) @ data["base_relatives"][j] @ z @ x)
        transforms = absolutes @ data["inverse_base_absolutes"]
        vertices = np.einsum("vj,jab,vb->va", data["weights"], transforms, data["base_positions"])[:, :3]
        y = np.array([rotated(theta[:3], v * [-1 if mirrored else 1, 1, 1]) + theta[3:6] for v in vertices])
        if not barycentric:
            return (data["points"] - y[data["correspondences"]]).ravel()
        a, b, g = y[data["triangles"][data["correspondences"]].T]
        return (data["points"] - (us[:, :1] * a + us[:, 1:] * b + (1 - us[:, :1] - us[:, 1:]) * g)).ravel()

    model = data | {"parents": parents, "is_mirrored": mirrored}
    given = {"theta": theta, "us": us, "data": data | {"model": model}}
    expected = slopes(lambda theta: residuals(theta, us), theta)
    if barycentric:
        expected = np.hstack([slopes(lambda us: residuals(theta, us), us).sum(axis=1), expected])
    assert_close(run("ht", "objective", given), residuals(theta, us).real)
    assert_close(run("ht", "jacobian", given), expected)


def test_nested_derivatives():
    assert_close(run("particle", "rf", {"w": 0}), 0.2071918746486116)
    assert_close(run("saddle", "fr", {"start": [1, 1]}), [8.246324826140356e-06] * 4)


def test_an_exchange():
    given = {"x": [1.0, 2.0], "n": 3, "min_runs": 2, "min_seconds": 0}
    requests = [
        {"kind": "start", "eval": "llsq"},
        {"kind": "define", "module": "llsq"},
        {"kind": "evaluate", "module": "llsq", "function": "gradient", "input": given},
        {"kind": "analysis", "of": 2, "valid": True},
        {"kind": "evaluate", "module": "hello", "function": "double", "input": 3},
        {"kind": "evaluate", "module": "llsq", "function": "gradient", "input": {}},
        {"kind": "define", "module": "other"},
    ]
    lines = "".join(json.dumps({"id": k, **request}) + "\n" for k, request in enumerate(requests))
    printed = subprocess.check_output([sys.executable, gradbench.__file__], input=lines, text=True)
    answers = list(map(json.loads, printed.splitlines()))
    assert [answer["id"] for answer in answers] == list(range(7))
    assert [answer.get("success") for answer in answers] == [None, True, True, None, True, False, False]
    assert [answers[k]["output"] for k in (2, 4)] == [[3, 2], 6]
    assert [timing["name"] for timing in answers[2]["timings"]].count("evaluate") == 2
