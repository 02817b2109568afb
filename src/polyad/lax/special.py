"""Special functions of real floats. At poles and outside their domains they give what SciPy gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyad.core.array import Array
from polyad.core.values import Value
from polyad.custom import incomplete_beta
from polyad.lax.operands import same_dtype
from polyad.lax.wrapping import spelled, unary
from polyad.primitives import bessel, incomplete, special
from polyad.primitives.support import broadcast_shapes, check_kind

lgamma = unary(special.lgamma, "The logarithm of the absolute value of the gamma function.")
digamma = unary(special.digamma, "The derivative of lgamma.")
erf = unary(special.erf, "The error function.")
erfc = unary(special.erfc, "1 - erf(x), accurate in the tail.")
erf_inv = unary(special.erf_inv, "The inverse of erf.")
bessel_i0e = unary(bessel.bessel_i0e, "exp(-abs(x)) times the modified Bessel function of order 0.")
bessel_i1e = unary(bessel.bessel_i1e, "exp(-abs(x)) times the modified Bessel function of order 1.")


def _of_floats(call: str, operation: Callable[..., Value], doc: str) -> Callable[..., Array]:
    def evaluate(name: str, *arrays: Any) -> Array:
        values = same_dtype(name, *arrays)
        check_kind(name, values[0].type, "f")
        broadcast_shapes(name, *(value.shape for value in values))
        return Array(operation(*values))

    return spelled(call, evaluate, doc, __name__)


polygamma = _of_floats(
    "polygamma(m, x)",
    special.polygamma,
    "The m-th derivative of digamma, for a whole number m of the dtype of x. Differentiable in x.",
)
zeta = _of_floats(
    "zeta(x, q)", special.zeta, "The Hurwitz zeta function, the sum of (q + n)**-x over n >= 0. Differentiable in q."
)
betainc = _of_floats("betainc(a, b, x)", incomplete_beta.betainc, "The regularised incomplete beta function.")
igamma = _of_floats("igamma(a, x)", incomplete.igamma, "The regularised lower incomplete gamma function.")
igammac = _of_floats("igammac(a, x)", incomplete.igammac, "1 - igamma(a, x), accurate in the tail.")
igamma_grad_a = _of_floats("igamma_grad_a(a, x)", incomplete.igamma_grad_a, "The derivative of `igamma` in a.")
random_gamma_grad = _of_floats(
    "random_gamma_grad(a, x)",
    incomplete.random_gamma_grad,
    "The derivative with respect to a of a sample x of the gamma distribution, at a fixed quantile.",
)
