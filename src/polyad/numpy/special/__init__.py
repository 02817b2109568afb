"""Special functions: the Array API's `special` extension, which `polyad.scipy.special` also exports."""

# isort: skip_file
# fmt: off

from polyad.numpy.special.errors import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from polyad.numpy.special.gammas import betainc, digamma, gammainc, gammaincc, gammaln, psi
from polyad.numpy.special.information import expit, logit, xlog1py, xlogy
from polyad.numpy.special.normalising import log_softmax, logsumexp, softmax

__all__ = [
    "betainc", "digamma", "erf", "erfc", "erfcx", "erfinv", "expit", "gammainc", "gammaincc", "gammaln", "log_ndtr",
    "log_softmax", "logit", "logsumexp", "ndtr", "ndtri", "psi", "softmax", "xlog1py", "xlogy",
]
