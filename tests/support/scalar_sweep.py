"""Each real scalar function and its first two derivatives against mpmath, over the whole range of floats.

A row gives the exact value and the exact derivatives in closed form. For a function of two differentiable
operands x and y, they come in the order f, fx, fy, fxx, fxy, fyx, fyy.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

# Drawing operands.


def positive(rng, dtype, count):
    """Equal shares of every binade, of the extremes, of where functions vary, and of the neighbours of 1."""
    info, uniform = np.finfo(dtype), lambda low, high: rng.uniform(low, high, count)
    lowest, highest = info.minexp - info.nmant, info.maxexp - 0.01
    families = [
        2 ** uniform(lowest, highest),
        2 ** uniform(lowest, highest),
        2 ** np.where(uniform(0, 1) < 0.5, uniform(lowest, info.minexp + 2), uniform(highest - 3, highest)),
        2 ** uniform(-30, 30),
        uniform(0, 1),
        uniform(0, 4),
        uniform(0, 30),
        uniform(0, 1.06) * math.log(info.max),
        1 + rng.choice([-1, 1], count) * 2 ** uniform(1 - info.nmant, -1),
    ]
    return rng.permutation(np.choose(np.arange(count) % len(families), families))


def anything(rng, dtype, count):
    return positive(rng, dtype, count) * rng.choice([-1, 1], count)


def where(condition):
    """The numbers from the whole range that lie in a domain."""

    def draw(rng, dtype, count):
        x = anything(rng, dtype, 10 * count).astype(dtype)
        return [x[condition(x)][:count]]

    return draw


def each(*draws):
    return lambda *context: [draw(*context) for draw in draws]


def powers(rng, dtype, count):
    """Half of the exponents spread the results over the whole range."""
    x, y = positive(rng, dtype, count).astype(dtype).astype(float), anything(rng, dtype, count)
    spread = rng.uniform(-1.1, 1.05, count) * math.log(np.finfo(dtype).max) / np.log(x)
    return [x, np.where(np.arange(count) % 2, np.clip(y, -1e19, 1e19), spread)]


def shape_and_point(rng, dtype, count):
    """Half of the points are within a few deviations of the mean."""
    a = positive(rng, dtype, count)
    a = np.where((a < 2**14) & (a > np.finfo(dtype).tiny), a, 2 ** rng.uniform(-4, 14, count))
    near = abs(a + 3 * np.sqrt(a) * rng.standard_normal(count))
    return [a, np.where(np.arange(count) % 2, positive(rng, dtype, count), near)]


def shapes_and_fraction(rng, dtype, count):
    return [
        *2 ** rng.uniform(-20, 9, (2, count)),
        *where(lambda x: (np.finfo(dtype).tiny < x) & (x < 1))(rng, dtype, count),
    ]


def order_and_shift(rng, dtype, count):
    return [1 + 2 ** rng.uniform(-20, 4, count), positive(rng, dtype, count)]


ANY, POSITIVE, PAIRS = each(anything), each(positive), each(anything, anything)
INSIDE_ONE = where(lambda x: abs(x) < 1)
NO_POLE = where(lambda x: (x > 0) | (x != np.floor(x)))


# Exact values.


def saturating(function, limit=2000):
    """mpmath is slow far beyond where a result stops changing."""
    return lambda x: function(max(min(x, mpf(limit)), -mpf(limit)))


exp, sinh, cosh, tanh = map(saturating, (mp.exp, mp.sinh, mp.cosh, mp.tanh))


def power(x, y):
    return x**y, y * x ** (y - 1), y * (y - 1) * x ** (y - 2)


def power_in_both(x, y):
    (value, in_x, twice), log = power(x, y), mp.log(x)
    mixed = value / x * (1 + y * log)
    return value, in_x, value * log, twice, mixed, mixed, value * log**2


def logarithm(x, base):
    return mp.log(x, base), 1 / (x * mp.log(base)), -1 / (x * x * mp.log(base))


def logistic(x):
    slope = 1 / (4 * cosh(x / 2) ** 2)
    return 1 / (1 + exp(-x)), slope, -slope * tanh(x / 2)


def logaddexp(x, y):
    (share, bend, _), other = logistic(x - y), logistic(y - x)[0]
    return max(x, y) + mp.log1p(exp(-abs(x - y))), share, other, bend, -bend, -bend, bend


def cbrt(x):
    root = mp.sign(x) * mp.cbrt(abs(x))
    return root, root / (3 * x), -2 * root / (9 * x * x)


def atan2(y, x):
    square = x * x + y * y
    pure, mixed = 2 * x * y / square**2, (y * y - x * x) / square**2
    return mp.atan2(y, x), x / square, -y / square, -pure, mixed, mixed, pure


def gaussian(x, sign):
    slope = sign * 2 / mp.sqrt(mp.pi) * exp(-x * x)
    return slope, -2 * x * slope


def erf_inv(x):
    root = mp.erfinv(x) if abs(x) > 1e-30 else x * mp.sqrt(mp.pi) / 2
    slope = mp.sqrt(mp.pi) / 2 * mp.exp(root * root)
    return root, slope, 2 * root * slope**2


def hurwitz(s, q):
    """By Euler and Maclaurin, since mpmath's own bounds only the absolute error."""
    w = q + 40
    rising = list(itertools.accumulate(range(1, 24), lambda r, k: r * (s + k) / (k + 2), initial=s / 2))
    terms = [mp.bernoulli(2 * j) * rising[2 * j - 2] / w ** (2 * j) for j in range(1, 13)]
    return mp.fsum((q + n) ** -s for n in range(40)) + w ** (1 - s) * (1 / (s - 1) + 1 / (2 * w) + mp.fsum(terms))


