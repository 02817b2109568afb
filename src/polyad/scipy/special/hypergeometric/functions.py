"""`hyp1f1` and `hyp2f1`: the choice of a series and of a factor for each element, and the check of the result.

The slope in x is the function at parameters that are one larger. Slopes in the parameters are carried as jets.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from polyad.api.jit import jit
from polyad.api.vmap import vmap
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.custom.gamma_ratios import log_rising
from polyad.custom.piecewise import Piecewise, slope_of
from polyad.lax.over_rows import on_elements
from polyad.primitives.arithmetic import StopGradient, absolute, floor, is_finite, minimum, round_to_even
from polyad.primitives.elementwise import convert, eq, select
from polyad.primitives.formulas import Formula
from polyad.primitives.special import is_pole, lgamma, without_slope
from polyad.primitives.support import broadcast_shapes
from polyad.primitives.transcendental import exp, log, log1p, sin
from polyad.primitives.vanishing import over_or_zero, times_or_zero
from polyad.primitives.views import broadcast_to, reshape
from polyad.scipy.special.flow import branch, either, repeat
from polyad.scipy.special.gammas import sign_of_gamma
from polyad.scipy.special.hypergeometric.continuation import Series, Solution, continued, summed
from polyad.scipy.special.hypergeometric.numbers import ONE, ZERO, Jet, Wide, splits
from polyad.scipy.special.operands import in_float64
from polyad.shapes.polynomial import product

# The positions of the parameters in which a derivative is taken, each as often as it is taken.
Taken = tuple[int, ...]

# A result whose relative error may be larger than this is NaN.
_TOLERANCE = 1e-10
# The asymptotic series leaves out a term, which must be smaller by this much as a logarithm.
_LEFT_OUT = 60
# Further out, x / (x - 1) is so near 1 that a slope cannot make up for its rounding.
_PFAFF_REACH = 1e6
# From here on, a difference of two log-gammas would cancel.
_LARGE = 10


def _jets(parameters: Sequence[Value], taken: Taken) -> list[Jet]:
    def jet(position: int, parameter: Value) -> Jet:
        return Jet({0: Wide.of(parameter)} | {1 << k: Wide.of(ONE) for k, own in enumerate(taken) if own == position})

    return [jet(*each) for each in enumerate(parameters)]


def _either_jet(condition: Value, chosen: Jet, otherwise: Jet) -> Jet:
    present, zero = chosen.parts.keys() | otherwise.parts.keys(), Wide.of(ZERO)
    return either(
        condition, *(Jet({bits: jet.parts.get(bits, zero) for bits in present}) for jet in (chosen, otherwise))
    )


def _differentiated(formula: Formula, positions: Sequence[int]) -> Formula:
    return functools.reduce(slope_of, positions, formula)


def _checked(found: Solution, shift: Value, log_factor: Formula, parameters: Sequence[Value], taken: Taken) -> Value:
    """The derivative of `exp(shift + log_factor(*parameters))` times the solution, or NaN if it is in doubt."""
    logarithm = log_factor(*parameters)
    result = error = bulk = ZERO
    for outer, inner in splits((1 << len(taken)) - 1):
        positions = [position for k, position in enumerate(taken) if outer >> k & 1]
        factor = _differentiated(lambda *p: exp(log_factor(*p) - logarithm), positions)(*parameters)
        part = found.total.parts[inner]
        result = result + factor * part.high
        error = error + absolute(factor) * (part.error + 1e-31 * found.peaks[inner] + 1e-15 * absolute(part.high))
        bulk = bulk + absolute(factor * found.weighted.parts[inner].high)
    # At a zero, an error is measured against how fast the result changes, and that of a slope against the value.
    is_sure = error <= _TOLERANCE * absolute(result) + 1e-20 * bulk + 1e-14 * absolute(found.total.value)
    log_two = Wide(ONE * math.log(2), ONE * 2.3190468138462996e-17, ONE)
    power = Wide.of(found.exponent) * log_two + Wide.of(shift) + Wide.of(logarithm)
    root = exp(power.high / 2)
    return select(is_sure, times_or_zero(times_or_zero(result * (1 + power.low), root), root), math.nan)


def _alternating(n: Value) -> Value:
    return select(floor(n / 2) < n / 2, -ONE, ONE)


def _is_undefined(lower: Value, *upper: Value) -> Value:
    """Whether the series divides by zero before it ends."""
    return functools.reduce(operator.and_, [~(is_pole(each) & (each >= lower)) for each in upper], is_pole(lower))


def _confluent(taken: Taken, a: Value, b: Value, x: Value) -> Value:
    """Kummer's transformation, M(a, b, x) = exp(x) M(b - a, b, -x), makes x positive unless the series ends."""
    (upper, lower), count = _jets([a, b], taken), 1 << len(taken)
    mirrored = (x < 0) & eq(Series((upper,), lower, count).degree, math.inf)
    upper, z = _either_jet(mirrored, lower - upper, upper), select(mirrored, -x, x)
    series, one = Series((upper,), lower, count), Jet.of(ONE)

    def log_growth(a: Value, b: Value) -> Value:
        """Of gamma(b) / gamma(p) * z**(p - b), for the upper parameter p. Near a pole, p's low half counts."""
        p, rest = select(mirrored, b - a, a), select(mirrored, a, b - a)
        unrounded = select(p < 0, log1p(upper.parts[0].low / (p - round_to_even(p))), 0)
        return select(mirrored, -log_rising(b, -a), lgamma(b) - lgamma(p)) - rest * log(z) + unrounded

    def far() -> Value:
        found = summed(Series((lower - upper, one - upper), None, count), Wide.of(z).reciprocal())
        result = _checked(found, select(mirrored, 0, z), log_growth, [a, b], taken)
        return select(eq(found.x, 1), sign_of_gamma(b) * sign_of_gamma(upper.value) * result, math.nan)

    def near() -> Value:
        found = continued(series, z)
        return select(eq(found.x, z), _checked(found, select(mirrored, x, 0), lambda *_: ZERO, [a, b], taken), math.nan)

    p, q = upper.value, b - upper.value
    converges = z > 100 + 4 * (absolute(q) + absolute(1 - p)) + absolute(q * (1 - p)) / 10
    # The reciprocal of gamma is bounded by its envelope, since a slope does not vanish where the term does.
    left_out = select(q < 0.5, lgamma(1 - q), -lgamma(q)) + lgamma(p) + (q - p) * log(z) - z
    is_regular = is_finite(a + b + x) & ~_is_undefined(b, a)
    edge = ONE * math.nan if taken else select(is_finite(a + b + x), ONE * math.inf, math.nan)
    return branch(is_regular, lambda: branch(converges & (left_out < -_LEFT_OUT), far, near), lambda: edge)


