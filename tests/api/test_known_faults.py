"""Small inputs on which differentiation commonly goes wrong. Each stands for a kind of fault."""

import math

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, nn
from polyad.scipy import special

INF, NAN = math.inf, math.nan


def same(found, want, rtol=1e-12, atol=0):
    """Compare shapes and values. A tuple is several results, NaN equals NaN, and integers are exact."""
    if isinstance(want, tuple):
        for part, wanted in zip(found, want, strict=True):
            same(part, wanted, rtol, atol)
        return
    found, want = np.asarray(found), np.asarray(want)
    assert found.shape == want.shape
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(found, want)
    else:
        np.testing.assert_allclose(found, want, rtol=rtol, atol=atol)


def check(f, *args, want, rtol=1e-12, atol=0):
    """`f(*args)` must give `want`, both eagerly and under `jit`."""
    args = [pnp.asarray(x) if isinstance(x, list | np.ndarray) else x for x in args]
    same(f(*args), want, rtol, atol)
    same(pa.jit(f)(*args), want, rtol, atol)


def test_pow_zero_base_integer_exponents():
    """NaN from 0 * 0**-1: the slope of a polynomial at 0 is its linear coefficient."""

    def poly(t, c, k):
        return pnp.sum(c * t**k)

    check(pa.grad(poly), 0.0, [4.0, -7.0, 2.0, 9.0], [0, 1, 2, 3], want=-7.0)


def test_pow_mixed_partials_at_zero_exponent():
    """A guard for exponent 0 spoils second derivatives: both mixed partials of b**e at e=0 are 1/b."""

    def power(b, e):
        return b**e

    check(pa.grad(pa.grad(power, 0), 1), 8.0, 0.0, want=0.125)
    check(pa.grad(pa.grad(power, 1), 0), 8.0, 0.0, want=0.125)


def test_pow_exponent_gradient_at_zero_base():
    """NaN from 0 * log 0: 0**e is 0 for all e > 0, so only the base 3 contributes, 3**e * ln 3."""
    f = pa.grad(lambda e, b: pnp.sum(b**e))
    check(f, 2.5, [3.0, 0.0], want=3.0**2.5 * math.log(3.0))


def test_squared_norm_gradient_at_origin():
    """NaN from sqrt at 0: |p - c|^2 + sum(p) is a polynomial whose gradient at p = c is all ones."""
    f = pa.grad(lambda p, c: pnp.linalg.norm(p - c) ** 2 + pnp.sum(p))
    check(f, [1.0, -2.0, 0.5], [1.0, -2.0, 0.5], want=[1.0, 1.0, 1.0])


def test_ties_share_the_gradient():
    """Ties, by JAX's convention: maximum splits 1/2 each and a max or min reduction splits evenly."""
    check(pa.grad(pnp.maximum, (0, 1)), 1.5, 1.5, want=(0.5, 0.5))
    check(pa.grad(pnp.max), [6.0, 1.0, 6.0, 6.0], want=[1 / 3, 0.0, 1 / 3, 1 / 3])
    check(pa.grad(pnp.min), [6.0, 1.0, 1.0], want=[0.0, 0.5, 0.5])
    check(pa.grad(lambda t: pnp.maximum(t, 0.0) + pnp.minimum(t, 0.0)), 0.0, want=1.0)


def test_kinks_of_abs_relu_and_clip():
    """Kinks, by JAX's convention: abs'(0) = 1, relu'(0) = 0, and clip has slope 1/2 on either bound."""
    check(pa.grad(pnp.abs), 0.0, want=1.0)
    check(pa.grad(nn.relu), 0.0, want=0.0)
    f = pa.grad(lambda v: pnp.sum(pnp.clip(v, -1.0, 2.0)))
    check(f, [-3.0, -1.0, 0.0, 2.0, 5.0], want=[0.0, 0.5, 1.0, 0.5, 0.0])


def test_where_ignores_nan_slope_of_unselected_branch():
    """NaN from the unselected branch.

    Around -9 the function is just 3v, and at 16 the slope of sqrt is 1/8.
    """
    f = pa.grad(lambda v: pnp.sum(pnp.where(v > 1.0, pnp.sqrt(v), 3.0 * v)))
    check(f, [-9.0, 0.0, 16.0], want=[3.0, 3.0, 0.125])