def zeta(s, q):
    return hurwitz(s, q), -s * hurwitz(s + 1, q), s * (s + 1) * hurwitz(s + 2, q)


def psi(m, x):
    if m == 0:
        return mp.digamma(x)
    if x > 0:
        return (-1) ** (m + 1) * mp.factorial(m) * hurwitz(m + 1, x)
    # Reflect. The derivatives of cot are polynomials in it.
    coefficients = np.polynomial.Polynomial([0, 1])
    for _ in range(m):
        coefficients = coefficients.deriv() * [-1, 0, -1]
    cot = mp.cospi(x) / mp.sinpi(x)
    return (-1) ** m * psi(m, 1 - x) - mp.pi ** (m + 1) * mp.fsum(c * cot**k for k, c in enumerate(coefficients))


def polygamma(m):
    return lambda x: [psi(m + k, x) for k in range(3)]


def bessel(order, x):
    """With I' = (I(n - 1) + I(n + 1)) / 2. The differences cancel twice over, hence the precision."""
    size = abs(x)
    if size > 1e25:  # The next asymptotic term is that much smaller.
        return [y / mp.sqrt(2 * mp.pi) * mp.sign(x) ** (order + k) for k, y in enumerate(power(size, -0.5))]
    with mp.extraprec(2 * max(mp.mag(size), 0)):
        i = functools.cache(lambda n: mp.besseli(n, size) * mp.exp(-size))
        step = lambda f: lambda n: (f(abs(n - 1)) + f(n + 1)) / 2 - f(n)
        return [f(order) * mp.sign(x) ** (order + k) for k, f in enumerate([i, step(i), step(step(i))])]


@functools.cache
def incomplete_gamma(a, x):
    """P and Q, and the derivatives of P. Those in a are central differences of P's series."""
    density, step = x ** (a - 1) * mp.exp(-x) * mp.rgamma(a), mp.ldexp(1, -50)
    in_x = density * (mp.log(x) - mp.digamma(a)), density * ((a - 1) / x - 1)
    decay = x - a - a * mp.log(x / a) if x > a else 0  # Q is about exp(-decay), so 1 - P cancels by that much.
    if decay > 800:
        return mpf(1), 0, 0, density, 0, in_x[0], *in_x
    with mp.workprec(400 + int(1.5 * decay)):
        below, lower, above = (
            x**b * mp.exp(-x) * mp.rgamma(b + 1) * mp.hyp1f1(1, b + 1, x, force_series=True, maxterms=10**6)
            for b in (a - step, a, a + step)
        )
        upper = 1 - lower if a > 1e-40 else a * mp.e1(x)
        return (
            lower,
            upper,
            (above - below) / (2 * step),
            density,
            (above - 2 * lower + below) / step**2,
            in_x[0],
            *in_x,
        )


def igamma(a, x):
    lower, _, *derivatives = incomplete_gamma(a, x)
    return lower, *derivatives


def igammac(a, x):
    _, upper, *derivatives = incomplete_gamma(a, x)
    return upper, *(-d for d in derivatives)


def betainc(a, b, x):
    density = x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)
    return mp.betainc(a, b, 0, x, regularized=True), density, density * ((a - 1) / x - (b - 1) / (1 - x))


