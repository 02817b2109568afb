"""What distributions of one variable share.

A family gives formulas for its standard form, which need hold only on its support and for valid parameters.
Its shape parameters are those of its log density. The public methods read the arguments, shift and scale, and
fill in the rest as SciPy does: zero probability outside the support, and NaN for an invalid parameter.

Each function of the standard form is `Piecewise`, so a formula may pick among forms that fail where they are not
picked. The slope of a continuous distribution function is the density, whatever formula gives its value.
"""

from __future__ import annotations

import functools
import inspect
import math
from typing import Any, ClassVar, NamedTuple

from polyad.core import dtypes
from polyad.core.array import Array, as_value
from polyad.core.values import Value
from polyad.custom.piecewise import Piecewise
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.ir.expressions import DType
from polyad.primitives.arithmetic import absolute, floor, is_finite
from polyad.primitives.elementwise import convert, eq, gt, lt, ne, select
from polyad.primitives.formulas import Formula
from polyad.primitives.special import undefined_unless
from polyad.primitives.transcendental import exp, log
from polyad.scipy.special.operands import reals
from polyad.scipy.stats.tails import log_tail

INF = math.inf


def floats(name: str, *arrays: Any) -> list[Array]:
    """The arguments at their common float type."""
    return list(map(Array, reals(name, *arrays)))


def computed(name: str, formula: Formula, precision: DType, *arrays: Any) -> Array:
    """The formula in at least `precision`, rounded once to the common float type. Counts are never rounded to that."""
    given = list(map(as_value, arrays))
    common = reals(name, *map(Array, given))
    dtype, weak = common[0].dtype, all(x.type.weak for x in common)
    if dtype.itemsize < precision.itemsize:
        common = [convert(y if x.type.kind == "f" else x, precision) for x, y in zip(given, common, strict=True)]
    return Array(convert(formula(*common), dtype, weak))


def exp_of_log(logarithm: Value) -> Value:
    """Where the logarithm of a density has overflowed, so has its slope, but the density's slope is zero."""
    return select(eq(logarithm, -INF), 0, exp(logarithm))


