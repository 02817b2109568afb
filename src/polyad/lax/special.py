"""Special functions of real floats. At poles and outside their domains they give what SciPy gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.custom import incomplete_beta
from polyad.diagnostics.tracebacks import boundary, named_boundary
from polyad.lax.operands import same_dtype
from polyad.lax.wrapping import apply, unary
from polyad.primitives import bessel, incomplete, special
from polyad.primitives.support import broadcast_shapes, check_kind

lgamma = unary(special.lgamma, "The logarithm of the absolute value of the gamma function.")
digamma = unary(special.digamma, "The derivative of lgamma.")
erf = unary(special.erf, "The error function.")
erfc = unary(special.erfc, "1 - erf(x), accurate in the tail.")
erf_inv = unary(special.erf_inv, "The inverse of erf.")
bessel_i0e = unary(bessel.bessel_i0e, "exp(-abs(x)) times the modified Bessel function of order 0.")
bessel_i1e = unary(bessel.bessel_i1e, "exp(-abs(x)) times the modified Bessel function of order 1.")


@boundary
def polygamma(m: Any, x: Any) -> Array:
    """The m-th derivative of digamma, for a whole number m of the dtype of x. Differentiable in x."""
    return apply(special.polygamma, m, x)


@boundary
def zeta(x: Any, q: Any) -> Array:
    """The Hurwitz zeta function, the sum of (q + n)**-x over n >= 0. Differentiable in q."""
    return apply(special.zeta, x, q)


@boundary
def betainc(a: Any, b: Any, x: Any) -> Array:
    """The regularised incomplete beta function."""
    return apply(incomplete_beta.betainc, a, b, x)


def _incomplete(name: str, operation: Callable[[Value, Value], Value], doc: str) -> Callable[..., Array]:
    def function(a: Any, x: Any) -> Array:
        values = same_dtype(name, a, x)
        check_kind(name, values[0].type, "f")
        broadcast_shapes(name, *(value.shape for value in values))
        return Array(operation(*values))

    return named_boundary(function, name, doc)


igamma = _incomplete("igamma", incomplete.igamma, "The regularised lower incomplete gamma function.")
igammac = _incomplete("igammac", incomplete.igammac, "1 - igamma(a, x), accurate in the tail.")
igamma_grad_a = _incomplete("igamma_grad_a", incomplete.igamma_grad_a, "The derivative of `igamma` with respect to a.")
random_gamma_grad = _incomplete(
    "random_gamma_grad",
    incomplete.random_gamma_grad,
    "The derivative with respect to a of a sample x of the gamma distribution, at a fixed quantile.",
)