def test_vmap_of_cond_keeps_untaken_branch_out_of_gradient():
    """NaN when a batched cond becomes a select: a loop over the rows gives 3, 3 and 1/(2 sqrt 16)."""

    def one(t):
        return lax.cond(t > 1.0, pnp.sqrt, lambda u: 3.0 * u, t)

    check(pa.grad(lambda v: pnp.sum(pa.vmap(one)(v))), [-9.0, 0.0, 16.0], want=[3.0, 3.0, 0.125])
    check(pa.vmap(pa.grad(one)), [-9.0, 0.0, 16.0], want=[3.0, 3.0, 0.125])


def test_infinite_jacobian_entry_does_not_spread():
    """0 * inf spreads NaN over a Jacobian: of (sqrt(a) + 3b, b^2) at (0, 2) only d0/da is infinite."""

    def f(p):
        return pnp.stack([pnp.sqrt(p[0]) + 3.0 * p[1], p[1] * p[1]])

    check(pa.jacfwd(f), [0.0, 2.0], want=[[INF, 3.0], [0.0, 4.0]])
    check(pa.jacrev(f), [0.0, 2.0], want=[[INF, 3.0], [0.0, 4.0]])


def test_prod_with_zeros():
    """NaN from prod/x: each partial is the product of the other factors, each mixed partial of the rest."""
    check(pa.grad(pnp.prod), [5.0, 0.0, -3.0], want=[0.0, -15.0, 0.0])
    check(pa.grad(pnp.prod), [0.0, 7.0, 0.0], want=[0.0, 0.0, 0.0])
    check(pa.hessian(pnp.prod), [0.0, 7.0, 0.0], want=[[0.0, 0.0, 7.0], [0.0, 0.0, 0.0], [7.0, 0.0, 0.0]])


def test_sort_with_signed_nan_and_signed_zero():
    """Sorting by bit pattern.

    NumPy puts NaN of either sign last, and a stable sort keeps 0.0 and -0.0 in order.
    """
    v = [2.0, math.copysign(NAN, -1.0), 0.0, -INF, -0.0, NAN]
    check(pnp.sort, v, want=[-INF, 0.0, 0.0, 2.0, NAN, NAN])
    check(pnp.argsort, v, want=[3, 2, 4, 0, 1, 5])


def test_max_and_argmax_see_nan_in_any_lane():
    """A vectorised reduction drops NaN.

    NumPy's max and min return NaN, and argmax its index, wherever it sits.
    """
    m = np.tile(np.arange(37.0), (37, 1))
    np.fill_diagonal(m, NAN)
    f = lambda a: (pnp.max(a, axis=1), pnp.min(a, axis=0), pnp.argmax(a, axis=1), pnp.argmin(a, axis=0))
    check(f, m, want=(np.full(37, NAN), np.full(37, NAN), np.arange(37), np.arange(37)))


def test_logsumexp_of_infinities():
    """NaN from inf - inf in the max shift: log(0 + 0) = -inf, log(0 + e^3) = 3 and log(inf + inf) = inf."""
    m = [[-INF, -INF], [-INF, 3.0], [INF, INF], [INF, -INF]]
    check(lambda a: special.logsumexp(a, axis=1), m, want=[-INF, 3.0, INF, INF])
    check(lambda a: pnp.logaddexp(a[:, 0], a[:, 1]), m, want=[-INF, 3.0, INF, INF])


def test_logsumexp_gradient_with_impossible_row():
    """NaN from a row that is all -inf: it adds nothing, so the total is t + log 3 and its slope is 1."""
    f = pa.grad(lambda t, a: special.logsumexp(special.logsumexp(a + t, axis=1)))
    check(f, 0.25, [[0.0, math.log(2.0)], [-INF, -INF]], want=1.0)


def test_logsumexp_gradient_ignores_masked_entry():
    """A masked entry overflows and leaks NaN: the gradient is the softmax of the kept entries and 0 elsewhere."""
    f = pa.grad(lambda v, keep: special.logsumexp(v, where=keep))
    check(f, [0.0, 5000.0, math.log(3.0)], [True, False, True], want=[0.25, 0.0, 0.75])


def test_tanh_gradient_in_the_tail():
    """Cancellation in 1 - tanh^2.

    The slope is 1/cosh^2, an ordinary float at 15 and 25 and 0 (not NaN) at 800.
    """
    want = [math.cosh(15.0) ** -2, math.cosh(25.0) ** -2, 0.0]
    check(pa.vmap(pa.grad(pnp.tanh)), [15.0, -25.0, 800.0], want=want, rtol=1e-10)


