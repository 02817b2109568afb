"""A density estimated from samples, as a mixture of one normal distribution for each."""

from __future__ import annotations

from typing import Any

import polyad.numpy as pnp
from polyad.core.array import Array
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.scipy import special
from polyad.scipy.stats.distribution import floats
from polyad.scipy.stats.multivariate import whitening
from polyad.scipy.stats.unbounded import norm
from polyad.shapes.errors import ShapeError
from polyad.tree_util import register_pytree_node


def _log_mixture(centres: Array, weights: Array, cov: Array, points: Array) -> Array:
    """The log density at each column of `points`, of kernels at the columns of `centres`."""
    inverse, peak = whitening(cov)
    origin = centres @ weights  # Whitening data far from the origin would round their differences away.
    centres, points = (inverse @ (z - origin[:, None]) for z in (centres, points))
    distances = pnp.sum((points[:, :, None] - centres[:, None, :]) ** 2, 0)
    return special.logsumexp(-distances / 2, 1, weights) + peak


@with_boundaries
class gaussian_kde:
    """An estimate from `dataset`, of shape (samples,) or (dimensions, samples).

    `bw_method` is "scott", "silverman", a number, or a function of the estimate that gives one.
    """

    def __init__(self, dataset: Any, bw_method: Any = None, weights: Any = None) -> None:
        data = pnp.atleast_2d(pnp.asarray(dataset))
        given = pnp.ones(data.shape[-1], bool) if weights is None else pnp.asarray(weights)
        if data.ndim != 2 or given.shape != data.shape[1:] or data.shape[1] < 2:
            raise ShapeError(f"gaussian_kde needs samples, each with a weight, but got {data.shape} and {given.shape}")
        self.dataset, given = floats("gaussian_kde", data, given)
        self.weights = given / pnp.sum(given)
        centred = self.dataset - (self.dataset @ self.weights)[:, None]
        spread = (centred * self.weights) @ centred.T / (1 - 1 / self.neff)
        self.covariance: Array = spread * self._factor(bw_method) ** 2

    def _factor(self, method: Any) -> Any:
        if method is not None and not isinstance(method, str):
            return method(self) if callable(method) else method
        if method not in (None, "scott", "silverman"):
            raise ValueError(f"bw_method is 'scott', 'silverman', a number or a function, not {method!r}")
        return (self.neff * (self.d + 2) / 4 if method == "silverman" else self.neff) ** (-1 / (self.d + 4))

    d = property(lambda self: self.dataset.shape[0], doc="The number of dimensions.")
    n = property(lambda self: self.dataset.shape[1], doc="The number of samples.")
    neff = property(lambda self: 1 / pnp.sum(self.weights**2), doc="The effective number of samples.")
    inv_cov = property(lambda self: pnp.linalg.inv(self.covariance), doc="The inverse of the kernel's covariance.")

    def _columns(self, points: Any) -> Array:
        columns = pnp.atleast_2d(pnp.asarray(points))
        if columns.shape[0] != self.d and columns.shape == (1, self.d):
            return pnp.transpose(columns)
        if columns.ndim != 2 or columns.shape[0] != self.d:
            raise ShapeError(f"points of shape {columns.shape} do not have the data's {self.d} dimensions")
        return pnp.asarray(columns)

    def logpdf(self, x: Any) -> Array:
        """The logarithm of the density at each column of x."""
        return _log_mixture(self.dataset, self.weights, self.covariance, self._columns(x))

    def evaluate(self, points: Any) -> Array:
        """The density at each column of `points`."""
        return pnp.exp(self.logpdf(points))

    __call__ = evaluate

    def pdf(self, x: Any) -> Array:
        """The density at each column of x."""
        return self.evaluate(x)

    def integrate_box_1d(self, low: Any, high: Any) -> Array:
        """The probability of an interval."""
        if self.d != 1:
            raise ShapeError(f"integrate_box_1d needs data in one dimension, not {self.d}")
        centres, width = self.dataset[0], pnp.sqrt(self.covariance[0, 0])
        side = pnp.where(low + high > 2 * centres, -1, 1)  # A difference in the upper tail would cancel.
        below, above = (norm.cdf(side * end, side * centres, width) for end in (low, high))
        return self.weights @ (side * (above - below))

    def integrate_gaussian(self, mean: Any, cov: Any) -> Array:
        """The integral of the product with a normal density."""
        total = self.covariance + pnp.reshape(pnp.asarray(cov), self.covariance.shape)
        return pnp.exp(_log_mixture(self.dataset, self.weights, total, pnp.reshape(pnp.asarray(mean), (self.d, 1))))[0]

    def integrate_kde(self, other: gaussian_kde) -> Array:
        """The integral of the product with another estimate."""
        points, total = self._columns(other.dataset), self.covariance + other.covariance
        return other.weights @ pnp.exp(_log_mixture(self.dataset, self.weights, total, points))


def _rebuilt(_: None, parts: Any) -> gaussian_kde:
    estimate = object.__new__(gaussian_kde)
    estimate.dataset, estimate.weights, estimate.covariance = parts
    return estimate


register_pytree_node(gaussian_kde, lambda kde: ((kde.dataset, kde.weights, kde.covariance), None), _rebuilt)
