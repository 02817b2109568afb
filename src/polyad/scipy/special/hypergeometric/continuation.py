"""A hypergeometric series at any real point, by Taylor steps along its differential equation.

The series at 0 goes as far as it can without cancelling or overflowing. From there each step sums the Taylor series
of the equation's solution, up to half way to the nearest singular point, and is tried again shorter if it cancels.
No formula connects one region with another, so no parameters are degenerate. Where the solution is swamped by the
equation's other one, the error of the wide numbers shows it.

Everything here is a scalar. Terms include the power of the step, so they are what is added up.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from polyad.core.values import Value
from polyad.primitives.arithmetic import absolute, floor, maximum, minimum
from polyad.primitives.elementwise import eq, select
from polyad.primitives.special import is_pole
from polyad.primitives.transcendental import exp2, log
from polyad.scipy.special.flow import either, repeat
from polyad.scipy.special.hypergeometric.numbers import ONE, ZERO, Jet, Wide

# A sum ends at terms this far below its largest, or below its total if no step follows that could magnify the rest.
_NEGLIGIBLE, _NEGLIGIBLE_AT_LAST = 1e-34, 1e-19
# How far terms may exceed their sum in a step, in the last step, and at the start when the lower parameter is
# negative. Then the other solution grows fastest near 0, so a shorter start would lose more.
_LOSS, _LOSS_AT_LAST, _LOSS_IF_NEGATIVE = 1e4, 1e17, 1e10
_HUGE, _TINY = 1e290, 1e-290
# The terms that one value may take, which is about 40 ms. A step counts as a few, however soon it fails.
_BUDGET, _STEP_COST = 400_000, 100


class Series(NamedTuple):
    """Each term is the last times `x * prod(upper + k) / (lower + k) / (k + 1)`. Its jets have `width` parts."""

    upper: tuple[Jet, ...]
    lower: Jet | None
    width: int

    def numerator(self, k: Jet) -> Jet:
        return functools.reduce(operator.mul, [parameter + k for parameter in self.upper])

    @property
    def degree(self) -> Value:
        """After this term all are zero, derivatives too."""

        def end(parameter: Jet) -> Value:
            fixed = _all(eq(part.high, 0) for bits, part in parameter.parts.items() if bits)
            whole = is_pole(parameter.value) & eq(parameter.parts[0].low, 0)
            return select(whole & fixed, -parameter.value, math.inf)

        return functools.reduce(minimum, map(end, self.upper))


class Sum(NamedTuple):
    """`weighted` is the sum of k times term k, which is the step times the slope at its end.

    `peaks` has the largest of each part of the terms. Term 0 is left out, since it is no measure of the slope's error.
    """

    k: Value
    previous: Jet
    term: Jet
    total: Jet
    weighted: Jet
    peaks: dict[int, Value]
    converged: Value

    def loses_at_most(self, loss: Value) -> Value:
        def size(bits: int) -> Value:
            return absolute(self.total.parts[bits].high) + absolute(self.weighted.parts[bits].high)

        kept = _all((peak / loss <= size(bits)) & (peak < _HUGE) for bits, peak in self.peaks.items())
        return self.converged & kept


class Solution(NamedTuple):
    """At `x`, after a last `step`, in units of `2**exponent`. The next step is to be at most `reach`."""

    x: Value
    step: Wide
    total: Jet
    weighted: Jet
    peaks: dict[int, Value]
    exponent: Value
    reach: Value
    work: Value


def _all(conditions: Iterable[Value]) -> Value:
    return functools.reduce(operator.and_, conditions, eq(ZERO, 0))


def _add_up(
    following: Callable[[Sum], Jet], first: Sum, least: Value, degree: Value, is_last: Value, work: Value
) -> Sum:
    """Terms that are small may grow again, so two must be small and falling, and `least` must have been added."""

    def add(s: Sum) -> Sum:
        term, k = following(s), s.k + 1
        total, peaks = s.total + term, {bits: maximum(peak, term.parts[bits].size) for bits, peak in s.peaks.items()}

        def is_spent(bits: int) -> Value:
            enough = select(is_last, _NEGLIGIBLE_AT_LAST * absolute(total.parts[bits].high), 0)
            before, now = absolute(s.term.parts[bits].high), absolute(term.parts[bits].high)
            return (before <= enough + _NEGLIGIBLE * peaks[bits]) & (now <= before)

        converged = (k >= degree) | (k > least) & _all(map(is_spent, peaks))
        return Sum(k, s.term, term, total, s.weighted + term * Jet.of(k), peaks, converged)

    def unfinished(s: Sum) -> Value:
        return ~s.converged & (s.k + work < _BUDGET) & _all(peak < _HUGE for peak in s.peaks.values())

    return repeat(unfinished, add, first)


def _origin(series: Series, reach: Value) -> Solution:
    one, zero = Jet.of(ONE).full(series.width), Jet.of(ZERO).full(series.width)
    return Solution(ZERO, Wide.of(ONE), one, zero, dict.fromkeys(one.parts, ZERO), ZERO, reach, ZERO)


def _from_origin(series: Series, x: Wide, is_last: Value, work: Value) -> Sum:
    """Terms may underflow, and grow again near the pole of a negative `lower`. The rough ones then show the loss."""
    least = ZERO + series.width if series.lower is None else maximum(-series.lower.value, 0) + series.width

    def following(s: Sum) -> Jet:
        k, divisor = Jet.of(s.k), Jet.of(s.k + 1)
        divisor = divisor if series.lower is None else divisor * (series.lower + k)
        term = s.term * (series.numerator(k) * divisor.reciprocal() * Jet({0: x}))
        slip = select(s.k + series.width < least, _TINY * ONE, 0)
        return term.map(lambda part: Wide(part.high, part.low, part.rough + slip))

    start = _origin(series, ZERO)
    first = Sum(ZERO, start.weighted, start.total, start.total, start.weighted, start.peaks, eq(series.degree, 0))
    return _add_up(following, first, least, series.degree, is_last, work)


def _from_point(series: Series, start: Solution, step: Wide, is_last: Value) -> Sum:
    """The equation is x (1 - x) y'' + (c - (a + b + 1) x) y' = a b y, or x y'' + (c - x) y' = a y."""
    lower, x = series.lower, Wide.of(start.x)
    assert lower is not None
    is_confluent = len(series.upper) == 1
    u = Jet({0: step * x.reciprocal()})
    v = Jet({0: step if is_confluent else step * (Wide.of(ONE) + -x).reciprocal()})
    if is_confluent:
        constant, rate = v - lower * u, -u
    else:
        constant, rate = (series.upper[0] + series.upper[1] + Jet.of(ONE) - lower) * v - lower * u, v - u
    both = u * v

    def following(s: Sum) -> Jet:
        k = Jet.of(s.k - 1)
        weighted = series.numerator(k) * both * s.previous + (constant + rate * k) * Jet.of(s.k) * s.term
        return weighted * Jet.of(s.k * (s.k + 1)).reciprocal()

    term = start.weighted * Jet({0: step * start.step.reciprocal()})
    peaks = {bits: part.size for bits, part in term.parts.items()}
    first = Sum(ONE, start.total, term, start.total + term, term, peaks, eq(ZERO, 1))
    return _add_up(following, first, ONE + series.width, ONE * math.inf, is_last, start.work)


def _advanced(start: Solution, x: Value, step: Wide, found: Sum, loss: Value) -> Solution:
    """At `x` if the step was sound, and otherwise where it began, with a shorter reach."""
    largest = functools.reduce(
        maximum, [part.size for jet in (found.total, found.weighted) for part in jet.parts.values()]
    )
    shift = floor(log(maximum(largest, _TINY)) / math.log(2))
    unit, work, length = exp2(-shift), start.work + found.k + _STEP_COST, absolute(step.high)
    total, weighted = (jet.map(lambda part: part.scaled(unit)) for jet in (found.total, found.weighted))
    peaks = {bits: peak * unit for bits, peak in found.peaks.items()}
    reach = select(found.loses_at_most(ONE * math.sqrt(_LOSS)), 2 * length, length)
    moved = Solution(x, step, total, weighted, peaks, start.exponent + shift, reach, work)
    return either(found.loses_at_most(loss), moved, start._replace(reach=length / 2, work=work))


def _towards(target: Value, x: Value, reach: Value) -> Value:
    return select(absolute(target - x) <= reach, target, x + select(target < 0, -reach, reach))


def summed(series: Series, x: Wide) -> Solution:
    """The series as it stands, which may be an asymptotic one. Its `x` is 0 if that failed, and otherwise 1."""
    return _advanced(_origin(series, ZERO), ONE, x, _from_origin(series, x, eq(ZERO, 0), ZERO), ONE * _LOSS_AT_LAST)


def continued(series: Series, target: Value) -> Solution:
    """The function at `target`, unless the solution's `x` falls short of it."""
    assert series.lower is not None
    is_confluent, is_negative = len(series.upper) == 1, series.lower.value < 0
    passable = eq(ZERO, 0) if is_confluent else target < 1
    radius = (
        math.inf if is_confluent else select(series.degree < math.inf, math.inf, select(is_negative, 0.95 * ONE, 0.75))
    )

    def is_hopeful(s: Solution) -> Value:
        return ~eq(s.x, target) & (s.work < _BUDGET) & (s.reach > 0)

    def begin(s: Solution) -> Solution:
        x = _towards(target, ZERO, s.reach)
        is_last = eq(x, target)
        loss = select(is_last, _LOSS_AT_LAST, select(is_negative, _LOSS_IF_NEGATIVE * ONE, _LOSS))
        found = _from_origin(series, Wide.of(x), is_last, s.work)
        s = _advanced(s, x, Wide.of(x), found, select(passable, loss, _HUGE))
        return s._replace(reach=select(passable, s.reach, 0))

    def go_on(s: Solution) -> Solution:
        room = absolute(s.x) if is_confluent else minimum(absolute(s.x), 1 - s.x)
        x = _towards(target, s.x, minimum(s.reach, room / 2))
        step, is_last = Wide.of(x) + Wide.of(-s.x), eq(x, target)
        return _advanced(s, x, step, _from_point(series, s, step, is_last), select(is_last, _LOSS_AT_LAST * ONE, _LOSS))

    start = _origin(series, select(passable | (series.degree < math.inf), minimum(absolute(target), radius), 0))
    return repeat(is_hopeful, go_on, repeat(lambda s: is_hopeful(s) & eq(s.x, 0), begin, start))
