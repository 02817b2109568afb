"""Values and first derivatives of `polyad.scipy.stats` against mpmath, over many scales.

Each family has its definition, in many digits, and a way to draw parameters and points: the centre, the ends of the
support, and tails far beyond underflow. Slopes are difference quotients of the definition.

An error is in units of what rounding alone explains: one ulp of the result, and the change that one ulp in each
inexact argument would make. So a formula that cancels shows, and a badly conditioned point does not. A slope in a
parameter may also be off by so little that doubling the parameter, or adding 1 to a shape, would show only one ulp.
A log density may be off by what is one ulp of the density.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf
from scipy import special

import polyad as pa
from polyad.scipy import stats

DTYPES = (np.float64, np.float32)
DENSITIES, TAILS, QUANTILES = ("logpdf", "pdf"), ("cdf", "sf", "logcdf", "logsf"), ("ppf", "isf")
_DIGITS, _STEP, _NUDGE = 80, 2.0**-110, 2.0**-60


# ---- The definitions. A tail function gives the lower and the upper tail, each to its own precision.


def fraction(level):
    """b(0) + a(1) / (b(1) + ...), by Lentz's method."""
    total = above = level(0)[1]
    below = mpf(0)
    for n in range(1, 10**6):
        a, b = level(n)
        above, below = b + a / above, 1 / (b + a * below)
        total *= above * below
        if abs(above * below - 1) < 16 * mp.eps:
            return total
    raise ArithmeticError("the continued fraction does not converge")


def exp(x):
    """Far beyond the range of floats it is cut off, since mpmath would work out the exponent in full."""
    return mp.exp(max(x, -1e5))


class Tails(NamedTuple):
    """The logarithm of one tail, which is the lower if `lower`."""

    logarithm: mpf
    lower: bool

    def logs(self):
        small = self.logarithm
        other = mp.log(-mp.expm1(small)) if small > -1 else mp.log1p(-exp(small))
        return (small, other) if self.lower else (other, small)

    def mirrored(self):
        return Tails(self.logarithm, not self.lower)