def test_hypot_at_extreme_scales():
    """Squares overflow or underflow: a 5-12-13 triangle has the same shape, and gradient, at every scale."""
    for s in (1e-200, 1e200):
        check(pnp.hypot, 5 * s, 12 * s, want=13 * s)
        check(pa.grad(lambda a, b: pnp.hypot(a, b), (0, 1)), 5 * s, 12 * s, want=(5 / 13, 12 / 13))


def test_quotient_gradient_at_extreme_scales():
    """The squared denominator leaves the float range: d(a/b)/db = -(a/b)/b is -3/s at a = 3s, b = s."""
    for s in (1e-170, 1e170):
        check(pa.grad(lambda a, b: a / b, 1), 3 * s, s, want=-3.0 / s)


def test_sinc_derivatives_near_zero():
    """Cancellation beside a removable singularity: sinc t = 1 - (pi t)^2/6 + O(t^4)."""
    c = -(math.pi**2) / 3
    check(pa.grad(pa.grad(pnp.sinc)), 0.0, want=c)
    check(pa.grad(pnp.sinc), 1e-9, want=c * 1e-9, rtol=1e-8)
    check(pa.grad(pa.grad(pnp.sinc)), 1e-9, want=c, rtol=1e-8)


def test_xlogy_gradient_at_zero():
    """A guard at x = 0 zeroes the slope: x * log 7 is linear in x, and 0 * log y is constant in y."""
    check(pa.grad(special.xlogy, (0, 1)), 0.0, 7.0, want=(math.log(7.0), 0.0))


def test_digamma_gradient_on_negative_axis():
    """Trigamma lacks its reflection: psi'(1/2 - n) = pi^2/2 + sum over k = 1..n of 1/(k - 1/2)^2."""
    ns = (1, 12, 30)
    want = [math.pi**2 / 2 + math.fsum((k - 0.5) ** -2 for k in range(1, n + 1)) for n in ns]
    check(pa.vmap(pa.grad(special.digamma)), [0.5 - n for n in ns], want=want, rtol=1e-10)


def test_gammainc_at_the_ends_of_its_range():
    """NaN at infinity: P(a, x) is a distribution function, 0 at 0 and 1 at inf, and P(2, x) = 1 - (1 + x)e^-x."""
    x = [0.0, 3.0, INF]
    check(lambda v: special.gammainc(2.0, v), x, want=[0.0, 1.0 - 4.0 * math.exp(-3.0), 1.0])
    check(lambda v: special.gammaincc(2.0, v), x, want=[1.0, 4.0 * math.exp(-3.0), 0.0])


def test_inverse_normal_at_and_beyond_its_domain():
    """Infinity returned outside the domain: the inverses are infinite at the ends and NaN beyond (tails: mpmath)."""
    check(special.ndtri, [-0.5, 0.0, 1e-300, 1.0, 1.5], want=[NAN, -INF, -37.0470962993612, INF, NAN])
    check(special.erfinv, [-1.5, -1.0, 1.0 - 2.0**-50, 1.0], want=[NAN, -INF, 5.686128441310391, INF], rtol=1e-10)