@with_boundaries
class Distribution:
    # The parameters that follow the shapes, with their defaults.
    _placement: ClassVar[dict[str, int]]
    # The least precision of the formulas. Those whose terms cancel need float64.
    _precision: DType = dtypes.FLOAT32
    # The ends of the support, unless those depend on the shapes.
    _range: tuple[float, float] = -INF, INF
    _log_density: Formula
    # Slopes of the log density, by the argument's position, that are better or cheaper than its formula's.
    _log_slopes: ClassVar[dict[int, Formula]] = {}

    def __init__(self, name: str) -> None:
        self.name, kind = name, inspect.Parameter.POSITIONAL_OR_KEYWORD
        shapes = [inspect.Parameter(shape, kind) for shape in list(inspect.signature(self._log_density).parameters)[1:]]
        placement = [inspect.Parameter(key, kind, default=default) for key, default in self._placement.items()]
        self._signature = inspect.Signature(shapes + placement)

    def __repr__(self) -> str:
        return f"<the distribution {self.name}{self._signature}>"

    def _valid(self, *shapes: Any) -> Any:
        """By default, shape parameters are positive."""
        valid = True
        for shape in shapes:
            valid = (shape > 0) & valid
        return valid

    def _support(self, *shapes: Any) -> tuple[Any, Any]:
        return self._range

    def _lacks(self, *_: Value) -> Value:
        raise NotImplementedError(
            f"polyad has no formula for this function of {self.name}. On concrete arrays use scipy.stats, "
            "and on traced ones call that through pa.pure_callback."
        )

    _cdf: Formula = _lacks
    _sf: Formula = _lacks
    _ppf: Formula = _lacks
    _isf: Formula = _lacks

    def _density(self, x: Value, *shapes: Any) -> Value:
        """A family whose density vanishes at an end of its support needs another form, to have a slope there."""
        return exp_of_log(_standard_form(self, "_log_density")(x, *shapes))

    def _logcdf(self, x: Value, *shapes: Any) -> Value:
        return log_tail(self._cdf(x, *shapes), self._sf(x, *shapes))

    def _logsf(self, x: Value, *shapes: Any) -> Value:
        return log_tail(self._sf(x, *shapes), self._cdf(x, *shapes))

    def _beyond(self, z: Value, *shapes: Value) -> tuple[Value, Value]:
        """Whether z is below the support, and whether above. On a finite end, the formulas give the slope."""
        low, high = self._support(*shapes)
        return (z < low) | eq(z, -INF), (z > high) | eq(z, INF)

    def _impossible(self, z: Value, *shapes: Value) -> Value:
        below, above = self._beyond(z, *shapes)
        return below | above

    def _counted(self, z: Value) -> Value:
        return z

    def _slopes(self, method: str) -> dict[int, Formula]:
        def slope(formula: Formula, *operands: Value) -> Value:
            return select(self._impossible(*operands), 0, formula(*operands))

        given = self._log_slopes if method == "_log_density" else {}
        return {position: functools.partial(slope, formula) for position, formula in given.items()}

    def _everywhere(self, method: str, z: Value, *shapes: Value) -> Value:
        """A formula of the standard form, continued beyond the support."""
        formula = getattr(self, method)
        if method in ("_ppf", "_isf"):
            return undefined_unless((z >= 0) & (z <= 1), formula(z, *shapes))
        if method in ("_density", "_log_density"):
            return select(self._impossible(z, *shapes), _OUTSIDE[method][0], formula(z, *shapes))
        (below, above), (first, last) = self._beyond(z, *shapes), _ENDS[method]
        return select(below, first, select(above, last, formula(self._counted(z), *shapes)))

    def _flat_outside(self, method: str, result: Value, valid: Value, z: Value, *shapes: Value) -> Value:
        """The same result, whose slopes beyond the support are zero even beside an infinite one."""
        if method in _OUTSIDE:
            for is_beyond, end, value in zip((lt, gt), self._support(*shapes), _OUTSIDE[method], strict=True):
                if isinstance(end, Value) or math.isfinite(end):
                    result = select(is_beyond(z, end) & valid, value, result)
        return result

    def _evaluate(self, method: str, placing: _Placing, x: Any, args: Any, kwargs: Any) -> Array:
        """A function of the standard form, shifted and scaled as the user's arguments say."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name} has the parameters {self._signature}: {error}") from None
        bound.apply_defaults()
        standard = _standard_form(self, method)

        def formula(x: Value, *parameters: Value) -> Value:
            *shapes, loc, scale = parameters
            z = placing.before(x, loc, scale)
            result = placing.after(standard(z, *shapes), loc, scale)
            valid = (scale > 0) & self._valid(*shapes) & eq(z, z)
            return undefined_unless(valid, self._flat_outside(method, result, valid, z, *shapes))

        return computed(self.name, formula, self._precision, x, *bound.args, *[1] * ("scale" not in self._placement))

    def cdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of at most x."""
        return self._evaluate("_cdf", _PROBABILITY, x, args, kwargs)

    def sf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """`1 - cdf`, accurate in the upper tail."""
        return self._evaluate("_sf", _PROBABILITY, x, args, kwargs)

    def logcdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of `cdf`, which stays finite where that underflows."""
        return self._evaluate("_logcdf", _PROBABILITY, x, args, kwargs)

    def logsf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of `sf`, which stays finite where that underflows."""
        return self._evaluate("_logsf", _PROBABILITY, x, args, kwargs)

    def ppf(self, q: Any, *args: Any, **kwargs: Any) -> Array:
        """The inverse of `cdf`."""
        return self._evaluate("_ppf", _QUANTILE, q, args, kwargs)


# The values below and above the support.
_ENDS = {"_cdf": (0, 1), "_sf": (1, 0), "_logcdf": (-INF, 0), "_logsf": (0, -INF)}
_OUTSIDE = {**_ENDS, "_density": (0, 0), "_log_density": (-INF, -INF)}


