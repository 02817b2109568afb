"""Special functions."""

# isort: skip_file
# fmt: off

from polyad.numpy.maths import cbrt, exp2, expm1, log1p, sinc
from polyad.scipy.special.cylinders import bessel_jn, i0, i0e, i1, i1e
from polyad.scipy.special.distributions import betaincc, chdtr, chdtrc, fdtrc, stdtr
from polyad.scipy.special.errors import (
    dawsn, erf, erfc, erfcinv, erfcx, erfinv, fresnel, log_ndtr, ndtr, ndtri, owens_t, wofz,
)
from polyad.scipy.special.gammas import (
    beta, betainc, betaln, binom, comb, digamma, factorial, gamma, gammainc, gammaincc, gammaln, gammasgn, loggamma,
    multigammaln, poch, polygamma, psi, rgamma,
)
from polyad.scipy.special.harmonics import sph_harm_y
from polyad.scipy.special.hypergeometric.functions import hyp1f1, hyp2f1
from polyad.scipy.special.information import (
    boxcox, boxcox1p, entr, expit, exprel, kl_div, log_expit, logit, rel_entr, xlog1py, xlogy,
)
from polyad.scipy.special.integrals import exp1, expi, expn, sici
from polyad.scipy.special.normalising import log_softmax, logsumexp, softmax
from polyad.scipy.special.zetas import bernoulli, spence, zeta

__all__ = [
    "bernoulli", "bessel_jn", "beta", "betainc", "betaincc", "betaln", "binom", "boxcox", "boxcox1p", "cbrt", "chdtr",
    "chdtrc", "comb", "dawsn", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "exp1", "exp2", "expi",
    "expit", "expm1", "expn", "exprel", "factorial", "fdtrc", "fresnel", "gamma", "gammainc", "gammaincc", "gammaln",
    "gammasgn", "hyp1f1", "hyp2f1", "i0", "i0e", "i1", "i1e", "kl_div", "log1p", "log_expit", "log_ndtr",
    "log_softmax", "loggamma", "logit", "logsumexp", "multigammaln", "ndtr", "ndtri", "owens_t", "poch", "polygamma",
    "psi", "rel_entr", "rgamma", "sici", "sinc", "softmax", "spence", "sph_harm_y", "stdtr", "wofz", "xlog1py",
    "xlogy", "zeta",
]
