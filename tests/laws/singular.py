"""The law of singular points: a finite derivative is the true one.

Scalar functions are composed so that each is at one of its own special points, where its slope is zero or infinite or
its value is. The oracle is the composition's one-sided derivatives, from differences in mpmath.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mpmath import mp, mpf

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, nn
from polyad.scipy import special


class Function(NamedTuple):
    name: str
    ours: Callable
    exact: Callable
    points: tuple = (0,)
    takes_infinity: bool = False


def _cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


FUNCTIONS = [
    Function("sqrt", pnp.sqrt, mp.sqrt, takes_infinity=True),
    Function("rsqrt", lax.rsqrt, lambda x: 1 / mp.sqrt(x), takes_infinity=True),
    Function("cbrt", pnp.cbrt, _cbrt, takes_infinity=True),
    Function("square", pnp.square, lambda x: x**2, takes_infinity=True),
    Function("self_product", lambda x: x * x, lambda x: x**2),
    Function("cube", lambda x: x**3, lambda x: x**3, takes_infinity=True),
    Function("fourth", lambda x: x**4, lambda x: x**4),
    Function("power_1.5", lambda x: x**1.5, lambda x: x**1.5),
    Function("power_0.25", lambda x: x**0.25, lambda x: x**0.25),
    Function("reciprocal", lambda x: 1 / x, lambda x: 1 / x, takes_infinity=True),
    Function("parallel", lambda x: 1 / (1 + x), lambda x: 1 / (1 + x), (-1,), True),
    Function("power_of_two", lambda x: 2.0**x, lambda x: 2**x, (), True),
    Function("exp", pnp.exp, mp.exp, (), True),
    Function("expm1", pnp.expm1, mp.expm1, (), True),
    Function("log", pnp.log, mp.log, takes_infinity=True),
    Function("log2", pnp.log2, lambda x: mp.log(x, 2)),
    Function("log1p", pnp.log1p, mp.log1p, (-1,), True),
    Function("logaddexp", lambda x: pnp.logaddexp(x, 0), lambda x: mp.log1p(mp.exp(x)), (), True),
    Function("sigmoid", nn.sigmoid, mp.sigmoid, (), True),
    Function("cos", pnp.cos, mp.cos),
    Function("cosh", pnp.cosh, mp.cosh),
    Function("sine_less_line", lambda x: x - pnp.sin(x), lambda x: x - mp.sin(x)),
    Function("sinc", pnp.sinc, mp.sincpi),
    Function("tanh", pnp.tanh, mp.tanh, (), True),
    Function("arcsin", pnp.arcsin, mp.asin, (-1, 1)),
    Function("arccos", pnp.arccos, mp.acos, (-1, 1)),
    Function("arctan", pnp.arctan, mp.atan, (), True),
    Function("arccosh", pnp.arccosh, mp.acosh, (1,)),
    Function("arcsinh", pnp.arcsinh, mp.asinh, (), True),
    Function("arctanh", pnp.arctanh, mp.atanh, (-1, 1)),
    Function("erf", special.erf, mp.erf, (), True),
    Function("logit", special.logit, lambda x: mp.log(x / (1 - x)), (0, 1)),
    Function("entr", special.entr, lambda x: -x * mp.log(x)),
    Function("hypot", lambda x: pnp.hypot(x, 0), abs),
]


class Step(NamedTuple):
    """`function(point + sign*(x - origin))`, which brings a finite `origin` to the function's special point."""

    function: Function
    point: float = 0
    sign: int = 1
    origin: float = 0

    def __repr__(self):
        return f"{self.function.name}({self.point} + {self.sign}*(x - {self.origin:.3}))"


def evaluate(steps, x):
    for function, point, sign, origin in steps:
        x = function.ours(point + sign * (x - origin))
    return x


def _value_at_zero(steps):
    return float(evaluate(steps, pnp.asarray(0.0)))