def test_most_negative_integer_divided_by_minus_one():
    """A hardware trap (SIGFPE) in compiled division.

    The remainder is 0 and the quotient wraps, as in NumPy.
    """
    for t in (np.int32, np.int64):
        low = np.iinfo(t).min
        a, b = np.array([low, -7, 7], t), np.array([-1, 2, -2], t)
        check(lambda p, q: (p // q, p % q), a, b, want=(np.array([low, -4, -4], t), [0, 1, -1]))


def test_shift_by_the_full_width_or_more():
    """The shift count is taken modulo the width.

    Shifting every bit out leaves 0, or -1 for a negative right shift.
    """
    k = [63, 64, 65, 128]
    check(lambda n: pnp.right_shift(pnp.full(4, 777), n), k, want=[0, 0, 0, 0])
    check(lambda n: pnp.right_shift(pnp.full(4, -777), n), k, want=[-1, -1, -1, -1])
    check(lambda n: pnp.left_shift(pnp.full(4, 777), n), k, want=[-(2**63), 0, 0, 0])


def test_float_floor_divide_by_zero():
    """NaN instead of infinity: floor(a / 0.0) is floor(+-inf) = +-inf, as NumPy gives."""
    check(pnp.floor_divide, [2.5, -2.5, 0.0], [0.0, 0.0, 0.0], want=[INF, -INF, NAN])


def test_scan_over_nothing():
    """A crash on length 0.

    With no steps the carry is unchanged, so its slope is 1 and the outputs are empty.
    """

    def run(c, rows):
        return lax.scan(lambda acc, row: (acc * pnp.sum(row), 2.0 * row), c, rows)

    empty = np.zeros((0, 3))
    check(run, 4.0, empty, want=(4.0, empty))
    check(pa.grad(lambda c, rows: run(c, rows)[0], (0, 1)), 4.0, empty, want=(1.0, empty))


def test_vmap_of_lookup_over_an_empty_batch():
    """A bounds error for a lookup that never runs.

    Mapping over no indices gives no results, as table[[]] does.
    """
    f = lambda table, idx: pa.vmap(lambda i: table[i])(idx)
    check(f, np.zeros(0), np.zeros(0, np.int64), want=np.zeros(0))


def test_strided_slices_of_one_or_no_element():
    """A slice's transpose misplaces the cotangent.

    Scattering the weights through NumPy's same slice is the gradient.
    """
    cuts = [
        slice(1, 4, 5),
        slice(3, 0, -5),
        slice(None, None, -2),
        slice(2, 2, 3),
        slice(1, 3, -1),
        slice(-9, None, -1),
    ]
    for cut in cuts:
        weights = 1.0 + np.arange(len(range(5)[cut]))
        want = np.zeros(5)
        want[cut] = weights
        check(pa.grad(lambda v, cut=cut, weights=weights: pnp.sum(v[cut] * weights)), np.ones(5), want=want)
        rows = np.arange(10.0).reshape(2, 5)
        check(pa.vmap(lambda v, cut=cut: v[cut]), rows, want=rows[:, cut])


def test_gather_gradient_with_repeated_indices():
    """The transpose overwrites instead of adding.

    An element read several times receives the sum of its weights.
    """
    f = pa.grad(lambda v, i, w: pnp.sum(v[i] * w))
    check(f, np.ones(4), [3, 1, -1, 3, 1], [1.0, 10.0, 100.0, 1000.0, 0.5], want=[0.0, 10.5, 0.0, 1101.0])


def test_update_that_reads_the_buffer_it_writes():
    """An in-place update fused with its own read.

    Arrays are values, so the right-hand side sees the old contents.
    """
    m = np.arange(80.0).reshape(2, 40)
    check(lambda a: a.at[1].set(a[1, ::-1]), m, want=np.stack([m[0], m[1, ::-1]]))

    def shift_thrice(v):
        return lax.fori_loop(0, 3, lambda _, u: u.at[1:].set(u[:-1]), v)

    check(shift_thrice, m[0], want=np.maximum(m[0] - 3.0, 0.0))


def test_einsum_gradient_with_diagonal_and_broadcast():
    """A repeated or size-1 index breaks the transpose.

    The sum of a_ii v_i has gradient diag(v), and that of v_i s has s.
    """
    f = pa.grad(lambda a, v: pnp.einsum("ii,i->", a, v))
    check(f, np.ones((3, 3)), [2.0, 3.0, 5.0], want=np.diag([2.0, 3.0, 5.0]))
    g = pa.grad(lambda v, s: pnp.einsum("i,i->", v, s), (0, 1))
    check(g, [2.0, 3.0, 5.0], [7.0], want=([7.0, 7.0, 7.0], [10.0]))


def test_complex_gradient_convention():
    """A stray conjugate.

    By JAX's convention grad is du/dx - i du/dy, so |z|^2 gives 2 conj(z) and z^3 gives 3z^2.
    """
    check(pa.grad(lambda z: pnp.abs(z) ** 2), 1.0 - 2.0j, want=2.0 + 4.0j)
    check(pa.grad(lambda z: z**3, holomorphic=True), 1.0 - 2.0j, want=-9.0 - 12.0j)
    check(pa.grad(lambda t: pnp.imag(pnp.exp(2j * t))), 0.5, want=2.0 * math.cos(1.0))


def test_nested_derivatives_keep_their_perturbations_apart():
    """Perturbation confusion.

    d/db (a b^2 + a) at b = a is 2a^2, so a times it is 2a^3, with slope 54 at 3.
    """
    forward = lambda f: lambda t: pa.jvp(f, (t,), (pnp.ones_like(t),))[1]
    for outer in (forward, pa.grad):
        for inner in (forward, pa.grad):
            check(outer(lambda a, inner=inner: a * inner(lambda b: a * b * b + a)(a)), np.array(3.0), want=54.0)


def test_custom_vjp_closing_over_a_jit_argument():
    """An internal error when the backward rule outlives an inner jit.

    Without the jit the slope is 10 * k = 20.
    """

    def scaled(k, t):
        @pa.custom_vjp
        def op(u):
            return k * u

        op.defvjp(lambda u: (k * u, None), lambda _, ct: (10.0 * k * ct,))
        return op(t)

    check(pa.grad(scaled, 1), 2.0, 3.0, want=20.0)
    check(pa.grad(pa.jit(scaled), 1), 2.0, 3.0, want=20.0)


def test_nested_vmap_of_while_loop():
    """Predicate and carry batched by different vmaps of equal size.

    Entry [i, j] must be base_j ** count_i.
    """

    def power(count, base):
        return lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, s[1] * base), (0, 1.0))[1]

    want = np.array([[1.0, 1.0, 1.0], [8.0, 27.0, 125.0], [2.0, 3.0, 5.0]])
    check(pa.vmap(pa.vmap(power, (None, 0)), (0, None)), [0, 3, 1], [2.0, 3.0, 5.0], want=want)
    check(pa.vmap(pa.vmap(power, (0, None)), (None, 0)), [0, 3, 1], [2.0, 3.0, 5.0], want=want.T)


