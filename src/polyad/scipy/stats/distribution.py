"""What distributions of one variable share.

A family gives formulas for its standard form, which need hold only on its support and for valid parameters.
Its shape parameters are those of its log density. The public methods read the arguments, shift and scale, and
fill in the rest as SciPy does: zero probability outside the support, and NaN for an invalid parameter.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.numpy.special.operands import reals

Formula = Callable[..., Array]
INF = math.inf


def floats(name: str, *arrays: Any) -> list[Array]:
    """The arguments at their common float type."""
    return list(map(Array, reals(name, *arrays)))


def _logarithm(p: Array, complement: Array) -> Array:
    return pnp.where(p > 0.5, pnp.log1p(-complement), pnp.log(p))


class Distribution:
    # The parameters that follow the shapes, with their defaults.
    _placement: ClassVar[dict[str, int]]
    _log_density: Formula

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
        return -INF, INF

    def _lacks(self, *_: Array) -> Array:
        raise NotImplementedError(
            f"polyad has no formula for this function of {self.name}. On concrete arrays use scipy.stats, "
            "and on traced ones call that through pa.pure_callback."
        )

    _cdf: Formula = _lacks
    _sf: Formula = _lacks
    _ppf: Formula = _lacks
    _isf: Formula = _lacks

    def _logcdf(self, x: Array, *shapes: Any) -> Array:
        return _logarithm(self._cdf(x, *shapes), self._sf(x, *shapes))

    def _logsf(self, x: Array, *shapes: Any) -> Array:
        return _logarithm(self._sf(x, *shapes), self._cdf(x, *shapes))

    def _read(self, x: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Array, list[Array], Array, Any]:
        """The variable, the shapes, the location and the scale."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name} has the parameters {self._signature}: {error}") from None
        bound.apply_defaults()
        x, *shapes, loc, scale = floats(self.name, x, *bound.args, *[1] * ("scale" not in self._placement))
        return x, shapes, loc, scale

    def _checked(self, result: Array, x: Array, shapes: list[Array], scale: Array) -> Array:
        return pnp.where((scale > 0) & self._valid(*shapes) & ~pnp.isnan(x), result, math.nan)

    def _beyond(self, z: Array, shapes: list[Array]) -> tuple[Array, Array]:
        """Whether z is below the support, and whether above. On a finite end, the formulas give the slope."""
        low, high = self._support(*shapes)
        return (z < low) | pnp.isneginf(z), (z > high) | pnp.isposinf(z)

    def _cumulative(self, formula: Formula, ends: tuple[float, float], x: Any, args: Any, kwargs: Any) -> Array:
        x, shapes, loc, scale = self._read(x, args, kwargs)
        z = (x - loc) / scale
        below, above = self._beyond(z, shapes)
        result = pnp.where(below, ends[0], pnp.where(above, ends[1], formula(self._counted(z), *shapes)))
        return self._checked(result, z, shapes, scale)

    def _counted(self, z: Array) -> Array:
        return z

    def _quantile(self, formula: Formula, q: Any, args: Any, kwargs: Any) -> Array:
        q, shapes, loc, scale = self._read(q, args, kwargs)
        return self._checked(
            pnp.where((q < 0) | (q > 1), math.nan, formula(q, *shapes) * scale + loc), q, shapes, scale
        )

    def ppf(self, q: Any, *args: Any, **kwargs: Any) -> Array:
        """The inverse of `cdf`."""
        return self._quantile(self._ppf, q, args, kwargs)


class Continuous(Distribution):
    _placement: ClassVar[dict[str, int]] = {"loc": 0, "scale": 1}

    def logpdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of the density."""
        x, shapes, loc, scale = self._read(x, args, kwargs)
        z = (x - loc) / scale
        below, above = self._beyond(z, shapes)
        result = pnp.where(below | above, -INF, self._log_density(z, *shapes) - pnp.log(scale))
        return self._checked(result, z, shapes, scale)

    def pdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The density."""
        return pnp.exp(self.logpdf(x, *args, **kwargs))

    def cdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of at most x."""
        return self._cumulative(self._cdf, (0, 1), x, args, kwargs)

    def sf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """`1 - cdf`, accurate in the upper tail."""
        return self._cumulative(self._sf, (1, 0), x, args, kwargs)

    def logcdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of `cdf`."""
        return self._cumulative(self._logcdf, (-INF, 0), x, args, kwargs)

    def logsf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of `sf`."""
        return self._cumulative(self._logsf, (0, -INF), x, args, kwargs)

    def isf(self, q: Any, *args: Any, **kwargs: Any) -> Array:
        """The inverse of `sf`."""
        return self._quantile(self._isf, q, args, kwargs)


class Symmetric(Continuous):
    """The upper tail mirrors the lower."""

    def _sf(self, x: Array, *shapes: Any) -> Array:
        return self._cdf(-x, *shapes)

    def _logsf(self, x: Array, *shapes: Any) -> Array:
        return self._logcdf(-x, *shapes)

    def _isf(self, q: Array, *shapes: Any) -> Array:
        return -self._ppf(q, *shapes)


class Discrete(Distribution):
    _placement: ClassVar[dict[str, int]] = {"loc": 0}
    # Whether the formula also serves between whole numbers, as for soft labels. JAX's choice is kept.
    _interpolates = False

    def _counted(self, z: Array) -> Array:
        return pnp.floor(z)

    def logpmf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of the probability of k."""
        k, shapes, loc, scale = self._read(k, args, kwargs)
        z = k - loc
        below, above = self._beyond(z, shapes)
        impossible = below | above if self._interpolates else below | above | (pnp.floor(z) != z)
        return self._checked(pnp.where(impossible, -INF, self._log_density(z, *shapes)), z, shapes, scale)

    def pmf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of k."""
        return pnp.exp(self.logpmf(k, *args, **kwargs))

    def cdf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of at most k."""
        return self._cumulative(self._cdf, (0, 1), k, args, kwargs)

    def sf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """`1 - cdf`, accurate in the upper tail."""
        return self._cumulative(self._sf, (1, 0), k, args, kwargs)