def _gamma_ratio(z: Value, m: Value, start: Wide, end: Wide) -> tuple[Value, Value]:
    """gamma(z + m) / gamma(z), as a logarithm and a factor. The two arguments are given unrounded too.

    The factor has the sines of the reflection formula, which hold the poles and so depend on the low halves.
    """

    def reflected(p: Value, exact: Wide) -> tuple[Value, Value]:
        p, whole = exact.high + (p - StopGradient()(p)), round_to_even(exact.high)
        sine = _alternating(whole) * sin(math.pi * (p - whole + exact.low))
        return select(p < 0.5, math.log(math.pi) - lgamma(1 - p), lgamma(p)), select(p < 0.5, sine, 1)

    (below, divisor), (above, sine) = reflected(z, start), reflected(z + m, end)
    logarithm = select(minimum(z, z + m) < _LARGE, above - below, log_rising(z, m))
    return logarithm, select(eq(sine, 0) & eq(divisor, 0), _alternating(m) + without_slope(m), divisor / sine)


def _at_one(a: Value, b: Value, c: Value) -> Value:
    """Gauss's sum, as two ratios of gammas whose arguments are `a` apart. That is one that ends the series, if any."""
    kept = select(is_pole(a) | is_pole(b), is_pole(a) & (~is_pole(b) | (a >= b)), absolute(a) <= absolute(b))
    a, b = select(kept, a, b), select(kept, b, a)
    minus_a, minus_b, lower = (Wide.of(StopGradient()(p)) for p in (-a, -b, c))
    first = _gamma_ratio(c - a, a, lower + minus_a, lower)
    second = _gamma_ratio(c - b, -a, lower + minus_b, lower + minus_b + minus_a)
    return times_or_zero(first[1] * second[1], exp(first[0] + second[0]))


def _in_form(taken: Taken, turns_a: Value, turns_b: Value, a: Value, b: Value, c: Value, x: Value) -> Value:
    """F as a power of 1 - x times the function of c - a for a, of c - b for b (Pfaff), or of both (Euler).

    Pfaff's forms are at x / (x - 1). That is rounded, and the slope makes up for it.
    """
    first, second, lower = _jets([a, b, c], taken)
    upper = _either_jet(turns_a, lower - first, first), _either_jet(turns_b, lower - second, second)
    is_pfaff = ~eq(turns_a, turns_b)
    z = either(is_pfaff, Wide.of(x) * (Wide.of(x) + Wide.of(-ONE)).reciprocal(), Wide.of(x))
    found = continued(Series(upper, lower, 1 << len(taken)), z.high)
    found = found._replace(total=found.total + found.weighted * Jet.of(z.low / found.step.high))

    def power(a: Value, b: Value, c: Value) -> Value:
        return select(turns_a, select(turns_b, c - a - b, -b), select(turns_b, -a, 0))

    logarithm = select(x < 1, log1p(-x), log(x - 1))
    result = _checked(found, ZERO, lambda *p: power(*p) * logarithm, [a, b, c], taken)
    sign = select(x > 1, _alternating(round_to_even(power(a, b, c))), 1)
    return select(eq(found.x, z.high), sign * result, math.nan)