def test_reverse_mode_through_while_loop():
    """An error for a data-dependent trip count.

    Squaring until past 50 gives t^4 near 3 and t itself near 60.
    """

    def grow(t):
        return lax.while_loop(lambda u: u < 50.0, lambda u: u * u, t)

    check(pa.grad(grow), 3.0, want=108.0)
    check(pa.grad(grow), 60.0, want=1.0)
    check(pa.grad(pa.grad(grow)), 3.0, want=108.0)


def test_det_gradient_at_singular_matrices():
    """NaN or zero from det * inv: the gradient of a determinant is the cofactor matrix, which always exists."""
    f = pa.grad(pnp.linalg.det)
    check(f, [[0.0]], want=[[1.0]])
    check(f, np.zeros((4, 4)), want=np.zeros((4, 4)))
    check(f, np.diag([2.0, 3.0, 5.0, 0.0]), want=np.diag([0.0, 0.0, 0.0, 30.0]), atol=1e-12)
    check(f, np.diag([0.0, 2.0, 3.0, 5.0]), want=np.diag([30.0, 0.0, 0.0, 0.0]), atol=1e-12)


def test_det_second_derivative_at_identity_and_low_rank():
    """NaN or zero in det's curvature: det(diag(d) + tI) is the product of (d_i + t), differentiated twice at 0."""
    f = pa.grad(pa.grad(lambda t, d: pnp.linalg.det(pnp.diag(d) + t * pnp.eye(4))))
    check(f, 0.0, [1.0, 1.0, 1.0, 1.0], want=12.0)
    check(f, 0.0, [2.0, 3.0, 5.0, 0.0], want=62.0)
    check(f, 0.0, [2.0, 3.0, 0.0, 0.0], want=12.0)


def test_isolated_eigenvector_beside_a_repeated_pair():
    """NaN from a tie among unused eigenpairs: for simple v = e0, perturbation gives d(v0 v1) = 1/(5 - 1)."""
    bump = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]])

    def f(t, a):
        v = pnp.linalg.eigh(a + t * bump)[1][:, -1]
        return v[0] * v[1]

    check(pa.grad(f), 0.0, np.diag([5.0, 1.0, 1.0]), want=0.25)


def test_float32_sum_of_many_terms():
    """A running float32 total drifts by 5e-4: n equal terms sum to n times the term, along either axis."""
    n, term = 1 << 20, np.float32(0.3)
    check(pnp.sum, np.full(n, term), want=n * float(term), rtol=1e-5)
    check(lambda a: pnp.mean(a, axis=0), np.full((n, 2), term), want=[float(term)] * 2, rtol=1e-5)


