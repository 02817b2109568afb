"""Derive the constants of the CPU maths library and write them to `maths/coefficients.py`.

Run `python scripts/coefficients.py` after changing a row of `FITS` or `SPLITS`.

Each polynomial minimises the worst relative error of the function that it serves, by Lawson's iteration:
weighted least squares, where each round moves weight to the points that the last one fitted worst. The
coefficients are then rounded one at a time, lowest first, and the rest are refitted to absorb each rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpmath import mp, mpf

mp.dps = 100  # The normal equations square the condition number of the monomials.

OUTPUT = Path(__file__).parents[1] / "src/polyad/backends/cpu/maths/coefficients.py"
PRECISION = {32: 24, 64: 53}
POINTS, ROUNDS = 300, 12


@dataclass(frozen=True)
class Fit:
    """A polynomial P for which `weight * (P - target)` is the relative error of the final result."""

    name: str
    formula: str
    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    plans: dict[int, tuple[int, float, float]]  # For each float width: terms, and the interval's ends.


def both(terms32: int, terms64: int, low: float, high: float) -> dict[int, tuple[int, float, float]]:
    return {32: (terms32, low, high), 64: (terms64, low, high)}


def odd(name: str, formula: str, function: Callable[[mpf], mpf], plans: dict) -> Fit:
    """function(x) = x + x^3 P(x^2), on an interval of x^2."""
    ratio = lambda z: function(mp.sqrt(z)) / mp.sqrt(z)
    return Fit(name, formula, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), plans)


def atanh_ratio(z: mpf) -> mpf:
    return mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def scaled_erfc(t: mpf) -> mpf:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erf_inv_ratio(w: mpf) -> mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


DIGAMMA_ZERO = mp.findroot(mp.digamma, 1.46)
# The reduced ranges, each a little wider than in exact arithmetic.
HALF_LN2, LOG_RANGE, QUARTER_PI_SQUARED = 0.3468, 0.02944, 0.6185

FITS = [
    Fit(
        "EXP",
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        both(5, 10, -HALF_LN2, HALF_LN2),
    ),
    Fit(
        "LOG",
        "2 atanh(s) = 2s + s^3 P(s^2)",
        lambda z: 2 * (atanh_ratio(z) - 1) / z,
        lambda z: z / 2,
        both(3, 7, 0, LOG_RANGE),
    ),
    Fit(
        "POW_LOG",
        "2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2), to ten bits more than the format holds",
        lambda z: 2 * (atanh_ratio(z) - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        both(3, 8, 0, LOG_RANGE),
    ),
    odd("SIN", "sin(r) = r + r^3 P(r^2)", mp.sin, both(3, 6, 0, QUARTER_PI_SQUARED)),
    Fit(
        "COS",
        "cos(r) = 1 - r^2/2 + r^4 P(r^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
        both(3, 6, 0, QUARTER_PI_SQUARED),
    ),
    odd("ASIN", "asin(x) = x + x^3 P(x^2)", mp.asin, both(5, 12, 0, 0.25)),
    odd("ATAN", "atan(x) = x + x^3 P(x^2)", mp.atan, both(9, 20, 0, 1)),
    Fit(
        "CBRT",
        "cbrt(1 + f) = P(f), to half the format's bits",
        lambda f: mp.cbrt(1 + f),
        lambda f: 1 / mp.cbrt(1 + f),
        both(4, 10, -0.293, 0.4143),
    ),
    Fit(
        "ERF",
        "erf(x) = -expm1(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        {32: (9, 0, 4), 64: (24, 0, 6)},
    ),
    Fit(
        "ERFC",
        "(1 + 2x) exp(x^2) erfc(x) = 1 + P(t), where t = (x - 4)/(x + 4) and x >= 1/2",
        lambda t: scaled_erfc(t) - 1,
        lambda t: 1 / scaled_erfc(t),
        {32: (11, -0.778, 0.44), 64: (21, -0.778, 0.747)},
    ),
    Fit(
        "ERF_INV",
        "erfinv(x) = x (sqrt(pi)/2 + w P(w - 3)), where w = -log(1 - x^2) is at most 6",
        lambda t: (erf_inv_ratio(t + 3) - mp.sqrt(mp.pi) / 2) / (t + 3),
        lambda t: (t + 3) / erf_inv_ratio(t + 3),
        {64: (24, -3, 3)},
    ),
    Fit(
        "ERF_INV_TAIL",
        "erfinv(x) = x (s + P(s - 4.25)), where s = sqrt(w)",
        lambda t: erf_inv_ratio((t + 4.25) ** 2) - (t + 4.25),
        lambda t: 1 / erf_inv_ratio((t + 4.25) ** 2),
        {64: (28, -1.81, 1.76)},
    ),
    Fit(
        "LGAMMA",
        "lgamma(2 + f) = f P(f)",
        lambda f: mp.loggamma(2 + f) / f,
        lambda f: f / mp.loggamma(2 + f),
        {64: (18, -0.5, 0.5)},
    ),
    Fit(
        "DIGAMMA",
        "digamma(x) = (x - its zero) P(x - 1.5)",
        lambda t: mp.digamma(t + 1.5) / (t + 1.5 - DIGAMMA_ZERO),
        lambda t: (t + 1.5 - DIGAMMA_ZERO) / mp.digamma(t + 1.5),
        {64: (22, -0.5, 0.5)},
    ),
]

# A constant as a sum of floats, with the significant bits of each. A short one has exact integer multiples.
SPLITS = [
    ("LN2", "log(2)", mp.ln2, {32: (15, 24), 64: (42, 53)}),
    ("HALF_PI", "pi/2", mp.pi / 2, {32: (24, 24), 64: (53, 53)}),
    ("HALF_PI_SHORT", "pi/2", mp.pi / 2, {32: (12, 7, 12, 12, 24), 64: (30, 23, 30, 53)}),
    ("DIGAMMA_ZERO", "The positive zero of digamma", DIGAMMA_ZERO, {64: (53, 53)}),
    ("TWO_THIRDS", "2/3", mpf(2) / 3, {64: (53, 53)}),
]


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def split(value: mpf, widths: tuple[int, ...]) -> list[mpf]:
    pieces: list[mpf] = []
    for bits in widths:
        pieces.append(rounded(value - sum(pieces), bits))
    return pieces


def solve(fit: Fit, width: int) -> tuple[list[mpf], mpf]:
    """The coefficients, lowest first, and their worst error."""
    terms, low, high = fit.plans[width]
    points = [low + (high - low) * (1 + mp.cospi((i + mpf(0.5)) / POINTS)) / 2 for i in range(POINTS)]
    targets, weights = [fit.target(x) for x in points], [abs(fit.weight(x)) for x in points]
    powers = [[x**n for x in points] for n in range(2 * terms - 1)]

    def errors(coefficients: list[mpf]) -> list[mpf]:
        values = [mp.fdot(coefficients, column[:terms]) for column in zip(*powers, strict=True)]
        return [w * abs(value - y) for w, value, y in zip(weights, values, targets, strict=True)]

    def least_squares(masses: list[mpf], fixed: list[mpf]) -> list[mpf]:
        moments = [mp.fdot(masses, row) for row in powers]
        pulls = [mass * y for mass, y in zip(masses, targets, strict=True)]
        free = range(len(fixed), terms)
        gram = [[moments[i + j] for j in free] for i in free]
        right = [mp.fdot(pulls, powers[i]) - mp.fdot(fixed, moments[i : i + len(fixed)]) for i in free]
        return list(mp.lu_solve(gram, right))

    masses = [w * w for w in weights]
    for _ in range(ROUNDS):
        misses = errors(least_squares(masses, []))
        worst = max(misses)
        masses = [mass * miss / worst for mass, miss in zip(masses, misses, strict=True)]
    coefficients: list[mpf] = []
    for _ in range(terms):
        coefficients.append(rounded(least_squares(masses, coefficients)[0], PRECISION[width]))
    return coefficients, max(errors(coefficients))


def table(name: str, comment: str, rows: dict[int, list[mpf]]) -> list[str]:
    lines = ["", *(f"# {line}" for line in comment.splitlines()), f"{name}: Table = {{"]
    for width, values in rows.items():
        lines += [f"    {width}: (", *(f"        {float(value)!r}," for value in values), "    ),"]
    return [*lines, "}"]


def fixed_point(name: str, formula: str, value: Callable[[], mpf], bits: int) -> list[str]:
    with mp.workprec(bits + 64):
        digits = f"{int(mp.ldexp(value(), bits)):X}"
    rows = [f'    "{digits[i : i + 100]}"' for i in range(0, len(digits), 100)]
    return ["", f"# {formula} times 2^{bits}, rounded down.", f"{name} = int(", "\n".join(rows) + ",", "    16,", ")"]


def main() -> None:
    lines = [
        '"""Generated by scripts/coefficients.py; do not edit.',
        "",
        "A table has a row for each float width. Polynomials list their lowest coefficient first.",
        '"""',
        "",
        "Table = dict[int, tuple[float, ...]]",
    ]
    for name, formula, value, plans in SPLITS:
        lines += table(name, f"{formula} as a sum.", {w: split(value, bits) for w, bits in plans.items()})
    bernoulli = [mp.bernoulli(2 * j) / mp.factorial(2 * j) for j in range(1, 13)]
    lines += table("EULER_MACLAURIN", "The Bernoulli numbers B(2j) / (2j)!, from j = 1.", {64: bernoulli})
    lines += fixed_point("TWO_OVER_PI_BITS", "2/pi", lambda: 2 / mp.pi, 1161)
    lines += fixed_point("HALF_PI_BITS", "pi/2", lambda: mp.pi / 2, 63)
    for fit in FITS:
        solved = {width: solve(fit, width) for width in fit.plans}
        errors = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for _, error in solved.values())
        comment = f"{fit.formula}.\nRelative error {errors}."
        lines += table(fit.name, comment, {width: row for width, (row, _) in solved.items()})
    OUTPUT.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