def _gaussian(taken: Taken, a: Value, b: Value, c: Value, x: Value) -> Value:
    """The forms are tried until one is sure. Euler's comes first if its series ends sooner."""
    (first, second, lower), count = _jets([a, b, c], taken), 1 << len(taken)
    plain, turned = (Series(upper, lower, count).degree for upper in ((first, second), (lower - first, lower - second)))
    excess = (lower - first - second).value
    is_real = x < 1 if taken else (x < 1) | eq(floor(excess), excess)
    has_euler = is_real & ~is_pole(c)
    forms = select(has_euler, select((x < 1) & (x > -_PFAFF_REACH), 4 * ONE, 2), 1)
    prefers_euler = has_euler & (turned < plain)

    def attempt(state: tuple[Value, Value]) -> tuple[Value, Value]:
        k = state[0]
        turns_a, turns_b = eq(prefers_euler, eq(k, 0) | eq(k, 2)), eq(prefers_euler, eq(k, 0) | eq(k, 3))
        return k + 1, _in_form(taken, turns_a, turns_b, a, b, c, x)

    def inside() -> Value:
        return repeat(lambda state: (state[0] < forms) & ~eq(state[1], state[1]), attempt, (ZERO, ONE * math.nan))[1]

    diverges = eq(plain, math.inf) & ((x > 1) & ~prefers_euler | eq(x, 1) & (excess <= 0))
    is_singular, is_given = diverges | _is_undefined(c, a, b), is_finite(a + b + c + x)
    sign = select(eq(x, 1) & ~is_pole(c), sign_of_gamma(a) * sign_of_gamma(b) * sign_of_gamma(c), 1)
    edge = ONE * math.nan if taken else select(is_given, sign * math.inf, math.nan)
    at_one = functools.partial(_differentiated(_at_one, taken), a, b, c)
    return branch(is_given & ~is_singular, lambda: branch(eq(x, 1), at_one, inside), lambda: edge)


class _Hypergeometric(Piecewise):
    """`scalar` gives a derivative in the parameters, of which the last is the lower one. Then comes x."""

    def __init__(self, name: str, scalar: Callable[..., Value], parameters: int) -> None:
        self.scalar, self.parameters = scalar, parameters
        self.on_vectors = functools.cache(self._on_vectors)
        super().__init__(self.derivative(()), name=name)

    def _on_vectors(self, taken: Taken) -> Callable[..., Array]:
        """Compiled, so that outside `jit` the loops are traced only once."""
        each = vmap(lambda *operands: Array(self.scalar(taken, *map(as_value, operands))))
        return jit(lambda operands: each(*operands), shapes=(("n",) * (self.parameters + 1),))

    def _slope(self, *operands: Value) -> Value:
        *parameters, x = operands
        factor = over_or_zero(functools.reduce(operator.mul, parameters[:-1]), parameters[-1])
        return times_or_zero(factor, self(*(parameter + 1 for parameter in parameters), x))

    def derivative(self, taken: Sequence[int]) -> Formula:
        if self.parameters in taken:  # It is sorted, so x comes last.
            return _differentiated(self._slope, taken[:-1])

        def formula(*operands: Value) -> Value:
            shape = broadcast_shapes(self.name, *(x.shape for x in operands))
            vectors = tuple(
                Array(reshape(broadcast_to(convert(x, x.dtype), shape), (product(shape),))) for x in operands
            )
            return reshape(as_value(self.on_vectors(tuple(taken))(vectors)), shape)

        return formula


_hyp1f1, _hyp2f1 = _Hypergeometric("hyp1f1", _confluent, 2), _Hypergeometric("hyp2f1", _gaussian, 3)


@on_elements
def hyp1f1(a: Any, b: Any, x: Any) -> Array:
    """Kummer's confluent hypergeometric function, of real numbers. It is NaN where ten digits are not assured."""
    return in_float64("hyp1f1", _hyp1f1, a, b, x)


@on_elements
def hyp2f1(a: Any, b: Any, c: Any, x: Any) -> Array:
    """Gauss's hypergeometric function, of real numbers. It is NaN where ten digits are not assured.

    As in SciPy, it is infinite where it diverges, and for x above 1 where it is not real.
    """
    return in_float64("hyp2f1", _hyp2f1, a, b, c, x)