def test_nanvar_gradient_skips_missing_entries():
    """A missing entry poisons the rest.

    The variance of (1, 2, 6) has gradient 2(x - 3)/3, and 0 at the gap.
    """
    check(pa.grad(pnp.nanvar), [1.0, NAN, 2.0, 6.0], want=[-4 / 3, 0.0, -2 / 3, 2.0])


def test_one_jitted_function_over_many_lengths():
    """A length from the first call is baked in: NumPy on each length, 1 and 0 included, is the reference."""

    def f(xp, table, idx):
        picked = table[idx]
        return xp.sum(picked), xp.stack([picked, -picked]).T.reshape(-1), xp.cumsum(picked)[::-2]

    compiled = pa.jit(lambda table, idx: f(pnp, table, idx))
    table = np.array([2.0, 3.0, 5.0, 7.0, 11.0])
    for n in (1, 4, 0, 5, 2):
        same(compiled(table, np.arange(n)), f(np, table, np.arange(n)))


def test_broadcast_changes_between_calls():
    """Code compiled for equal lengths is reused when one is 1.

    Broadcasting sums that gradient, and 3 against 4 is an error.
    """
    compiled = pa.jit(pa.grad(lambda a, b: pnp.sum(a * b), (0, 1)))
    v = np.array([1.0, 2.0, 4.0])
    same(compiled(v, 2 * v), (2 * v, v))
    same(compiled(v, np.array([5.0])), ([5.0, 5.0, 5.0], [7.0]))
    same(compiled(np.array([5.0]), v), ([7.0], [5.0, 5.0, 5.0]))
    with pytest.raises(pa.ShapeError):
        compiled(v, np.ones(4))


def test_boolean_mask_under_jit():
    """An error for a traced mask: the positive entries are 2 and 4, with mean 3 and gradient 1/2 each."""
    v = [2.0, -1.0, 4.0, -8.0]
    check(lambda u: u.at[u < 0].set(0.0), v, want=[2.0, 0.0, 4.0, 0.0])
    check(pa.value_and_grad(lambda u: pnp.mean(u[u > 0])), v, want=(3.0, [0.5, 0.0, 0.5, 0.0]))


def test_slice_with_a_traced_stop():
    """An error for a run-time slice bound.

    The first three of (1, 2, 3, 4) have squares summing to 14, gradient 2x.
    """
    f = pa.value_and_grad(lambda v, k: pnp.sum(v[:k] ** 2))
    check(f, [1.0, 2.0, 3.0, 4.0], 3, want=(14.0, [2.0, 4.0, 6.0, 0.0]))


def test_python_scalar_argument_does_not_widen_dtype():
    """jit changes a result's dtype.

    A Python scalar takes the array's precision, as in NumPy 2, passed in or not.
    """
    f = lambda v, s: v * s + 1
    for g in (f, pa.jit(f)):
        assert g(pnp.ones(2, np.float32), 0.5).dtype == np.float32
        assert g(pnp.ones(2, np.int8), 3).dtype == np.int8
        assert g(pnp.ones(2, np.float32), 2j).dtype == np.complex64
    assert pa.jit(pa.grad(lambda v, s: pnp.sum(f(v, s))))(pnp.ones(2, np.float32), 0.5).dtype == np.float32


def test_difference_of_equal_squares_is_zero():
    """A fused multiply-add rounds one product only.

    a*a - b*b with a = b is 0 in real and in IEEE arithmetic.
    """
    v = [0.1, 0.7, 1.3, 2.9]
    check(lambda a, b: a * a - b * b, v, v, want=[0.0, 0.0, 0.0, 0.0])


def test_subnormals_are_not_flushed_to_zero():
    """Subnormals are treated as 0: 2^-1060 is positive, its root is 2^-530 and the slope there is 2^529."""
    tiny = 2.0**-1060
    check(pa.value_and_grad(pnp.sqrt), tiny, want=(2.0**-530, 2.0**529))
    check(pnp.argmax, [0.0, tiny, -1.0], want=1)


def test_array_does_not_alias_its_numpy_source():
    """An immutable array changes afterwards.

    pnp.array copies, and a jit result is not a view of its argument.
    """
    source = np.arange(4096.0)
    copied, returned = pnp.array(source), pa.jit(lambda v: v)(source)
    source[:] = -1.0
    same(copied, np.arange(4096.0))
    same(returned, np.arange(4096.0))