class Row(NamedTuple):
    function: Callable
    exact: Callable
    draw: Callable = ANY
    free: int = 1  # How many of the last operands are differentiated.


ROWS = {
    "mul": Row(lax.mul, lambda x, y: (x * y, y, x, 0, 1, 1, 0), PAIRS, 2),
    "div": Row(lax.div, lambda x, y: (x / y, 1 / y, -x / y**2, 0, -(y**-2), -(y**-2), 2 * x / y**3), PAIRS, 2),
    "square": Row(lax.square, lambda x: power(x, 2)),
    "reciprocal": Row(lax.reciprocal, lambda x: power(x, -1)),
    "integer_pow(x, 7)": Row(lambda x: lax.integer_pow(x, 7), lambda x: power(x, 7)),
    "integer_pow(x, -3)": Row(lambda x: lax.integer_pow(x, -3), lambda x: power(x, -3)),
    "sqrt": Row(lax.sqrt, lambda x: power(x, 0.5), POSITIVE),
    "rsqrt": Row(lax.rsqrt, lambda x: power(x, -0.5), POSITIVE),
    "cbrt": Row(lax.cbrt, cbrt),
    "pow": Row(lax.pow, power_in_both, powers, 2),
    "exp": Row(lax.exp, lambda x: [exp(x)] * 3),
    "exp2": Row(lax.exp2, lambda x: [exp(x * mp.ln2) * mp.ln2**k for k in range(3)]),
    "expm1": Row(lax.expm1, lambda x: (saturating(mp.expm1)(x), exp(x), exp(x))),
    "log": Row(lax.log, lambda x: logarithm(x, mp.e), POSITIVE),
    "log2": Row(pnp.log2, lambda x: logarithm(x, 2), POSITIVE),
    "log10": Row(pnp.log10, lambda x: logarithm(x, 10), POSITIVE),
    "log1p": Row(lax.log1p, lambda x: (mp.log1p(x), 1 / (1 + x), -((1 + x) ** -2)), where(lambda x: x > -1)),
    "logistic": Row(lax.logistic, logistic),
    "logaddexp": Row(pnp.logaddexp, logaddexp, PAIRS, 2),
    "sin": Row(lax.sin, lambda x: (mp.sin(x), mp.cos(x), -mp.sin(x))),
    "cos": Row(lax.cos, lambda x: (mp.cos(x), -mp.sin(x), -mp.cos(x))),
    "tan": Row(lax.tan, lambda x: (mp.tan(x), mp.sec(x) ** 2, 2 * mp.tan(x) * mp.sec(x) ** 2)),
    "asin": Row(lax.asin, lambda x: (mp.asin(x), (1 - x * x) ** -0.5, x * (1 - x * x) ** -1.5), INSIDE_ONE),
    "acos": Row(lax.acos, lambda x: (mp.acos(x), -((1 - x * x) ** -0.5), -x * (1 - x * x) ** -1.5), INSIDE_ONE),
    "atan": Row(lax.atan, lambda x: (mp.atan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2)),
    "atan2": Row(lax.atan2, atan2, PAIRS, 2),
    "sinh": Row(lax.sinh, lambda x: (sinh(x), cosh(x), sinh(x))),
    "cosh": Row(lax.cosh, lambda x: (cosh(x), sinh(x), cosh(x))),
    "tanh": Row(lax.tanh, lambda x: (tanh(x), cosh(x) ** -2, -2 * tanh(x) / cosh(x) ** 2)),
    "asinh": Row(lax.asinh, lambda x: (mp.asinh(x), (1 + x * x) ** -0.5, -x * (1 + x * x) ** -1.5)),
    "acosh": Row(
        lax.acosh, lambda x: (mp.acosh(x), (x * x - 1) ** -0.5, -x * (x * x - 1) ** -1.5), where(lambda x: x > 1)
    ),
    "atanh": Row(lax.atanh, lambda x: (mp.atanh(x), 1 / (1 - x * x), 2 * x / (1 - x * x) ** 2), INSIDE_ONE),
    "erf": Row(lax.erf, lambda x: (saturating(mp.erf, 40)(x), *gaussian(x, 1))),
    "erfc": Row(lax.erfc, lambda x: (saturating(mp.erfc, 40)(x), *gaussian(x, -1))),
    "erf_inv": Row(lax.erf_inv, erf_inv, INSIDE_ONE),
    "lgamma": Row(lax.lgamma, lambda x: (mp.loggamma(x).real, psi(0, x), psi(1, x)), NO_POLE),
    "digamma": Row(lax.digamma, polygamma(0), NO_POLE),
    "polygamma(4, x)": Row(lambda x: lax.polygamma(4.0, x), polygamma(4), NO_POLE),
    "zeta": Row(lax.zeta, zeta, order_and_shift),
    "bessel_i0e": Row(lax.bessel_i0e, functools.partial(bessel, 0)),
    "bessel_i1e": Row(lax.bessel_i1e, functools.partial(bessel, 1)),
    "igamma": Row(lax.igamma, igamma, shape_and_point, 2),
    "igammac": Row(lax.igammac, igammac, shape_and_point, 2),
    "betainc": Row(lax.betainc, betainc, shapes_and_fraction),
}


