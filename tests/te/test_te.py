"""Index notation, against Python loops and NumPy."""

import numpy as np
import pytest
from covering import in_sample
from sampling import assert_near

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, te
from polyad.custom import compute
from polyad.test_util import check_grads

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=11), RNG.normal(size=3)


def correlate(x, w, stride=1, dilation=1):
    n, k = x.shape[0], w.shape[0]
    count = (n - dilation * (k - 1) - 1) // stride + 1
    return te.compute((count,), lambda i: te.sum(k, lambda j: x[stride * i + dilation * j] * w[j]))


def padded(x, w):
    n = x.shape[0]
    at = lambda p: pnp.where((p >= 0) & (p < n), x[p], 0)
    return te.compute(n, lambda i: te.sum(w.shape[0], lambda j: at(i + j - 1) * w[j]))


def flattened(x, w):
    outer, k = te.compute((x.shape[0], w.shape[0]), lambda i, j: x[i] * w[j]), w.shape[0]
    return te.compute(x.shape[0] * k, lambda p: pnp.sin(outer[p // k, p % k]))


def log_sum_exp(x, w):
    def combine(a, b):
        top = pnp.maximum(a[0], b[0])
        return top, a[1] * pnp.exp(a[0] - top) + b[1] * pnp.exp(b[0] - top)

    def row(i):
        top, total = te.reduce(combine, (-1e300, 0.0), x.shape[0], lambda j: (x[j] * w[i], 1.0), init=(w[i], 1.0))
        return top + pnp.log(total)

    return te.compute(w.shape, row)


def rows_from_offsets(x, w):
    offsets = pnp.asarray([0, 2, 2, 7])
    return te.compute(3, lambda i: te.sum(offsets[i + 1] - offsets[i], lambda j: x[offsets[i] + j] ** 2) * w[i])


def newton_root(x, w):
    def root(a):
        return lax.while_loop(lambda r: abs(r * r - a) > 1e-14 * a, lambda r: (r + a / r) / 2, a + 1)

    return te.compute(x.shape, lambda i: root(x[i] ** 2 + w[0] ** 2))


OPERATORS = {
    "correlate": (correlate, lambda x, w: np.correlate(x, w)),
    "strided": (lambda x, w: correlate(x, w, 3, 2), lambda x, w: np.correlate(x, np.kron(w, [1, 0])[:-1])[::3]),
    "padded": (padded, lambda x, w: np.correlate(x, w, "same")),
    "flattened": (flattened, lambda x, w: np.sin(np.outer(x, w)).ravel()),
    "transposed": (
        lambda x, w: te.compute((3, 2), lambda i, j: x[:6].reshape(2, 3)[j, i]),
        lambda x, w: x[:6].reshape(2, 3).T,
    ),
    "rotated": (
        lambda x, w: te.compute(x.shape, lambda i: x[(i - 1) % x.shape[0]] * x[i]),
        lambda x, w: np.roll(x, 1) * x,
    ),
    "repeated": (
        lambda x, w: te.compute(3 * x.shape[0], lambda i: x[i // 3] * w[i % 3]),
        lambda x, w: np.outer(x, w).ravel(),
    ),
    "clamped": (
        lambda x, w: te.compute(x.shape, lambda i: x[pnp.maximum(i - 2, 0)]),
        lambda x, w: np.pad(x, (2, 0), "edge")[:-2],
    ),
    "pooled": (
        lambda x, w: te.compute(
            x.shape[0] // 2, lambda i: te.max(2, lambda j: x[2 * i + j]) * te.min(3, lambda j: w[j])
        ),
        lambda x, w: x[: len(x) // 2 * 2].reshape(-1, 2).max(1) * w.min(),
    ),
    "triangle": (
        lambda x, w: te.compute(x.shape, lambda i: te.sum(i, lambda j: te.prod(j + 1, lambda k: x[k]))),
        lambda x, w: np.cumsum(np.cumprod(x)) - np.cumprod(x),
    ),
    "condition": (
        lambda x, w: te.sum(
            (x.shape[0], 3), lambda i, j: pnp.log(x[i]) * w[j], where=lambda i, j: (x[i] > 0) & (i != j)
        ),
        lambda x, w: sum(np.log(a) * b for i, a in enumerate(x) for j, b in enumerate(w) if a > 0 and i != j),
    ),
    "diagonal": (
        lambda x, w: te.compute((3, 3), lambda i, j: pnp.where(i == j, x[i] * w[j], 0)),
        lambda x, w: np.diag(x[:3] * w),
    ),
    "indirect": (
        lambda x, w: te.compute(x.shape, lambda i: w[(x[i] > 0).astype(int) * 2] * x[i]),
        lambda x, w: w[(x > 0) * 2] * x,
    ),
    "kinks": (
        lambda x, w: te.compute(x.shape, lambda i: x[i] % w[0] + pnp.floor(x[i]) * pnp.minimum(x[i], w[1]) + i / 2),
        lambda x, w: x % w[0] + np.floor(x) * np.minimum(x, w[1]) + np.arange(len(x)) / 2,
    ),
    "rows": (
        lambda x, w: te.compute(3, lambda i: pnp.linalg.norm(pnp.outer(w, x)[i])),
        lambda x, w: abs(w) * np.linalg.norm(x),
    ),
    "nested": (
        lambda x, w: te.compute(x.shape, lambda i: te.compute(3, lambda j: x[i] + w[j]).prod()),
        lambda x, w: np.add.outer(x, w).prod(1),
    ),
    "inner gradient": (
        lambda x, w: te.compute(x.shape, lambda i: pa.grad(lambda a: pnp.sin(a * x[i]))(w[0])),
        lambda x, w: x * np.cos(x * w[0]),
    ),
    "tuples": (log_sum_exp, lambda x, w: np.log(np.exp(np.outer(w, x)).sum(1) + np.exp(w))),
    "offsets": (rows_from_offsets, lambda x, w: np.array([x[:2] @ x[:2], 0, x[2:7] @ x[2:7]]) * w),
    "while": (newton_root, lambda x, w: np.hypot(x, w[0])),
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", OPERATORS)
def test_values_and_derivatives(name, request):
    f, reference = OPERATORS[name]
    close = lambda a, b, tolerance=1e-11: assert_near(a, b, rtol=tolerance, of_largest=tolerance)
    close(f(pnp.asarray(X), pnp.asarray(W)), reference(X, W))
    if not in_sample(request, 3):
        return

    def everything(x, w):
        y, pull = pa.vjp(f, x, w)
        return y, pull(pnp.cos(y)), te.jacobian(f, (0, 1))(x, w)

    compiled = pa.jit(everything, shapes=("n", "k"))
    for x in X, RNG.normal(size=38):
        y, pulled, jacobians = compiled(x, W)
        close(y, reference(x, W))
        for k, (cotangent, jacobian) in enumerate(zip(pulled, jacobians, strict=True)):
            step = 1e-6 * RNG.normal(size=cotangent.shape)
            ahead, behind = (reference(*(a + s * step if j == k else a for j, a in enumerate((x, W)))) for s in (1, -1))
            close(np.asarray(jacobian) @ step * 1e6, (ahead - behind) / 2 * 1e6, 1e-6)
            close(cotangent, np.tensordot(np.cos(y), jacobian, y.ndim))
    assert compiled.stats().traces == 1


@pytest.mark.sampled(3, seed="name")
@pytest.mark.parametrize("name", ["strided", "triangle", "tuples"])
def test_every_transformation_to_second_order(name):
    f, reference = OPERATORS[name]
    check_grads(pa.jit(f), (X, W), order=2)
    np.testing.assert_allclose(pa.vmap(f, (0, None))(np.stack([X, -X]), W), [reference(X, W), reference(-X, W)])
    total = lambda x: f(x, pnp.asarray(W)).sum()
    np.testing.assert_allclose(
        pa.vmap(total)(pa.Ragged.from_list([X, X[:7]])), [reference(x, W).sum() for x in (X, X[:7])]
    )
    assert_near(te.jacobian(te.jacobian(total))(X), pa.hessian(total)(X), of_largest=1e-11)


def test_arguments_that_are_not_differentiated_are_arrays_too():
    np.testing.assert_allclose(pa.grad(lambda x, w: correlate(x, w).sum())(X, W), np.convolve(np.ones(9), W))


def test_large_operators_run_compiled_and_save_no_grid(monkeypatch):
    monkeypatch.setattr(compute, "MOST_INTERPRETED", 0)
    energy = lambda x: te.sum((50, 50), lambda i, j: pnp.exp(-((x[i] - x[j]) ** 2)))
    x = RNG.normal(size=50)
    value, pull = pa.vjp(energy, x)
    gaps = np.subtract.outer(x, x)
    np.testing.assert_allclose(value, np.exp(-(gaps**2)).sum())
    assert_near(pull(1.0)[0], -4 * (gaps * np.exp(-(gaps**2))).sum(1), of_largest=1e-12)
    assert max(leaf.size for leaf in pa.tree.leaves(pull)) <= 50


def test_tuples_empty_ranges_and_types():
    x = pnp.asarray(X, "float32")
    a, b = te.compute((2, 0), lambda i, j: (x[i + 99], i > j))
    assert (a.shape, a.dtype, b.dtype) == ((2, 0), np.float32, bool)
    assert te.compute((), lambda: 3) == 3 and te.sum(4, lambda j: j > 1) == 2
    assert [float(f(-1, lambda j: x[j])) for f in (te.sum, te.prod, te.max, te.min)] == [0, 1, -np.inf, np.inf]
    assert te.compute(2, lambda i: te.sum(0, lambda j: x[i + 99])).tolist() == [0, 0]
    assert te.reduce(pnp.bitwise_xor, 0, 5, lambda j: j * j, where=lambda j: j != 2, init=32) == 1 ^ 9 ^ 16 ^ 32


@pytest.mark.sampled(3)
@pytest.mark.parametrize("wrap", [lambda f: f, pa.jit, pa.grad, te.jacobian], ids=["eager", "jit", "grad", "jacobian"])
@pytest.mark.parametrize(
    ("body", "index"),
    [
        (lambda x, i: x[i - 1], -1),
        (lambda x, i: x[i + 1], 11),
        (lambda x, i: pnp.where(i > 0, x[i - 2], 0), -1),
        (lambda x, i: pnp.where(x[i + 1] > 0, 1.0, x[i]), 11),
        (lambda x, i: pnp.where(i < 10, y := x[i + 1], 0) + y, 11),
        (lambda x, i: x[(x[i] * 0).astype(int) - 3], -3),
        (lambda x, i: te.sum(i + 1, lambda j: x[j + 1]), 11),
        (lambda x, i: pa.jit(lambda x, i: x[i - 1])(x, i), -1),
        (lambda x, i: lax.cond(i < 5, lambda: x[i - 1], lambda: 0.0), -1),
        (lambda x, i: lax.fori_loop(0, 2, lambda k, total: total + x[i - k], 0.0), -1),
        (lambda x, i: lax.fori_loop(0, 2, lambda _, total: total * x[i - 1], 1.0), -1),
        (lambda x, i: pa.jit(lambda i: lax.fori_loop(0, 2, lambda _, total: total * x[i - 1], 1.0))(i), -1),
        (lambda x, i: lax.fori_loop(0, 3, lambda _, c: (c[1], i - 1, x[c[0]]), (0, 0, 0.0))[2], -1),
        (lambda x, i: pa.checkpoint(lambda p: lax.fori_loop(p, p + 2, lambda k, _: x[k], 0.0))(i - 1), -1),
    ],
)
def test_a_read_out_of_range_raises(body, index, wrap):
    with pytest.raises(IndexError, match=rf"index {index} is out of bounds for axis 0 with size 11.*test_te.py:"):
        wrap(lambda x: te.compute(11, lambda i: body(x, i)).sum())(pnp.asarray(X))


BEFORE = lambda x, p: pnp.where(p >= 0, x[p], 0.0) + x[-1]
THRICE = lambda f: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + f() / 3), (0, 0.0))[1]


@pytest.mark.parametrize(
    "body",
    [
        lambda x, i: pa.jit(BEFORE)(x, i - 1),
        lambda x, i: pnp.where(i > 0, pa.jit(lambda x, p: x[p])(x, i - 1), 0.0) + pa.jit(lambda p: x[p])(-1),
        lambda x, i: lax.cond(i > 0, lambda k: x[i - 1] + x[k], lambda k: x[k], -1),
        lambda x, i: lax.fori_loop(-1, 0, lambda k, _: pnp.where(i > 0, x[i + k], 0.0) + x[k], 0.0),
        lambda x, i: THRICE(lambda: BEFORE(x, i - 1)),
        lambda x, i: lax.cond(i >= 0, lambda: THRICE(lambda: BEFORE(x, i - 1)), lambda: 0.0),
        lambda x, i: pa.jit(lambda p: THRICE(lambda: BEFORE(x, p)))(i - 1),
    ],
)
def test_helpers_branches_and_loops_in_a_body_read_as_the_body_does(body):
    f = lambda x: te.compute(11, lambda i: body(x, i))
    np.testing.assert_allclose(f(pnp.asarray(X)), np.r_[0, X[:-1]] + X[-1])
    np.testing.assert_allclose(pa.grad(lambda x: f(x).sum())(X), [1] * 10 + [11])


def test_where_discards_a_read_and_its_slope():
    def f(x, at):
        inside = lambda i: pnp.where(at[i] < 0, 0.0, pnp.log(x[at[i]]))
        return te.sum(4, lambda i: pnp.where(at[i] < 3, inside(i), 0.0))

    for gradient in pa.grad(f), pa.jit(pa.grad(f)):
        assert gradient(np.array([1.0, 2.0, 4.0]), np.array([2, -5, 10**12, 1])).tolist() == [0, 0.5, 0.25]


def test_mistakes_are_named():
    x = pnp.asarray(X)
    for body in lambda i: X[i], lambda i: [1.0, 2.0][i], lambda i: x[i] if i else 0.0:
        with pytest.raises(TypeError, match=r"convert it with pnp.asarray"):
            te.compute(2, body)
    with pytest.raises(pa.ShapeError, match="must be a scalar"):
        te.compute(2, lambda i: x * i)
    with pytest.raises(TypeError, match="where must give one boolean"):
        te.sum(2, lambda j: x[j], where=lambda j: j)
    with pytest.raises(TypeError, match="but identity is"):
        te.reduce(pnp.add, (0, 0), 2, lambda j: x[j])
    leaked = []
    te.compute(2, lambda i: leaked.append(i) or 0)
    with pytest.raises(RuntimeError, match="from inside a te body"):
        x[leaked[0]]


def adjoint(name, *shapes):
    f = OPERATORS[name][0]
    return pa.jit(pa.grad(lambda x, w: pnp.sin(f(x, w)).sum()), shapes=shapes)


@pytest.mark.parametrize(
    "name", ["correlate", "strided", "padded", "flattened", "rotated", "repeated", "pooled", "diagonal"]
)
def test_adjoints_are_gathers_with_short_sums(name):
    for line in adjoint(name, "n", "_").lower(X, W).as_text("tensor").splitlines():
        if "+=" in line:
            assert line.split("[")[1].split("]")[0] in ("i0", "i0, i1"), line
            assert "< n" not in line and "r0 ==" not in line, line


@pytest.mark.parametrize("k", [1, 2, 20, 39, 40])
def test_a_filter_of_any_length_has_the_right_adjoint(k):
    """Short ones take the gather, and those nearly as long as the signal the scatter."""
    x, w = RNG.normal(size=40), RNG.normal(size=k)
    assert_near(adjoint("correlate", "n", "k")(x, w), np.convolve(np.cos(np.correlate(x, w)), w), of_largest=1e-12)


@pytest.mark.parametrize("shapes", ["static", ("(_, n)",)])
@pytest.mark.parametrize("rows", [2, 3, 4])
def test_interleaving_rows(rows, shapes):
    """A vector's lanes have a fixed pattern if the rows divide its width, and are gathered if they do not."""
    weave = pa.jit(lambda x: te.compute(rows * x.shape[1], lambda i: x[i % rows, i // rows]), shapes=shapes)
    for n in 5, 37, 100_003:
        x = RNG.normal(size=(rows, n))
        np.testing.assert_array_equal(weave(x), x.T.ravel())


def test_a_jacobian_has_exact_zeros_beside_infinities():
    assert te.jacobian(lambda x: pnp.sqrt(x[::-1]))(np.array([0.0, 4.0])).tolist() == [[0, 0.25], [np.inf, 0]]


def test_jacobians_of_trees_loops_and_products():
    def f(p):
        stepped = lax.fori_loop(0, 3, lambda _, u: pnp.tanh(p["m"] @ u), p["v"])
        return {"u": stepped, "joined": pnp.concatenate([p["v"] ** 2, pnp.cumsum(p["m"][0])]), "one": 1.0}

    p = {"m": RNG.normal(size=(3, 3)), "v": W}
    pa.tree.map(lambda a, b: assert_near(a, b, of_largest=1e-14), te.jacobian(f)(p), pa.jacfwd(f)(p))


def lines(f, *args):
    return [" ".join(line.split()) for line in str(te.formula(f, *args)).splitlines()]


def test_formulas():
    assert lines(correlate, X, W) == ["out[i] = sum(x[i + j]*w[j] for j < m) for i < n - m + 1", "where x: (n), w: (m)"]
    assert (
        lines(te.jacobian(correlate), X, W)[0]
        == "out[i, j] = w[j - i] if 0 <= j - i < m else 0 for i < n - m + 1, j < n"
    )
    assert lines(pa.grad(lambda x, w: (correlate(x, w) ** 2).sum()), X, W)[:2] == [
        "t1[i] = sum(x[i + j]*w[j] for j < m) for i < n - m + 1",
        "out[i] = sum(2*t1[i - j]*w[j] for j < m if 0 <= i - j < n - m + 1) for i < n",
    ]
    assert lines(pa.grad(lambda w, x, y: ((x @ w - y) ** 2).mean()), W, np.ones((11, 3)), X)[0] == (
        "out[i] = sum(2*x[j, i]*(sum(x[j, l]*w[l] for l < n) - y[j])/m for j < m) for i < n"
    )
    assert lines(lambda n, i: lax.scan(lambda a, b: (a * b / 3, None), i, n)[0], X, 1.0)[:4] == [
        "out = i",
        "for j < m:",
        "t1 = out*n[j]/3",
        "out = t1",
    ]


def test_a_formula_has_no_spare_axis_and_no_sum_over_an_equality():
    def loss(x, bins):
        return pnp.sin(te.compute(4, lambda b: te.sum(len(x), lambda j: x[j], where=lambda j: bins[j] == b))).sum()

    assert not any("sum" in line for line in lines(pa.grad(loss), X, np.zeros(len(X), int)))
    assert lines(lambda x: x / x.sum(keepdims=True) + x.sum(keepdims=True), X)[0] == "t1 = sum(x[i] for i < n)"
    assert lines(pa.grad(lambda x: x[0] ** 2), X)[0] == "out[i] = 2*x[0] if i == 0 else 0 for i < n"


def test_a_formula_shows_that_an_imaginary_part_is_dropped():
    assert "real(" in lines(lambda z: lax.convert_element_type(z, "float64"), X + 1j)[0]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_gradient_can_be_shown(name):
    shown = te.formula(pa.grad(lambda x, w: pnp.sin(OPERATORS[name][0](x, w)).sum()), X, W)
    latex = shown.latex()
    assert "out" in str(shown) and len(str(shown).splitlines()) < 60
    assert latex.count("{") == latex.count("}") and latex.count(r"\left") == latex.count(r"\right")


def test_latex_and_names_that_are_not_latex():
    shown = te.formula(lambda alpha, p: pnp.sqrt(alpha) / p["a_}$\\b"], W, {"a_}$\\b": 2.0})
    assert r"\frac{\sqrt{\alpha{}_{i}}}{\mathit{p['a\_\}\$\backslash{}\backslash{}b']}} \qquad i < n" in shown.latex()
    assert shown._repr_latex_() == f"$${shown.latex()}$$"