@functools.cache
def _standard_form(family: Distribution, method: str) -> Piecewise:
    if getattr(family, "_cdf" if method in _ENDS else method) == family._lacks:
        family._lacks()
    return Piecewise(functools.partial(family._everywhere, method), family._slopes(method), name=family.name + method)


def _standardised(x: Value, loc: Value, scale: Value) -> Value:
    """No location or scale moves an infinite x, so there the slopes in those are zero."""
    fixed = eq(absolute(x), INF) & is_finite(loc) & is_finite(scale)
    return select(fixed, x, (select(fixed, 0, x) - loc) / scale)


class _Placing(NamedTuple):
    """The argument of the standard form, and then the result from its value. Each also takes loc and scale."""

    before: Formula
    after: Formula = lambda value, loc, scale: value


_PROBABILITY = _Placing(_standardised)
_DENSITY = _Placing(_standardised, lambda value, loc, scale: value / scale)
_LOG_DENSITY = _Placing(lambda x, loc, scale: (x - loc) / scale, lambda value, loc, scale: value - log(scale))
_MASS = _Placing(lambda k, loc, scale: k - loc)
_QUANTILE = _Placing(lambda q, loc, scale: q, lambda value, loc, scale: value * scale + loc)


@with_boundaries
class Continuous(Distribution):
    _placement: ClassVar[dict[str, int]] = {"loc": 0, "scale": 1}

    def _slopes(self, method: str) -> dict[int, Formula]:
        if method in ("_cdf", "_sf"):
            density = _standard_form(self, "_density")
            return {0: density if method == "_cdf" else lambda *xs: -density(*xs)}
        return super()._slopes(method)

    def logpdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of the density."""
        return self._evaluate("_log_density", _LOG_DENSITY, x, args, kwargs)

    def pdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The density."""
        return self._evaluate("_density", _DENSITY, x, args, kwargs)

    def isf(self, q: Any, *args: Any, **kwargs: Any) -> Array:
        """The inverse of `sf`."""
        return self._evaluate("_isf", _QUANTILE, q, args, kwargs)


class Symmetric(Continuous):
    """The upper tail mirrors the lower."""

    def _sf(self, x: Value, *shapes: Any) -> Value:
        return self._cdf(-x, *shapes)

    def _logsf(self, x: Value, *shapes: Any) -> Value:
        return self._logcdf(-x, *shapes)

    def _isf(self, q: Value, *shapes: Any) -> Value:
        return -self._ppf(q, *shapes)


class Tails(Distribution):
    """A family with one formula for either tail, `upper` or not, and for its `logarithm`."""

    _tail: Formula

    def _cdf(self, *operands: Value) -> Value:
        return self._tail(*operands, upper=False, logarithm=False)

    def _sf(self, *operands: Value) -> Value:
        return self._tail(*operands, upper=True, logarithm=False)

    def _logcdf(self, *operands: Value) -> Value:
        return self._tail(*operands, upper=False, logarithm=True)

    def _logsf(self, *operands: Value) -> Value:
        return self._tail(*operands, upper=True, logarithm=True)


@with_boundaries
class Discrete(Distribution):
    _placement: ClassVar[dict[str, int]] = {"loc": 0}
    _precision: DType = dtypes.FLOAT64
    _range: tuple[float, float] = 0, INF
    # Whether the formula also serves between whole numbers, as for soft labels. JAX's choice is kept.
    _interpolates = False

    def _counted(self, z: Value) -> Value:
        return floor(z)

    def _impossible(self, z: Value, *shapes: Value) -> Value:
        outside = super()._impossible(z, *shapes)
        return outside if self._interpolates else outside | ne(floor(z), z)

    def logpmf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of the probability of k."""
        return self._evaluate("_log_density", _MASS, k, args, kwargs)

    def pmf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of k."""
        return self._evaluate("_density", _MASS, k, args, kwargs)