# Measuring.


def reverse(f, position):
    return pa.grad(lambda *operands: pnp.sum(f(*operands)), position)


def forward(f, position):
    def derivative(*operands):
        partial = lambda x: f(*operands[:position], x, *operands[position + 1 :])
        return pa.jvp(partial, (operands[position],), (pnp.ones_like(operands[position]),))[1]

    return derivative


def with_derivatives(function, free, mode):
    """The function of arrays that gives what a row's `exact` gives."""

    def everything(*operands):
        positions = range(len(operands) - free, len(operands))
        first = [mode(function, i) for i in positions]
        return [f(*operands) for f in [function, *first, *(mode(f, i) for f in first for i in positions)]]

    return everything


def ulp_error(computed, exact, dtype):
    """The distance in units of the last place of `exact`. Infinity counts as the number after the largest."""
    info = np.finfo(dtype)
    if math.isnan(computed):
        return math.inf
    limit = mp.ldexp(1, info.maxexp)
    computed, exact = (max(min(mpf(x), limit), -limit) for x in (computed, exact))
    exponent = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(mp.ldexp(abs(computed - exact), int(info.nmant - exponent)))


def condition_numbers(exact, point, results):
    """For each result, the sum over the operands of |d log(result) / d log(operand)|."""
    step, totals = mp.ldexp(1, -70), [0] * len(results)
    for i, x in enumerate(point):
        moved = exact(*point[:i], x * (1 + step), *point[i + 1 :])
        totals = [t + (abs(y / r - 1) / step if r else 0) for t, y, r in zip(totals, moved, results, strict=True)]
    return [float(min(total, 1e300)) for total in totals]


class Worst(NamedTuple):
    error: float
    point: tuple


class Errors(NamedTuple):
    """The worst for the value, and among the first and the second derivatives."""

    plain: list[Worst]
    conditioned: list[Worst]  # With each error divided by one plus the condition number.


def sweep(name, dtype, count, modes=(reverse,), seed=0, normal=False):
    """The worst errors of eager and compiled code, in ulp. With `normal`, only where the value is a normal float."""
    function, exact, draw, free = ROWS[name]
    operands = [x.astype(dtype) for x in draw(np.random.default_rng(seed), dtype, count)]
    functions = [with_derivatives(function, free, mode) for mode in modes]
    computed = np.array([np.stack(g(*map(pnp.asarray, operands))) for f in functions for g in (f, pa.jit(f))])
    assert computed.dtype == dtype
    if normal:
        size, info = abs(computed[0, 0]), np.finfo(dtype)
        kept = (info.tiny <= size) & (size <= info.max)
        operands, computed = [x[kept] for x in operands], computed[..., kept]
    orders = [0] + [1] * free + [2] * free**2
    worst = Errors(*([Worst(0.0, ())] * 3 for _ in range(2)))
    with mp.workprec(160):
        for point, found in zip(np.stack(operands, 1).tolist(), computed.T.tolist(), strict=True):
            results = exact(*map(mpf, point))
            errors = [max(ulp_error(y, r, dtype) for y in set(ys)) for ys, r in zip(found, results, strict=True)]
            # Dividing cannot raise an error, so most points need no condition number.
            matters = any(e > worst.conditioned[k].error for e, k in zip(errors, orders, strict=True))
            conditions = condition_numbers(exact, [*map(mpf, point)], results) if matters else [0] * len(errors)
            for order, error, condition in zip(orders, errors, conditions, strict=True):
                for table, value in zip(worst, (error, error / (1 + condition)), strict=True):
                    table[order] = max(table[order], Worst(value, tuple(point)))
    return worst