def gamma_tails(a, x):
    term = a * mp.log(x) - x - mp.loggamma(a)
    if x < max(a, 20):
        levels = lambda n: (n // 2 * x if n % 2 == 0 else -(a + n // 2) * x, a + n)
        return Tails(term - mp.log(fraction(levels)), True)
    return Tails(term - mp.log(fraction(lambda n: (n * (a - n), x - a + 2 * n + 1))), False)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def beta_tails(a, b, x, y):
    if (b + 1) * x > (a + 1) * y:
        return beta_tails(b, a, y, x).mirrored()

    def level(n):
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return top * x / ((a + n - 1) * (a + n)) if n else 0, mpf(1)

    return Tails(a * mp.log(x) + b * mp.log(y) - log_beta(a, b) - mp.log(a * fraction(level)), True)


def symmetric(x, log_twice_the_tail):
    return Tails(log_twice_the_tail - mp.ln2, x < 0)


def log_normal_tail(x):
    return gamma_tails(mpf(0.5), x * x / 2).logarithm - mp.ln2 if x > 100 else mp.log(mp.ncdf(-x))


def log_normal_mass(a, b):
    if a + b < 0:
        return log_normal_mass(-b, -a)
    return log_normal_tail(a) + Tails(log_normal_tail(b) - log_normal_tail(a), True).logs()[1]


def truncated_tails(x, a, b):
    lower, upper = log_normal_mass(a, x), log_normal_mass(x, b)
    return Tails(min(lower, upper) - log_normal_mass(a, b), lower < upper)


def normal_quantile(q):
    if q > 0.5:
        return -normal_quantile(1 - q)
    x = mpf(special.ndtri(float(q)))
    for _ in range(4):  # Newton's method doubles the digits.
        x -= (mp.ncdf(x) - q) / mp.npdf(x)
    return x


def log_choices(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def log_gamma_density(x, a):
    return (a - 1) * mp.log(x) - x - mp.loggamma(a)


def log_student_density(x, df):
    return -(df + 1) / 2 * mp.log1p(x * x / df) - log_beta(df / 2, mpf(0.5)) - mp.log(df) / 2


def log_gumbel_tail(x):
    return -mp.exp(-x)


# ---- Drawing points. Each function gives the variable and then the shapes, in the standard form.


class Draw:
    def __init__(self, seed, dtype):
        self.rng, self.single = np.random.default_rng(seed), dtype == np.float32
        self.range = 30 if self.single else 100  # In decades.

    def among(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def decades(self, low, high):
        return 10 ** self.rng.uniform(low, high)

    def sign(self):
        return self.among(-1, 1)

    def shape(self):
        return self.among(self.decades(-8, 0), self.decades(-1, 1.5), self.decades(1, 4), self.decades(4, 12))

    def count(self):
        return math.floor(self.among(self.decades(0, 1.5), self.decades(1, 4), self.decades(4, 12)))

    def deviations(self):
        """Not much below 1, where the definitions converge slowly for large shapes."""
        return self.sign() * self.among(self.decades(-0.3, 0.8), self.decades(0.5, 2))

    def line(self, most=None):
        far = self.decades(1, most or self.range / 2)
        return self.sign() * self.among(self.decades(-10, 0), self.decades(-1, 1), self.decades(0, 2), far)

    def positive(self, mean=1.0, spread=1.0):
        """Near the mean, as a logarithm so as to stay positive, or anywhere."""
        near = mean * math.exp(np.clip(self.deviations() * spread / mean, -30, 30))
        return self.among(near, near, mean * self.decades(-1, 1), self.decades(-self.range, self.range / 3))

    def probability(self, odds=1.0, spread=1.0):
        odds = self.positive(odds, odds * spread)
        return min(odds / (1 + odds), 1 - (2.0**-23 if self.single else 2.0**-52))

    def gamma(self):
        return self.positive(a := self.shape(), math.sqrt(a)), a

    def beta(self):
        a, b = self.shape(), self.shape()
        return self.probability(a / b, math.sqrt(1 / a + 1 / b)), a, b

    def truncated(self):
        a = self.line(6)
        width = max(self.among(self.decades(-6, 1), self.decades(0, 3)) / max(a, 1), abs(a) * 1e-5)
        a, b = self.among((a, a + width), (-a - width, -a))
        return a + width * self.among(self.rng.uniform(0.05, 0.95), self.decades(-2, 0) * 0.9), a, b

    def binomial(self):
        k, m = self.count() - 1, self.count()
        return k, k + m, self.probability((k + 1) / m, math.sqrt(1 / (k + 1) + 1 / m))

    def negative_binomial(self):
        k, n = self.count() - 1, self.shape()
        return k, n, self.probability(n / (k + 1), math.sqrt(1 / (k + 1) + 1 / n))

    def beta_binomial(self):
        n, a, b = self.count(), self.shape(), self.shape()
        share = self.probability(a / b, math.sqrt(1 / a + 1 / b + (a + b) ** 2 / (a * b * n)))
        return round(n * share), n, a, b

    def poisson(self):
        k = self.count()
        return k - 1, self.positive(k, math.sqrt(k))

    def geometric(self):
        k = self.count()
        return k, self.probability(1 / k)

    def two_shares(self, first, second):
        """The first of two, with so few digits that they add up to 1 exactly."""
        x = round(self.probability(first / second, math.sqrt(1 / first + 1 / second)) * 2**24)
        return min(max(x, 1), 2**24 - 1) / 2**24

    def dirichlet(self):
        """The larger share is given, since each entry of a point is subject to rounding."""
        x = self.two_shares(a := self.shape(), b := self.shape())
        return (x, a, b) if x > 0.5 else (1 - x, b, a)

    def multinomial(self):
        k, m = (min(self.count(), 2**23 if self.single else math.inf) for _ in range(2))
        return k, k + m, self.two_shares(k, m)


class Family(NamedTuple):
    log_density: Callable
    tails: Callable | None
    draw: Callable
    quantile: Callable | None = None  # Of both the probability and its complement.
    counts: int = 0  # How many of the first arguments are whole numbers, and so are not differentiated.
    functions: object = None


class OfTwo(NamedTuple):
    """A distribution of vectors, at vectors of two entries."""

    logpdf: Callable
    pdf: Callable


def of_two(family, names, arrange):
    def lifted(name):
        return pa.vmap(lambda *xs: getattr(family, name)(*arrange(lambda *parts: pa.numpy.stack(parts), *xs)))

    return OfTwo(*map(lifted, names))


def on_line(most=None):
    return lambda d: (d.line(most),)


FAMILIES = {
    "norm": Family(
        lambda x: -x * x / 2 - mp.log(2 * mp.pi) / 2,
        lambda x: Tails(log_normal_tail(abs(x)), x < 0),
        on_line(),
        lambda p, q: normal_quantile(p) if p < q else -normal_quantile(q),
    ),
    "logistic": Family(
        lambda x: -abs(x) - 2 * mp.log1p(exp(-abs(x))),
        lambda x: Tails(-abs(x) - mp.log1p(exp(-abs(x))), x < 0),
        on_line(),
        lambda p, q: mp.log(p / q),
    ),
    "cauchy": Family(
        lambda x: -mp.log(mp.pi * (1 + x * x)),
        lambda x: Tails(mp.log(mp.acot(abs(x)) / mp.pi), x < 0),
        on_line(),
        lambda p, q: -mp.cot(mp.pi * p) if p < q else mp.cot(mp.pi * q),
    ),
    "laplace": Family(
        lambda x: -abs(x) - mp.ln2,
        lambda x: symmetric(x, -abs(x)),
        on_line(),
        lambda p, q: mp.log(2 * p) if p < q else -mp.log(2 * q),
    ),
    "gumbel_r": Family(
        lambda x: log_gumbel_tail(x) - x,
        lambda x: Tails(log_gumbel_tail(x), True),
        on_line(3),
        lambda p, q: -mp.log(-(mp.log(p) if p < q else mp.log1p(-q))),
    ),
    "gumbel_l": Family(
        lambda x: log_gumbel_tail(-x) + x,
        lambda x: Tails(log_gumbel_tail(-x), False),
        on_line(3),
        lambda p, q: mp.log(-(mp.log1p(-p) if p < q else mp.log(q))),
    ),
    "gennorm": Family(
        lambda x, beta: -(abs(x) ** beta) - mp.loggamma(1 + 1 / beta) - mp.ln2,
        lambda x, beta: symmetric(x, gamma_tails(1 / beta, abs(x) ** beta).logs()[1]),
        lambda d: (d.line(4), d.decades(-1, 1.5)),
    ),
    "t": Family(
        log_student_density,
        lambda x, df: symmetric(x, beta_tails(df / 2, mpf(0.5), df / (df + x * x), x * x / (df + x * x)).logs()[0]),
        lambda d: (d.line(), d.shape()),
    ),
    "vonmises": Family(
        lambda x, kappa: kappa * mp.cos(x) - mp.log(2 * mp.pi * mp.besseli(0, kappa)),
        None,
        lambda d: (d.sign() * d.decades(-6, 0.5), d.shape()),
    ),
    "expon": Family(
        lambda x: -x,
        lambda x: Tails(-x, False),
        lambda d: (d.positive(),),
        lambda p, q: -(mp.log1p(-p) if p < q else mp.log(q)),
    ),
    "gamma": Family(log_gamma_density, lambda x, a: gamma_tails(a, x), Draw.gamma),
    "chi2": Family(
        lambda x, df: log_gamma_density(x / 2, df / 2) - mp.ln2, lambda x, df: gamma_tails(df / 2, x / 2), Draw.gamma
    ),
    "pareto": Family(
        lambda x, b: mp.log(b) - (b + 1) * mp.log(x),
        lambda x, b: Tails(-b * mp.log(x), False),
        lambda d: (1 + d.decades(-5, 9), d.decades(-3, 4)),
        lambda p, q, b: exp(-(mp.log1p(-p) if p < q else mp.log(q)) / b),
    ),
    "uniform": Family(
        lambda x: mpf(0), lambda x: Tails(mp.log(x), True), lambda d: (min(d.probability(), 0.9999),), lambda p, q: p
    ),
    "beta": Family(
        lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        lambda x, a, b: beta_tails(a, b, x, 1 - x),
        Draw.beta,
    ),
    "wrapcauchy": Family(
        lambda x, c: mp.log((1 - c * c) / (2 * mp.pi * (1 + c * c - 2 * c * mp.cos(x)))),
        None,
        lambda d: (6 * d.decades(-8, 0), d.probability()),
    ),
    "truncnorm": Family(
        lambda x, a, b: -x * x / 2 - mp.log(2 * mp.pi) / 2 - log_normal_mass(a, b), truncated_tails, Draw.truncated
    ),
    "bernoulli": Family(
        lambda k, p: mp.log(p) if k else mp.log1p(-p),
        lambda k, p: Tails(mp.log(p), False),
        lambda d: (0, d.probability()),
        counts=1,
    ),
    "binom": Family(
        lambda k, n, p: log_choices(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p),
        lambda k, n, p: beta_tails(k + 1, n - k, p, 1 - p).mirrored(),
        Draw.binomial,
        counts=2,
    ),
    "nbinom": Family(
        lambda k, n, p: log_choices(n + k - 1, k) + n * mp.log(p) + k * mp.log1p(-p),
        lambda k, n, p: beta_tails(n, k + 1, p, 1 - p),
        Draw.negative_binomial,
        counts=1,
    ),
    "betabinom": Family(
        lambda k, n, a, b: log_choices(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b),
        None,
        Draw.beta_binomial,
        counts=2,
    ),
    "geom": Family(
        lambda k, p: mp.log(p) + (k - 1) * mp.log1p(-p),
        lambda k, p: Tails(k * mp.log1p(-p), False),
        Draw.geometric,
        counts=1,
    ),
    "poisson": Family(
        lambda k, mu: log_gamma_density(mu, k + 1),
        lambda k, mu: gamma_tails(k + 1, mu).mirrored(),
        Draw.poisson,
        counts=1,
    ),
}
FAMILIES["dirichlet"] = FAMILIES["beta"]._replace(
    tails=None,
    draw=Draw.dirichlet,
    functions=of_two(stats.dirichlet, DENSITIES, lambda pair, x, a, b: (pair(x), pair(a, b))),
)
FAMILIES["multinomial"] = FAMILIES["binom"]._replace(
    tails=None,
    draw=Draw.multinomial,
    functions=of_two(stats.multinomial, ("logpmf", "pmf"), lambda pair, k, n, p: (pair(k, n - k), n, pair(p, 1 - p))),
)


# ---- The comparison.


def methods_of(name):
    family = FAMILIES[name]
    return DENSITIES + TAILS * bool(family.tails) + QUANTILES * bool(family.quantile)


def is_scaled(name):
    """Whether a scale follows the shapes."""
    return not FAMILIES[name].counts and FAMILIES[name].functions is None


def definitions(name, point, quantiles):
    """Every method of one kind at a point, by name."""
    family = FAMILIES[name]
    x, *shapes, scale = point if is_scaled(name) else (*point, 1)
    if quantiles:
        return {"ppf": scale * family.quantile(x, 1 - x, *shapes), "isf": scale * family.quantile(1 - x, x, *shapes)}
    logs = [family.log_density(x / scale, *shapes) - mp.log(scale)]
    logs += family.tails(x / scale, *shapes).logs() if family.tails else ()
    found = dict(zip(("logpdf", "logcdf", "logsf"), logs, strict=False))
    return found | {method[3:]: exp(value) for method, value in found.items()}


def with_slopes(name, point, quantiles):
    """For each method, its value and its slopes. A tail near 1 takes those of the other, which keep their digits."""
    base = definitions(name, point, quantiles)
    found = {method: [value] for method, value in base.items()}
    for k in range(FAMILIES[name].counts, len(point)):
        step = _STEP * abs(point[k])
        moved = definitions(name, (*point[:k], point[k] + step, *point[k + 1 :]), quantiles)
        slopes = {method: (moved[method] - base[method]) / step for method in base}
        for method in found:
            found[method].append(base[method] * slopes["log" + method] if "log" + method in base else slopes[method])
    return found


def exactly(name, point, quantiles):
    """For each method, the value and slopes, and the unit of error of each, over the precision."""
    first = FAMILIES[name].counts
    with mp.workdps(_DIGITS + max(round(-math.log10(abs(x))) for x in [1, *point] if x)):
        point = tuple(map(mpf, map(float, point)))
        want = with_slopes(name, point, quantiles)
        units = {method: list(map(abs, row)) for method, row in want.items()}
        for k in range(first, len(point)):
            moved = with_slopes(name, (*point[:k], point[k] * (1 - mpf(_NUDGE)), *point[k + 1 :]), quantiles)
            for method, row in units.items():
                row[:] = (u + abs(m - w) / _NUDGE for u, m, w in zip(row, moved[method], want[method], strict=True))
        for method, row in units.items():
            logarithm = abs(want.get("log" + method, want[method])[0]) + (method in DENSITIES)
            size = logarithm * (want[method][0] if "log" + method in want else 1)
            row[0] += method == "logpdf"
            row[1] += size * mp.eps / _STEP / abs(point[first]) * 2**70  # What a difference quotient cannot see.
            for k in range(1, len(point)):
                is_scale = is_scaled(name) and k == len(point) - 1
                if k >= first:
                    row[1 + k - first] += size / (point[k] if is_scale else max(abs(point[k]), 1))
    return want, units


def points(name, dtype, count, seed, quantiles):
    draw, found = Draw([seed, list(FAMILIES).index(name)], dtype), []
    while len(found) < count:
        x, *shapes = FAMILIES[name].draw(draw)
        # A power of two moves no end of the support.
        scale = [2.0 ** draw.among(0, draw.rng.integers(-10, 11))] * is_scaled(name)
        point = np.array([draw.probability() if quantiles else x * math.prod(scale), *shapes, *scale], dtype)
        if name != "binom" or point[0] < point[1]:
            found.append(point)
    return np.array(found)


@functools.cache
def ours(name, method, compiled):
    family = FAMILIES[name]
    plain = method.replace("pdf", "pmf") if family.counts else method
    function = getattr(family.functions, method) if family.functions else getattr(getattr(stats, name), plain)

    def call(*xs):
        return function(*xs[:-1], scale=xs[-1]) if is_scaled(name) else function(*xs)

    def results(*xs):
        counts = xs[: family.counts]
        value, pull_back = pa.vjp(lambda *rest: call(*counts, *rest), *xs[family.counts :])
        return [value, *pull_back(pa.numpy.ones_like(value))]

    return pa.jit(results) if compiled else results


class Worst(NamedTuple):
    error: float
    method: str
    position: int  # 0 for the value, and from 1 on the slope in each inexact argument.
    point: tuple
    found: float
    want: float


def error_of(found, want, unit, dtype):
    info = np.finfo(dtype)
    if abs(want) > float(info.max) * 2.0**-20:
        return 0.0 if not np.isfinite(found) or abs(found / want - 1) < 1e-3 else math.inf
    unit = float(info.eps) * unit + float(info.tiny) * 2.0**40  # Steps on the way may underflow.
    return float(abs(mpf(float(found)) - want) / unit) if np.isfinite(found) else math.inf


def errors(name, dtype, count, seed=0, compiled=False):
    """The error of each value and slope, at `count` points."""
    for quantiles in (False, True)[: 1 + bool(FAMILIES[name].quantile)]:
        drawn = points(name, dtype, count, seed, quantiles)
        exact = [exactly(name, point, quantiles) for point in drawn]
        for method in exact[0][0]:
            results = np.array(ours(name, method, compiled)(*drawn.T)).T
            assert results.dtype == dtype
            for point, found, (want, unit) in zip(drawn, results, exact, strict=True):
                for k, row in enumerate(zip(found, want[method], unit[method], strict=True)):
                    error = error_of(*row, dtype)
                    yield Worst(error, method, k, tuple(point.tolist()), float(row[0]), float(row[1]))


def table(count=40, seed=0):
    """The worst errors of compiled code, as Markdown. A cell has that of the values, and then that of the slopes."""
    kinds = {"density": DENSITIES, "tails": TAILS + QUANTILES}
    lines = [["Family", *(f"{dtype.__name__} {kind}" for dtype in DTYPES for kind in kinds)], ["---", *["---:"] * 4]]
    for name in FAMILIES:
        lines.append([f"`{name}`"])
        for dtype in DTYPES:
            found = list(errors(name, dtype, count, seed, compiled=True))
            for methods in kinds.values():
                parts = [[e.error for e in found if e.method in methods and bool(e.position) == k] for k in (0, 1)]
                lines[-1].append(", ".join(f"{max(part):.{int(max(part) < 10)}f}" for part in parts if part))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