def compositions(count, length, seed):
    """Chains of steps that are all singular at x = 0, and yet have a finite value there."""
    rng, found = np.random.default_rng(seed), {}
    while len(found) < count:
        steps, value = (), 0.0
        while len(steps) < length and not math.isnan(value):
            function, sign = FUNCTIONS[rng.integers(len(FUNCTIONS))], int(rng.choice([-1, 1]))
            if math.isfinite(value) and function.points:
                steps += (Step(function, int(rng.choice(function.points)), sign, value),)
            elif math.isinf(value) and function.takes_infinity:
                steps += (Step(function, 0, sign, 0.0),)
            value = _value_at_zero(steps)
        if math.isfinite(value):
            found[steps] = None
    return list(found)


def _exact(steps, x):
    """None outside the domain. An origin is a rounded multiple of pi/2, or else exact."""
    for function, point, sign, origin in steps:
        turns = origin / (math.pi / 2)
        x = point + sign * (x - (turns * mp.pi / 2 if turns == round(turns) else mpf(origin)))
        if abs(x) > 1e4 and function.name in ("exp", "expm1", "power_of_two", "sigmoid", "logaddexp", "erf", "tanh"):
            x = mp.sign(x) * 10_000  # It has long since reached its limit.
        try:
            x = function.exact(x)
        except ZeroDivisionError:
            return None
        if not isinstance(x, mpf) or mp.isnan(x):
            return None
    return x


def _limit(steps, side, order):
    """The derivative from one side. It is infinite if it does not settle, and None if there is no such side."""
    estimates = []
    for h in side * mpf(10) ** -30, side * mpf(10) ** -45:
        values = [_exact(steps, k * h) for k in range(1, order + 2)]
        if None in values:
            return None
        estimates.append(np.diff(values, order)[0] / h**order)
    coarse, fine = estimates
    if abs(fine) < abs(coarse) * 0.9:
        return 0.0
    return float(fine) if abs(fine - coarse) <= 1e-6 * abs(fine) else math.copysign(math.inf, mp.sign(fine))


@functools.cache
def limits(steps, order):
    with mp.workdps(50 * 4 ** len(steps)):
        return [limit for side in (-1, 1) if (limit := _limit(steps, side, order)) is not None]


def is_honest(found, steps, order):
    """Where an even function has a kink or a cusp, its slope is 0 by convention."""
    sides = limits(steps, order) if math.isfinite(found) else []
    is_even_kink = order == 1 and found == 0 and len(sides) == 2 and math.isclose(sides[0], -sides[1])
    return not sides or is_even_kink or any(math.isclose(found, side, rel_tol=1e-5) for side in sides)


def forward(f):
    return lambda x: pa.jvp(f, (x,), (pnp.ones_like(x),))[1]


def reverse(f):
    return pa.grad(lambda x: f(x).sum())


MODES = {
    (1, "forward"): forward,
    (1, "reverse"): reverse,
    (2, "forward over forward"): lambda f: forward(forward(f)),
    (2, "forward over reverse"): lambda f: forward(reverse(f)),
    (2, "reverse over forward"): lambda f: reverse(forward(f)),
    (2, "reverse over reverse"): lambda f: reverse(reverse(f)),
}


def a_finite_derivative_is_the_true_one(chains, run):
    """Each element of one array goes through its own chain."""

    def function(x):
        return pnp.stack([evaluate(steps, x[k]) for k, steps in enumerate(chains)])

    derivatives = run(lambda x: [mode(function)(x) for mode in MODES.values()])(np.zeros(len(chains)))
    wrong = [
        f"{mode} of {steps} is {found}, for {limits(steps, order)}"
        for (order, mode), row in zip(MODES, derivatives, strict=True)
        for steps, found in zip(chains, row.tolist(), strict=True)
        if not is_honest(found, steps, order)
    ]
    assert not wrong, "\n".join(wrong)
